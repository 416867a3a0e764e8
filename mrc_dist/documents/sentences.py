"""The smallest parts of a passage that can be quoted. A list or a row counts as one sentence."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from mrc_dist.documents.document import CELL
from mrc_dist.documents.wrapping import ITEM

Span = tuple[int, int]  # a start and an exclusive end

_LINE = re.compile(r"\S(?:[^\r\n\x85\u2028\u2029]*\S)?")
_SHORT_FORMS = (
    "Mr Mrs Ms Dr Prof St Mt Jr Sr No Nos Fig Figs Vol Art Sec Rev Gen approx al cf ca vs"
)
_STOP = r"(?<!\b[A-Za-z])" + "".join(rf"(?<!\b{word})" for word in _SHORT_FORMS.split()) + r"\."
_CLOSING = r"[\"'”’)）」』\]]*+"
_SENTENCE_END = re.compile(rf"[。！？]++{_CLOSING}|(?:{_STOP}|[!?]){_CLOSING}(?!\S)(?!\s++[a-z])")
_LEADS = (":", "：", "?", "？")
_WORD = re.compile(r"\w")


def sentences(text: str, headings: Collection[str] = ()) -> list[Span]:
    """In order. A heading is none, unless the text has nothing else.

    A list or a command is one, with the sentence that leads into it. So is a question with the
    sentence that follows it.
    """
    found, before = list[Span](), "heading"
    for start, end, kind in _pieces(text, headings):
        is_led = before in ("sentence", "list") and text.endswith(_LEADS, *found[-1])
        goes_on = kind == "bare" or (kind == "item" and before == "list")
        if before == "list" and kind == "sentence":  # an item may have further paragraphs
            goes_on = text[start - 1] in " \t" or text.count("\n", found[-1][1], start) < 2
        if (
            kind not in ("heading", "row")
            and before in ("sentence", "list")
            and (is_led or goes_on)
        ):
            found[-1] = found[-1][0], end
            before = "sentence" if kind == before == "sentence" else "list"
        else:
            found += [(start, end)] * (kind != "heading")
            before = "list" if kind in ("item", "bare") else kind
    return found or (sentences(text) if headings else [])


def stands_alone(sentence: str) -> bool:
    """Whether it is a list or a row, which does not run on into its neighbours as prose does."""
    return CELL in sentence or any(ITEM.match(line[0]) for line in _LINE.finditer(sentence))


def evidence(text: str, start: int, end: int, headings: Collection[str] = ()) -> Span:
    """The whole sentences that `text[start:end]` stands in."""
    touched = [one for one in sentences(text, headings) if one[0] < end and start < one[1]]
    return min([start, *(one[0] for one in touched)]), max([end, *(one[1] for one in touched)])


def _pieces(text: str, headings: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """A "bare" line is no sentence, but a command or a value."""
    for line in _LINE.finditer(text):
        if not _WORD.search(words := line[0]):
            continue
        ends = [found.end() for found in _SENTENCE_END.finditer(text, *line.span())]
        if " ".join(words.strip("# ").split()) in headings:
            yield *line.span(), "heading"
        elif ITEM.match(words):
            yield *line.span(), "item"
        elif CELL in words and not words.startswith("$"):
            yield *line.span(), "row"
        elif not (ends or words.endswith((*_LEADS, "."))):
            yield *line.span(), "bare"
        else:
            for first, stop in pairwise([line.start(), *ends, line.end()]):
                if (sentence := _LINE.search(text, first, stop)) and _WORD.search(sentence[0]):
                    yield *sentence.span(), "sentence"

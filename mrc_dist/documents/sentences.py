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
_MARKED_HEADING = re.compile(r"#{2,6} |\A# (?![a-z])")  # "# ls" is a command
_LONGEST = 2000  # characters; a longer list is quoted in parts
_WORD = re.compile(r"\w")


def sentences(text: str, headings: Collection[str] = ()) -> list[Span]:
    """In order. A heading is none, unless the text has nothing else.

    A list or a command is one, with the sentence that leads into it. So is a question with the
    sentence that follows it.
    """
    pieces = [*_pieces(text, headings)]
    found, before = list[Span](), "heading"
    for start, end, kind in pieces:
        is_short = found and end - found[-1][0] <= _LONGEST
        if is_short and _joins(
            before, kind, text[slice(*found[-1])], text[found[-1][1] : start + 1]
        ):
            found[-1] = found[-1][0], end
            before = (
                "item" if before == "item" or (before == "bare" and kind == "sentence") else kind
            )
        else:
            found += [(start, end)] * (kind != "heading")
            before = kind
    return found or [(start, end) for start, end, _ in pieces]


def _joins(before: str, kind: str, last: str, gap: str) -> bool:
    """`gap` lies between the `last` sentence and this piece, and has its first character too."""
    if {before, kind} & {"heading", "row"}:
        return False
    is_apart, is_indented = _is_apart(gap), gap[-2:-1] in (" ", "\t")
    if last.endswith(_LEADS):
        return True
    if kind == "bare":  # a title begins with a capital, and a command does not
        return not is_apart or (gap[-1].isascii() and not gap[-1].isupper())
    if kind == "item":
        return before == "item"
    return before != "sentence" and (is_indented or (before == "item" and not is_apart))


def _is_apart(gap: str) -> bool:
    return len(f"{gap}.".splitlines()) > 2


def stands_alone(sentence: str) -> bool:
    """Whether it is a list or a row, which does not run on into its neighbours as prose does."""
    return CELL in sentence or any(map(ITEM.match, _LINE.findall(sentence)[1:]))


def evidence(text: str, start: int, end: int, headings: Collection[str] = ()) -> Span:
    """The whole sentences that `text[start:end]` stands in."""
    touched = [one for one in sentences(text, headings) if one[0] < end and start < one[1]]
    return min([start, *(one[0] for one in touched)]), max([end, *(one[1] for one in touched)])


def _pieces(text: str, headings: Collection[str]) -> Iterator[tuple[int, int, str]]:
    """A "bare" line is no sentence, but a command or a value.

    A numbered paragraph of several sentences is prose, unless something leads into it.
    """
    lines, is_led = [line for line in _LINE.finditer(text) if _WORD.search(line[0])], False
    bounds = [0, *(edge for line in lines for edge in line.span()), len(text)]
    gaps = [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
    apart = [True, *map(_is_apart, gaps[1:-1]), True]
    for line, is_first, is_last in zip(lines, apart, apart[1:], strict=False):
        words, item = line[0], ITEM.match(text, *line.span())
        ends = [
            one.end()
            for one in _SENTENCE_END.finditer(
                text, item.end() if item else line.start(), line.end()
            )
        ]
        is_clause = is_first and is_last and not is_led and any(end < line.end() for end in ends)
        if " ".join(words.strip("# ").split()) in headings or _MARKED_HEADING.match(
            text, line.start()
        ):
            yield *line.span(), "heading"
        elif item and not is_clause:
            yield *line.span(), "item"
        elif CELL in words and not words.startswith("$"):
            yield *line.span(), "row"
        elif not (ends or words.endswith((*_LEADS, "."))):
            yield *line.span(), "bare"
        else:
            for first, stop in pairwise([line.start(), *ends, line.end()]):
                if (sentence := _LINE.search(text, first, stop)) and _WORD.search(sentence[0]):
                    yield *sentence.span(), "sentence"
        is_led = words.endswith(_LEADS) or (is_led and bool(item))

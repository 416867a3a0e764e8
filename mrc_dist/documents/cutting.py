"""Where a document is cut: at its paragraphs, but not between what belongs together."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from mrc_dist.documents.document import Block, Document, Label
from mrc_dist.documents.wrapping import GONE, ITEM, LINE_END, STRIPPED
from mrc_dist.formats.characters import whole_graphemes

CJK = "\u2e80"  # its scripts start there
PASSAGE_CHARACTERS = 1000  # a Chinese one counts for two
_SHORT = 60  # a paragraph shorter than this, such as a title, joins its neighbour
_LONGEST_LEAD = 250
_NARROW = re.compile(f"[^{CJK}-\U0010ffff]+")
_BLANK = rf"[\s{GONE}]"
_PARAGRAPH_BREAK = re.compile(
    rf"(?:{LINE_END}(?:[^\S\r\n\x85\u2028]|{GONE})*+{LINE_END}|\u2029){_BLANK}*"
)
_SPACE = re.compile(f"{_BLANK}*")
_LINE_BREAK = re.compile(LINE_END)
_SENTENCE_BREAK = re.compile(rf"[。！？!?]|(?<!\b[A-Za-z])\.{GONE}*\s(?![a-z])|{LINE_END}")
_WORD_BREAK = re.compile(r"[，；;\s]|,(?!\d)")
_ITEM = re.compile(rf"(?:^|(?<=[\r\n]))[ \t>{GONE}]*+(?={ITEM.pattern})", re.MULTILINE)
_QUESTION = re.compile(rf"[^.。]{{1,{_LONGEST_LEAD}}}[?？]{_BLANK}*")
_COLON = re.compile(rf"[:：]{_BLANK}*\Z")


def cut(document: Document) -> Iterator[tuple[int, int, list[Label]]]:
    """Each passage's start, exclusive end and labels. Only whitespace is lost.

    A heading begins a passage. Like a question, it stays with what follows it. A list, a command or
    a table stays with the sentence that leads into it, which each further passage of it repeats.
    """
    text = document.text
    paragraphs = sorted({0, len(text), *(gap.end() for gap in _PARAGRAPH_BREAK.finditer(text))})
    headed = {_after_space(text, one.end) for one in document.headings if one.text}
    sections = {_after_space(text, one.start) for one in document.headings if one.text} - headed
    sections |= {one.start for one in document.headings if not one.text} | {*document.rows}
    blocks = _blocks(document, paragraphs, sections)
    starts, places = [block.start for block in blocks], [label.place for label in document.labels]
    weights = Counter[int]()
    for label in document.labels:
        weights[label.place] += _width(label.text)

    def around(place: int) -> Block | None:
        at = bisect_right(starts, place)
        return blocks[at - 1] if at and place < blocks[at - 1].end else None

    ends = {_after_space(text, block.end) for block in blocks}
    sections |= {end for end in ends if not around(end)} | {len(text)}
    headed |= {end for start, end in pairwise(paragraphs) if _QUESTION.fullmatch(text, start, end)}
    stops = sorted(sections | {one for one in {*paragraphs} - headed if not around(one)})
    start = 0
    for stop, further in pairwise([*stops, len(text)]):
        is_last_short = further in sections and _is_short(text[stop:further])
        if stop not in sections and (_is_short(text[start:stop]) or is_last_short):
            continue
        while start < stop:
            within = around(first := _after_space(text, start))
            lead = [one for one in _lead(document, within, first) if one.origin < start]
            room = PASSAGE_CHARACTERS - sum(_width(one.text) for one in lead)
            if (end := _fitting(text, start, stop, room, weights)) < stop:
                end = _last_break(document, start, end, around(end))
            if found := STRIPPED.search(text, start, end):
                own = slice(bisect_left(places, found.start()), bisect_left(places, found.end()))
                yield *found.span(), [*lead, *document.labels[own]]
            start = end


def _blocks(document: Document, paragraphs: list[int], sections: set[int]) -> list[Block]:
    """The reader's, the lists, and the paragraphs that a colon or an indent sets below another."""
    text, found = document.text, list(document.blocks)
    headings = {_after_space(text, heading.start) for heading in document.headings}
    last_indent, is_led, is_held = len(text), False, False
    for start, end in pairwise(paragraphs):
        before = text[max(start - 40, 0) : start].rstrip(GONE)
        indent = len(before) - len(before.rstrip(" \t"))
        is_led = is_led and not _is_prose(text[start:end])
        is_held = (is_led or indent > last_indent or (is_held and indent > 0)) and start > 0
        items = [item.end() for item in _ITEM.finditer(text, start, end)]
        items = sorted({start, *items}) if ITEM.match(text, start, end) else items
        found += [Block(start, end, "list")] if is_held else _lists(text, items, end)
        last_indent, is_led = indent, bool(_COLON.search(text, start, end))
        is_held = bool(found) and found[-1].end == end and bool(items or indent > last_indent)
    stops, blocks = sorted(sections | headings | {len(text)}), list[Block]()
    for block in sorted(found, key=lambda block: (block.start, block.kind == "list")):
        if block.kind == "list":
            if block.start in headings or block.start in document.rows:
                continue
            block = block._replace(end=min(block.end, stops[bisect_right(stops, block.start)]))
        last = blocks[-1] if blocks else None
        if last and block.start < last.end and (block.kind == "list" or block.end <= last.end):
            continue
        if last and last.kind == block.kind == "list" and last.end == block.start:
            blocks[-1] = last._replace(end=block.end)
        else:
            blocks.append(block)
    return blocks


def _lists(text: str, items: list[int], end: int) -> Iterator[Block]:
    """Of one paragraph. In a file without blank lines, prose may stand between them."""
    first = None
    for item, following in pairwise([*items, end]):
        first, line = item if first is None else first, _LINE_BREAK.search(text, item, following)
        if line and following - line.end() > PASSAGE_CHARACTERS / 2:
            yield Block(first, line.end(), "list")
            first = None
    if first is not None:
        yield Block(first, end, "list")


def _lead(document: Document, block: Block | None, place: int) -> list[Label]:
    """What a passage that starts at that place of a block repeats. At most one."""
    if not block or (block.start in document.rows and block.kind != "rows"):
        return []
    text = document.text
    if block.kind == "rows":  # the first may be a header
        first = _LINE_BREAK.search(text, block.start, min(block.start + _LONGEST_LEAD, place))
        return [Label(place, text[block.start : first.end()], block.start)] if first else []
    before = STRIPPED.search(text, earliest := max(block.start - _LONGEST_LEAD, 0), block.start)
    if not before:
        return []
    breaks = [found.end() for found in _SENTENCE_BREAK.finditer(text, earliest, before.end() - 1)]
    start = _after_space(text, breaks[-1] if breaks else earliest)
    return (
        [Label(place, text[start : before.end()] + "\n", start)] if breaks or not earliest else []
    )


def _last_break(document: Document, start: int, end: int, block: Block | None) -> int:
    """Before a block, after one of its lines, or else after a sentence or a word."""
    text = document.text
    if block and block.kind != "rows":
        for lead in _lead(document, block, block.start):
            if not _is_short(text[start : lead.origin]):
                return block.start
    lines = _LINE_BREAK.finditer(text, max(start, block.start) + 1, end) if block else ()
    breaks = [*lines] or [*_SENTENCE_BREAK.finditer(text, start + _SHORT, end)]
    breaks = breaks or [*_WORD_BREAK.finditer(text, start + _SHORT, end)]
    return breaks[-1].end() if breaks else max(whole_graphemes(text, end, end + 1)[0], start + 1)


def _fitting(text: str, start: int, stop: int, room: int, labels: Counter[int]) -> int:
    """Where the room is used up."""
    while not labels and room > 20 and start < stop:
        end = min(start + room // 2, stop)
        start, room = end, room - _width(text[start:end])
    for place in range(start, stop):
        room -= (text[place] != GONE) + (text[place] >= CJK) + labels.get(place, 0)
        if room < 0:
            return place
    return stop


def _width(text: str) -> int:
    return len(text) - text.count(GONE) + len(_NARROW.sub("", text))


def _is_prose(paragraph: str) -> bool:
    """It can stand by itself, as a command or a row of values cannot."""
    return _width(paragraph) > _LONGEST_LEAD and not _LINE_BREAK.search(paragraph.strip())


def _is_short(text: str) -> bool:
    return len(text) - text.count(GONE) < _SHORT


def _after_space(text: str, place: int) -> int:
    return next(_SPACE.finditer(text, place)).end()

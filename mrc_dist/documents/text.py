"""Reads text and Markdown. The text keeps its length, so that offsets remain the file's."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyromark
from pyromark import Options

from mrc_dist.documents.document import (
    CELL,
    LONGEST_HEADING,
    Block,
    Document,
    Heading,
    Label,
    Unreadable,
)
from mrc_dist.documents.signs import lowered, raised
from mrc_dist.documents.tables import Cell, Row, gridded, header_of, named
from mrc_dist.documents.wrapping import GONE, STRIPPED, rejoined

_OPTIONS = Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH | Options.ENABLE_FOOTNOTES
_FRONT_MATTER = re.compile(r"---\r?\n(?=\w+:).{0,5000}?\n---\r?$", re.DOTALL | re.MULTILINE)
_TITLE = re.compile(r"^title:(.*)", re.MULTILINE)
_HEADING = re.compile(r"#*\s*(.*?)(?: +#+| +\{#.*\}|\s*[\r\n] *(?:={3,}|-{3,}))?\s*")
_FENCE = re.compile(r"(```|~~~)[^\r\n]*\r?\n?")
_DEFINITION = re.compile(r"^ {0,3}\[[^]\n]+\]: *<?(?:\w+:|[./#]|\S+\.\w+\b)[^\r\n]*", re.M)
_HIDING = r" [^<>]*?(?:(?<= )hidden\b|display: *none|line-through)[^<>]*>"
_UNSEEN = re.compile(  # one that is never closed hides nothing
    r"<!--(?:(?!<!--).)*?-->|<(del|s|strike|script|style|rt|rp)(?: [^<>]*)?>(?:(?!<\1\b).)*?</\1>"
    rf"|<(div|section|span|font|p|li|t[dr]){_HIDING}(?:(?!<\2{_HIDING}).)*?</\2>",
    re.DOTALL | re.IGNORECASE,
)
# Such as 2*3*4, a starred number (70**), and two ranges: 3~~5 and 7~~9.
_NO_MARKS = re.compile(r"(?a:\w)\*[^\s*].*\*(?a:\w)|\d\*+[^\w*]|\d~~\d.*\d~~\d")
_QUOTED = re.compile(r"(?m)^[ \t]*+>[> ]*")
_TAG = re.compile(  # any other, such as <file>, is a placeholder
    r"</?(?:(br|p|div|li|t[dhr]|h[1-6]|summary|img|hr)|[abiu]|em|strong|span|font|kbd|code|small|ins"
    r"|mark|center|details|su[bp]|[uo]l|table|thead|tbody|picture|ruby)(?:\s[^<>]*=[^<>]*| ?/)?>",
    re.IGNORECASE,
)
_SCRIPT = re.compile(r"<(su[bp])>([^<>]*)</\1>(?=(/?)(?:<sub>)?(.?))")
_CELL = re.compile(r"<tr\b|<t([dh])\b([^<>]*)>(.*?)(?=</?t(?:[dhr]|able)\b)", re.I | re.DOTALL)

Span = tuple[Cell, int, int]  # a cell, with the rows and columns that it spans


def decoded(content: bytes, codec: str) -> str:
    try:
        text = content.decode(codec)
        if GONE in text:
            raise UnicodeError
    except UnicodeError:
        name = codec.removesuffix("-sig")
        raise Unreadable(f"it is not {name} text (--encoding, data.text_encoding)") from None
    return text


def read_text(content: bytes, codec: str) -> Document:
    """Its headings, fences and tables count, but every character stays."""
    return _Source(decoded(content, codec), is_markdown=False).document()


def read_markdown(content: bytes, codec: str) -> Document:
    return _Source(decoded(content, codec), is_markdown=True).document()


class _Source:
    """Whatever is not known to be markup is kept."""

    def __init__(self, text: str, is_markdown: bool) -> None:
        self._text, self._is_markdown = text, is_markdown
        self._shown = list(rejoined(text))
        self._headings, self._blocks, self._labels = list[Heading](), list[Block](), list[Label]()
        self._front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
        # The parser counts bytes. It also misses "#标题", and "**注意：**请" as it stands.
        body = re.sub(r"(?m)(?<=#)[^\x00-\x7f]", " ", text[len(self._front) :].replace("\t", " "))
        self._ascii = "\n" * len(self._front) + re.sub(r"[^\x00-\x7f]", "x", body)

    def document(self) -> Document:
        events = self._events()
        if self._is_markdown:
            self._hide_html(events)
        opened: list[list[int]] = []  # the start and end of each open element's content
        rows: list[list[Span]] = []
        quoted = 0  # where the last quotation ends
        for step, tag, detail, start, end in events:
            if step == "Start":
                if tag == "BlockQuote" and start >= quoted:
                    for marks in _QUOTED.finditer(self._ascii, max(start - 3, 0), quoted := end):
                        self._put(*marks.span())
                opened.append([end, start])
                rows += [[]] * (tag in ("TableHead", "TableRow"))
                continue
            first, last = opened.pop() if step == "End" else (start, end)
            if opened:
                opened[-1] = [min(opened[-1][0], start), max(opened[-1][1], end)]
            if tag == "TableCell":
                rows[-1].append((self._cell(start, end, bold=len(rows) == 1), 1, 1))
            elif tag == "Table":
                self._add_table(start, end, gridded(rows))
                rows = []
            elif tag == "List" and detail and len(opened) < 9:
                self._renumber(start, end)
            elif tag == "Heading" and end - start < 5 * LONGEST_HEADING:
                self._add_heading(start, end, int(detail[1]))
            elif tag == "CodeBlock":
                self._add_code(start, end)
            else:
                self._hide_marks(tag, detail, start, first, last, end)
        title = found[1] if (found := _TITLE.search(self._front)) else ""
        blocks, labels = sorted(self._blocks), sorted(self._labels, key=lambda label: label.place)
        return Document("".join(self._shown), self._headings, title, blocks, labels)

    def _events(self) -> list[tuple[str, str, Any, int, int]]:
        """Each "Start", "End" or "", with its tag, what else is known of it, and its place."""
        events = []
        for event, at in pyromark.events_with_range(self._ascii, options=_OPTIONS):
            step, (tag, detail) = "", _pair(event)
            if tag in ("Start", "End"):
                step, (tag, detail) = tag, _pair(detail)
            events.append((step, tag, detail, at["start"], at["end"]))
        return events

    def _put(self, start: int, end: int, text: str = "") -> None:
        if self._is_markdown and start < end:
            self._shown[start:end] = text[: end - start].ljust(end - start, GONE)

    def _cell(self, start: int, end: int, bold: bool) -> Cell:
        found = STRIPPED.search("".join(self._shown[start:end]))
        return Cell(found[0], bold, start + found.start()) if found else Cell("")

    def _hide_marks(
        self, tag: str, detail: Any, start: int, first: int, last: int, end: int
    ) -> None:
        """The content lies from `first` to `last`."""
        source = self._text[start:end]
        if tag in ("Emphasis", "Strong", "Strikethrough") and _NO_MARKS.match(
            self._text, max(start - 1, 0), end + 1
        ):
            return
        if tag in ("Emphasis", "Strong", "Link", "Image"):
            self._put(start, first, " " * self._text[start - 1 : start].isdigit())
            self._put(last, end, " " * self._text[end : end + 1].isdigit())
        elif tag == "Strikethrough" and source.startswith("~~"):  # one tilde may give a range
            self._put(start, end)
        elif tag == "Code":
            ticks = len(source) - len(source.lstrip("`"))
            self._put(start, start + ticks)
            self._put(end - ticks, end)
        elif tag == "Rule":
            self._put(start, start + len(source.rstrip()))
        elif tag == "HardBreak" and source[0] == "\\":
            self._put(start, end, "\n")
        elif tag == "Text" and source != detail and re.fullmatch(r"&#?\w+;", source):
            self._put(start, end, html.unescape(source))
        elif tag == "Text" and self._ascii[start - 1 : start] == "\\" and not source[0].isalnum():
            self._put(start - 1, start)

    def _renumber(self, start: int, end: int) -> None:
        """Items that are all written as "1." are shown as 1, 2 and 3."""
        indent = start - self._text.rfind("\n", 0, start) - 1
        item = re.compile(rf"(?m)^ {{{indent}}}(\d+)[.)] ")
        items = [*item.finditer(self._ascii, start - indent, end)]
        if self._is_markdown and {found[1] for found in items} == {"1"}:
            for number, found in enumerate(items, 1):
                at, digits = found.start(1), str(number)
                self._put(at, at + 1, digits[-1])
                self._labels += [Label(at, digits[:-1], at)] * (number > 9)

    def _add_heading(self, start: int, end: int, level: int) -> None:
        found = _HEADING.fullmatch("".join(self._shown[start:end]))
        is_underlined = self._text[start] != "#"
        if found and (words := found[1].replace(GONE, "")) and len(words) <= LONGEST_HEADING:
            if is_underlined and found.end(1) == len(found[0].rstrip()):
                return
            self._put(start, start + found.start(1))
            self._put(start + found.end(1), start + len(found[0].rstrip()))
            self._headings.append(Heading(start, start + len(found[0].rstrip()), level, words))

    def _add_code(self, start: int, end: int) -> None:
        fence = _FENCE.match(self._text, start, end)
        if fence or self._is_markdown:  # in plain text, an indent says little
            self._shown[start:end] = self._text[start:end]
            self._blocks.append(Block(start, end, "code"))
        if fence:
            self._put(start, fence.end())
            if (code := self._text[fence.end() : end].rstrip()).endswith(fence[1]):
                kept = code.rstrip(fence[1]).rstrip()
                self._put(fence.end() + len(kept), fence.end() + len(code))

    def _add_table(self, start: int, end: int, grid: Sequence[Row]) -> None:
        """Only its cells remain. A cell from the row above is a label too."""
        header, place, gap = header_of(grid), start, ""
        for row in named(grid, header):
            filled = [(name, cell) for name, cell in row if cell.text]
            own = [cell for _, cell in filled if cell.start >= place]
            for name, cell in sorted(filled, key=lambda pair: pair[1] in own) if own else ():
                label = name.text and f"{name.text}: "
                if cell not in own:
                    self._labels.append(Label(own[0].start, label, name.start))
                    self._labels.append(Label(own[0].start, cell.text + CELL, cell.start))
                    continue
                self._put(place, cell.start, gap if cell.start - place >= len(gap) else gap.strip())
                self._labels += [Label(cell.start, label, name.start)] * bool(label)
                place, gap = cell.start + len(cell.text), CELL
            gap = "\n" if gap else ""
        self._put(place, start + len(self._text[start:end].rstrip()))
        self._blocks.append(Block(start, end, "table" if header else "rows"))

    def _hide_html(self, events: list[tuple[str, str, Any, int, int]]) -> None:
        """And the definitions of links, which the parser passes over."""
        outside, markup = list(self._ascii), [" "] * len(self._ascii)
        for step, tag, _, start, end in events:
            if not step:
                outside[start:end] = " " * (end - start)
                markup[start:end] = self._ascii[start:end] if "Html" in tag else "x" * (end - start)
            elif tag == "HtmlBlock":
                for entity in re.compile(r"&#?\w+;").finditer(self._text, start, end):
                    self._put(*entity.span(), html.unescape(entity[0]))
        source = "".join(markup)
        for found in _TAG.finditer(source):
            self._put(*found.span(), " " * bool(found[1]))
        for found in _SCRIPT.finditer(source):
            start, end = found.span()
            before, text = self._text[start - 1 : start], self._text[slice(*found.span(2))]
            after = re.sub("<sub>", "", self._text[end : end + 7])
            marked = (raised if found[1] == "sup" else lowered)(before, text, after)
            self._put(start, found.start(2), marked[: marked.index(text)])
            self._put(found.end(2), end, " " * marked.endswith(" "))
        for found in [*_UNSEEN.finditer(source), *_DEFINITION.finditer("".join(outside))]:
            self._put(*found.span())
        for table in re.finditer(r"(?is)<table\b(?:(?!<table\b).)*?</table>", source):
            self._add_table(*table.span(), gridded(list(self._html_rows(source, *table.span()))))

    def _html_rows(self, source: str, start: int, end: int) -> Iterator[list[Span]]:
        row: list[Span] = []
        for found in _CELL.finditer(source, start, end):
            if found[1]:
                spans = dict(re.findall(r"(row|col)span=\W?(\d{1,3})", found[2]))
                cell = self._cell(*found.span(3), bold=found[1] == "h")
                row.append((cell, int(spans.get("row", 1)) or 1, int(spans.get("col", 1)) or 1))
            else:
                yield row
                row = []
        yield row


def _pair(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))

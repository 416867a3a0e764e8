"""Reads the text that an HTML page shows, without its navigation. It fetches and runs nothing."""

import codecs
import re
from contextlib import suppress
from typing import TypeAlias

import regex
from lxml import etree

from mrc_dist.documents.document import CELL, PARAGRAPH, Document, Piece, Unreadable, assembled
from mrc_dist.documents.text import decoded
from mrc_dist.documents.wrapping import CHINESE

Element: TypeAlias = etree._Element

_DECLARED = re.compile(
    rb"<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=[\s\"']*([\w-]+)", re.I
)
# As in browsers, these names stand for the larger sets that pages really use.
_LARGER = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}
_LARGER |= {"big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949", "utf-16": "utf-8"}

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_UNREAD = re.compile(
    "title|script|style|noscript|template|svg|iframe|object|canvas|audio|video|select|textarea"
    "|rt|rp|del|annotation|nav"
)
_BLOCK = re.compile(
    r"h[1-6]|p|div|section|article|main|header|footer|aside|blockquote|pre|address|figure|center"
    r"|details|fieldset|form|hr|table|[uod]l|t[dh]"
)
_LINE = re.compile("li|dt|dd|tr|caption|figcaption|summary|legend")
_NAVIGATION = {"nav", "navbar", "navigation", "breadcrumb", "breadcrumbs", "mw-editsection"}
_INVISIBLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_WRAPPED_CHINESE = regex.compile(rf"(?<={CHINESE.pattern})[ \t]*\n[ \t\n]*(?={CHINESE.pattern})")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_GAPS = ["", " ", CELL, "\n", PARAGRAPH]  # where several meet, the last of them stands
_LONGEST_CELL = 300  # a table with longer ones lays out a page


def read(content: bytes, codec: str) -> Document:
    return read_markup(decoded(content, _codec_of(content) or codec))


def _codec_of(content: bytes) -> str | None:
    """Valid UTF-8 is no accident, whereas a declaration often outlives a conversion."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    with suppress(UnicodeError):
        if "\x1b" not in content.decode():  # as ISO-2022 would have
            return "utf-8-sig"
    with suppress(LookupError):
        if declared := _DECLARED.search(content[:20_000]):
            "".encode(label := declared[1].decode())
            name = codecs.lookup(label).name
            return _LARGER.get(name, name)
    return None


def read_markup(markup: str) -> Document:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    # The parser would drop what follows these tags, which browsers show.
    root = etree.fromstring(re.sub(r"(?i)</(?:body|html)>", "", markup).encode() or b" ", parser)
    if parser.error_log.filter_from_fatals():
        raise Unreadable("its tags are nested too deeply")
    if root is None:
        return Document("")
    page = _Page()
    page.add(root)
    return assembled(page.pieces, root.findtext("head/title") or "")


def _is_unread(element: Element) -> bool:
    tag, get = element.tag, element.get
    if not isinstance(tag, str) or _UNREAD.fullmatch(tag):
        return True
    if tag in ("html", "body"):  # a script may be meant to show them
        return False
    if get("hidden") not in (None, "until-found") or _INVISIBLE.search(get("style", "")):
        return True
    if tag == "a":  # a mark that only links to a heading, or back from a footnote
        return get("href", "").startswith("#") and (element.text or "").strip() in ("¶", "#", "↑")
    of_site = get("role") in ("banner", "contentinfo") or (
        tag in ("header", "footer")
        and not any(True for _ in element.iterancestors("article", "main", "section"))
    )
    names = {get("role"), get("id"), *get("class", "").split()}
    return bool(of_site or names & _NAVIGATION) and element.find(".//h1") is None


def _is_row_of_data(row: Element) -> bool:
    if next(row.iterdescendants("table", *_LEVELS), None) is not None:
        return False
    cells = (" ".join("".join(cell.itertext()).split()) for cell in row)
    return len(row) > 1 and all(len(cell) <= _LONGEST_CELL for cell in cells)


class _Page:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._gap = self._marker = ""  # for the next piece

    def add(self, element: Element, level: int = 0, widest: str = PARAGRAPH) -> None:
        """`widest` is the largest gap within a list's item or a table's row."""
        tag = element.tag
        gap = PARAGRAPH if _BLOCK.fullmatch(tag) else "\n" if _LINE.fullmatch(tag) else ""
        if tag == "br":
            gap = PARAGRAPH if self._gap == "\n" else "\n"
        elif tag in _LEVELS:
            level, widest = _LEVELS[tag], PARAGRAPH
        gap = min(gap, widest, key=_GAPS.index)
        self._widen(gap)
        if tag == "tr" and _is_row_of_data(element):
            self._add_row(element)
        elif tag == "pre":
            self._write("".join(element.itertext()), level)
        else:
            self._add_content(element, level, widest)
        self._widen(gap)

    def _add_content(self, element: Element, level: int, widest: str) -> None:
        if element.tag in _LEVELS:
            widest = " "
        elif element.tag == "li":
            widest = min(widest, "\n", key=_GAPS.index)
        elif element.tag == "sup" and self._follows("[0-9]") and (element.text or "").isdigit():
            self._write("^", level)  # or a million would read as 106
        elif element.tag in ("ul", "ol", "table") and self._follows("[:：]"):
            self._gap = min(self._gap, "\n", key=_GAPS.index)
        self._flow(element.text, level)
        number = int(first) if re.fullmatch(r"\d{1,9}", first := element.get("start", "")) else 1
        for child in element:
            if _is_unread(child):
                pass
            elif child.tag == "li":
                self._marker = f"{number}. " if element.tag == "ol" else "- "
                self.add(child, level, widest)
                self._marker, number = "", number + 1
            else:
                self.add(child, level, widest)
            self._flow(child.tail, level)

    def _add_row(self, row: Element) -> None:
        for cell in row:
            if not _is_unread(cell):
                before = len(self.pieces)
                self.add(cell, widest=" ")
                if len(self.pieces) == before:  # so that the next stays in its column
                    self._write("-", 0)
                self._widen(CELL)

    def _follows(self, character: str) -> bool:
        return bool(self.pieces and re.fullmatch(character, self.pieces[-1].text[-1]))

    def _flow(self, text: str | None, level: int) -> None:
        text = _SPACES.sub(" ", _WRAPPED_CHINESE.sub("", text or ""))
        self._widen(" " * text[:1].isspace())
        self._write(text, level)
        self._widen(" " * text[-1:].isspace())

    def _write(self, text: str, level: int) -> None:
        if text := text.strip():
            self.pieces.append(Piece(self._gap, ("" if level else self._marker) + text, level))
            self._gap = self._marker = ""

    def _widen(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

"""Reads the text that an HTML page shows, without its navigation. It fetches and runs nothing."""

import codecs
import re
from contextlib import suppress
from itertools import islice
from typing import TypeAlias

import regex
from lxml import etree

from mrc_dist.documents.document import PARAGRAPH, Document, Kind, Piece, Unreadable, assembled
from mrc_dist.documents.signs import lowered, numeral, raised
from mrc_dist.documents.tables import Cell, Row, gridded, pieces_of_table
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
    "title|script|style|noscript|template|svg|iframe|object|canvas|audio|video|datalist"
    "|rt|rp|del|s|strike|annotation|annotation-xml|nav"
)
_BLOCK = re.compile(
    r"h[1-6]|p|div|section|article|main|header|footer|aside|blockquote|pre|address|figure|center"
    r"|details|fieldset|form|hr|table|[uod]l|t[dh]"
)
_LINE = re.compile("li|dt|dd|tr|caption|figcaption|summary|legend")
_APART = ("button", "img", "input", "label", "option", "textarea", "mtd", "mspace")
_OPERATORS = {"msup": "^", "msub": "_", "mfrac": "/", "msubsup": " ", "mroot": " "}  # of MathML
_NAVIGATION = {"nav", "navbar", "navigation", "breadcrumb", "breadcrumbs", "mw-editsection"}
_NAVIGATION |= {"navheader", "navfooter"}
_INVISIBLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_FOLDED = re.compile("accordion|answer|collaps|faq|fold|panel|tab-?(?:pane|content)|region", re.I)
_WRAPPED_CHINESE = regex.compile(rf"(?<={CHINESE.pattern})[ \t]*\n[ \t\n]*(?={CHINESE.pattern})")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_GAPS = ["", " ", "\n", PARAGRAPH]  # where several meet, the last of them stands
_LONGEST_CELL = 2000  # a table with longer ones lays out a page


def markup_of(content: bytes, codec: str) -> str:
    return decoded(content, _codec_of(content) or codec)


def read(content: bytes, codec: str) -> Document:
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    # The parser would drop what follows these tags, which browsers show.
    markup = re.sub(r"(?i)</(?:body|html)>", "", markup_of(content, codec))
    root = etree.fromstring(markup.encode() or b" ", parser)
    if parser.error_log.filter_from_fatals():
        raise Unreadable("its tags are nested too deeply")
    if root is None:
        return Document("")
    title, page = root.findtext("head/title") or "", _Page()
    _remove_unseen(root)
    page.add(root)
    return assembled(page.pieces, title)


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


def _remove_unseen(root: Element) -> None:
    """Of a style sheet, the rules for one class or id count, unless they depend on the screen."""
    sheets = "".join(style.text or "" for style in root.iter("style") if not style.get("media"))
    sheets = regex.sub(r"(?s)/\*.*?\*/|@[^{};]*(\{(?:[^{}]++|(?1))*+\}?)", "", sheets)
    hiding, striking, showing = set[str](), set[str](), set[str]()
    for selectors, style in re.findall(r"(?:^|(?<=\}))([^{}]*)\{([^{}]*)", sheets):
        named = {" ".join(one.replace(">", " ").split()) for one in selectors.split(",")}
        if _INVISIBLE.search(style):
            hiding |= named
        elif "line-through" in style:
            striking |= named
        elif "display" in style or "visibility" in style:
            showing.update(re.findall(r"[.#][\w-]+", selectors))
    pointers = root.xpath("//@aria-controls | //@data-target | //@data-bs-target | //a/@href")
    opened = {name.lstrip("#") for pointer in pointers for name in pointer.split()}
    unseen = []
    for element in list(root.iterdescendants("*")):
        get, style, names = element.get, element.get("style", ""), _selectors(element)
        is_hidden = get("hidden") not in (None, "until-found") or bool(_INVISIBLE.search(style))
        is_hidden |= bool((names & hiding) - showing)
        parents = _selectors(element.getparent()) if striking else ()
        names |= {f"{parent} {name}" for parent in parents for name in (*names, element.tag)}
        is_struck = "line-through" in style or bool(names & striking)
        if (is_hidden and get("id") not in opened and not _is_folded(element)) or _is_unread(
            element
        ):
            unseen.append(element)
        elif is_struck:  # a cell keeps its column
            unseen += [*element] if element.tag == "td" else [element]
            element.text = None
            for child in element:
                child.tail = None
    for element in unseen:
        element.tag = "unseen"
    etree.strip_elements(root, "unseen", with_tail=False)


def _selectors(element: Element) -> set[str]:
    names = [
        f"#{element.get('id')}",
        *(f".{name}" for name in element.get("class", "").split()[:20]),
    ]
    return {tag + name for name in names for tag in ("", element.tag)}


def _is_folded(element: Element) -> bool:
    """Whether a click would show it, as an answer on a page of questions. Or else a script."""
    parent = element.getparent()
    names = (one.get(key, "") for one in (element, parent) for key in ("class", "id", "role"))
    if element.tag == "body" or any(map(_FOLDED.search, names)):
        return True
    like = (element.tag, element.get("class", "none"))
    others = islice(element.itersiblings("*", preceding=True), 20)
    before = next((one for one in others if (one.tag, one.get("class")) != like), None)
    return before is not None and bool(
        before.xpath(
            "descendant-or-self::*[self::button or self::dt or @aria-expanded or @onclick]"
        )
        or re.search(r"[?？]\W*\w*$", _text(before)[-40:])
    )


def _is_unread(element: Element) -> bool:
    tag, get = element.tag, element.get
    if tag == "svg" and element.get("aria-label"):  # it may be all that a cell holds
        element[:] = []
        return False
    if _UNREAD.fullmatch(tag):
        return True
    if tag == "a":  # a mark that only links to a heading, or back from a footnote
        return get("href", "").startswith("#") and (element.text or "").strip() in ("¶", "#", "↑")
    if tag == "option":
        return get("selected") is None
    names = {get("role"), get("id"), *get("class", "").split()}
    of_site = tag in ("header", "footer") and element.getparent().tag == "body"
    of_site |= get("role") in ("banner", "contentinfo")
    if of_site and next(element.iter("a"), None) is None:  # such as an invoice's number
        return bool(re.search(r"©|Copyright|版权", _text(element)))
    is_site = tag != "body" and (of_site or names & _NAVIGATION)
    return bool(is_site) and next(element.iter("h1", "h2"), None) is None


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _number(element: Element, key: str, default: int) -> int:
    return int(value) if re.fullmatch(r"-?\d{1,9}", value := element.get(key, "")) else default


def _grid(table: Element) -> list[Row] | None:
    """None for a table that lays out the page."""
    rows = [row.xpath("td | th") for row in table.iter("tr")]
    is_headed = len(rows) > 1 and {cell.tag for cell in rows[0]} == {"th"}
    inner = next(table.iterdescendants("table", *(() if is_headed else ("pre", *_LEVELS))), None)
    lengths = [len(_text(cell)) for row in rows for cell in row]
    is_whole = not table.xpath("(. | * | */tr)[not(self::caption)]/text()[normalize-space()]")
    if (
        inner is not None
        or max(map(len, rows), default=0) < 2
        or max(lengths) > _LONGEST_CELL
        or not is_whole
    ):
        return None

    def spanning(cell: Element) -> tuple[Cell, int, int]:
        (page := _Page()).add(cell, widest=" ")
        text = assembled(page.pieces).text or cell.xpath("string(.//@alt | .//@aria-label)")
        is_bold = text == "".join(map(_text, cell.iter("b", "strong")))
        is_bold |= cell.tag == "th" or cell.getparent().getparent().tag == "thead"
        height, width = _number(cell, "rowspan", 1) or len(rows), _number(cell, "colspan", 1)
        return Cell(" ".join(text.split()), is_bold), max(height, 1), min(max(width, 1), 100)

    return gridded([[*map(spanning, row)] for row in rows])


class _Page:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._gap = self._marker = ""  # for the next piece
        self._is_parted = False  # by a span, which may stand apart

    def add(self, element: Element, level: int = 0, widest: str = PARAGRAPH) -> None:
        """`widest` is the largest gap within a list's item or a table's cell."""
        tag = element.tag
        gap = PARAGRAPH if _BLOCK.fullmatch(tag) else "\n" if _LINE.fullmatch(tag) else ""
        if tag == "br":
            gap = PARAGRAPH if self._gap == "\n" else "\n"
        elif tag in _LEVELS:
            level, widest = _LEVELS[tag], PARAGRAPH
        gap = min(gap or " " * (tag in _APART), widest, key=_GAPS.index)
        self._widen(gap)
        is_box = tag in ("span", "a", "time", "data") and not {"style", "lang"} & {*element.keys()}
        self._is_parted |= is_box
        if tag == "table" and (grid := _grid(element)):
            for caption in element.findall("caption"):
                self.add(caption)
            self.pieces += [piece for _, piece in pieces_of_table(grid)]
        elif tag == "pre":
            for line in element.iterdescendants("br", "div", "p", "li"):
                line.tail = "\n" + (line.tail or "").removeprefix("\n")
            self._write("".join(element.itertext()), level, "code")
        elif tag in ("sup", "sub") and self.pieces and not self._gap:
            after = (element.tail or "") + element.xpath("string(following-sibling::*[1])")[:1]
            mark = raised if tag == "sup" else lowered
            self._flow(mark(self.pieces[-1].text, "".join(element.itertext()), after), level)
        elif tag == "input" and element.get("type") in ("checkbox", "radio"):
            self._write("☐" if element.get("checked") is None else "☒", level)
        elif tag == "input" and element.get("type") not in ("hidden", "password"):
            self._flow(element.get("value"), level)
        else:
            self._add_content(element, level, widest)
        self._widen(gap)
        self._is_parted |= is_box

    def _add_content(self, element: Element, level: int, widest: str) -> None:
        if element.tag in _LEVELS:
            widest = " "
        elif element.tag == "li":
            widest = min(widest, "\n", key=_GAPS.index)
        self._flow(element.text, level)
        step = -1 if element.get("reversed") is not None else 1
        number = _number(element, "start", len(element) if step < 0 else 1)
        for n, child in enumerate(element):
            self._flow(_OPERATORS.get(element.tag) if n else None, level)
            if child.tag == "li":
                number, style = _number(child, "value", number), element.get("type", "1")
                self._marker = f"{numeral(number, style)}. " if element.tag == "ol" else "- "
                self.add(child, level, widest)
                self._marker, number = "", number + step
            elif isinstance(child.tag, str):
                self.add(child, level, widest)
            self._flow(child.tail, level)

    def _flow(self, text: str | None, level: int) -> None:
        if text:
            text = _SPACES.sub(" ", _WRAPPED_CHINESE.sub("", text))
            self._widen(" " * text[:1].isspace())
            self._write(text, level)
            self._widen(" " * text[-1:].isspace())

    def _write(self, text: str, level: int, kind: Kind = "prose") -> None:
        if text := text.strip():
            if self._is_parted and self.pieces and (self.pieces[-1].text[-1] + text[0]).isdigit():
                self._widen(" ")
            self._is_parted = False
            text = ("" if level else self._marker) + text
            self.pieces.append(Piece(self._gap, text, level, kind=kind))
            self._gap = self._marker = ""

    def _widen(self, gap: str) -> None:
        if gap:
            self._gap = max(self._gap, gap, key=_GAPS.index)

"""Rewrites Word's and PowerPoint's XML, so that its plain runs of text say what a person sees.

anydoc would read hidden text, and drop exponents, symbols, legacy form fields and the base of ruby.
"""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import TypeAlias

from lxml import etree

from mrc_dist.documents.signs import lowered, numeral, raised, symbol
from mrc_dist.formats.cell_formats import shown

Element: TypeAlias = etree._Element

SLIDE = "\ufdd0"  # the text of a box that begins each slide; no character has this code
BLANK = "\ufdd1"  # the text of a paragraph that has only its number
_COUNTED = re.compile(r"\ufdd2(.)(\d+)")  # a number, after the first of its style
_CHINESE = "chineseCounting chineseCountingThousand japaneseCounting taiwaneseCountingThousand"
_COUNTING = dict.fromkeys([*_CHINESE.split(), "taiwaneseCounting"], "一")
_COUNTING |= dict.fromkeys(["decimalEnclosedCircle", "decimalEnclosedCircleChinese"], "①")
_COUNTING["ideographTraditional"] = "甲"
_MARKER = """<sp xmlns="{p}"><nvSpPr><cNvPr id="0" name=""/><cNvSpPr/><nvPr/></nvSpPr><spPr/>
<txBody><p xmlns="{a}"><r><t>\ufdd0</t></r></p></txBody></sp>"""


def mend_story(root: Element, styles: Element, is_slide: bool) -> None:
    _name_symbols(root)
    if is_slide:
        _mend_slide(root)
    else:
        _mend_word(root, styles)
    _mark_scripts(root)
    _mark_headers(root)


def numbered(text: str) -> str:
    """With the numbers of its items in the styles that `mend_numbers` has marked."""
    return _COUNTED.sub(lambda found: numeral(int(found[2]), found[1]), text)


def mend_numbers(root: Element) -> None:
    """anydoc would give 第1条 for 第一条, and a chart's dates as counts of days."""
    for level in root.iter("{*}lvl"):
        style, text = _COUNTING.get(_get(level.find("{*}numFmt")) or ""), level.find("{*}lvlText")
        if style and text is not None:
            own = f"%{int(_get(level, 'ilvl') or 0) + 1}"
            text.attrib.update({k: v.replace(own, f"\ufdd2{style}{own}") for k, v in text.items()})
    for cache in root.iter("{*}numCache"):
        for value in cache.iterfind("{*}pt/{*}v"):
            with suppress(TypeError, ValueError):
                value.text = shown(
                    float(value.text), cache.findtext("{*}formatCode") or "General", False
                )


def _mark_headers(root: Element) -> None:
    """A row that is declared a header is made bold, as it is by most styles of table."""
    rows = root.xpath("//*[local-name()='tblPr'][@firstRow='1']/../*[local-name()='tr'][1]")
    rows += [mark.getparent().getparent() for mark in root.iter("{*}tblHeader") if _is_on(mark)]
    for run in (run for row in rows for run in row.iter("{*}r")):
        if (style := run.find("{*}rPr")) is None:
            run.insert(0, style := etree.Element(f"{run.tag}Pr"))
        style.set("b", "1")  # as a slide has it
        etree.SubElement(style, f"{run.tag[:-1]}b")


def _get(element: Element | None, key: str = "val") -> str | None:
    """An attribute in any namespace, and the last if there are two. Strict files have their own."""
    items = reversed(element.items()) if element is not None else ()
    return next((value for name, value in items if name.rpartition("}")[2] == key), None)


def _is_on(element: Element | None) -> bool:
    return element is not None and _get(element) not in ("0", "false", "off")


def _mend_slide(root: Element) -> None:
    """It begins with the marker and then its title, wherever that was drawn."""
    shapes = root.find("{*}cSld/{*}spTree")
    if root.get("show") in ("0", "false"):
        shapes.clear()
    for hidden in shapes.xpath(".//*[*/*[@hidden='1' or @hidden='true']]"):
        hidden.clear()
    namespaces = {"p": etree.QName(root).namespace}
    namespaces["a"] = namespaces["p"].replace("presentationml", "drawingml")
    titles = shapes.xpath("*[*/*/*[@type='title' or @type='ctrTitle']]")
    shapes[:0] = [etree.fromstring(_MARKER.format(**namespaces)), *titles]


def _mend_word(root: Element, styles: Element) -> None:
    by_name = {_get(style, "styleId"): style for style in styles.iterfind("{*}style")}
    unseen = {name for name, style in by_name.items() if _is_unseen(style)}
    for _ in range(3):  # and the styles that are based on those
        unseen |= {name for name, one in by_name.items() if _get(one.find("{*}basedOn")) in unseen}
    for ruby in list(root.iter("{*}ruby")):
        _put(ruby, "".join(text.text or "" for text in ruby.iterfind("{*}rubyBase//{*}t")))
    for paragraph in list(root.iter("{*}p")):
        style = _get(paragraph.find("{*}pPr/{*}pStyle"))
        if style in unseen:
            paragraph.clear()
        elif (
            paragraph.getparent().tag.endswith("}tc")
            and paragraph.find("{*}pPr/{*}numPr") is not None
            and not "".join(paragraph.itertext()).strip()
        ):
            _put(
                etree.SubElement(etree.SubElement(paragraph, tag := f"{paragraph.tag[:-1]}r"), tag),
                BLANK,
            )
    for mark in [*root.iterfind(".//{*}trPr/{*}del"), *root.iterfind(".//{*}showingPlcHdr")]:
        for text in mark.getparent().getparent().iter("{*}t") if _is_on(mark) else ():
            text.text = ""
    for run in list(root.iterfind(".//{*}rPr/..")):
        if run.tag.endswith("}r") and (
            _is_unseen(run) or _get(run.find("{*}rPr/{*}rStyle")) in unseen
        ):
            run.clear()
    for element in list(root.iter("{*}sym", "{*}noBreakHyphen", "{*}checkBox", "{*}ddList")):
        if code := _get(element, "char"):
            _put(element, symbol(_get(element, "font") or "", int(code, 16)))
        elif element.tag.endswith("noBreakHyphen"):
            _put(element, "-")
        else:  # it goes before its field, whose own text is an instruction
            field = element.getparent().getparent()
            field.addprevious(choice := etree.Element(field.tag))
            _put(choice, _choice(element))


def _name_symbols(root: Element) -> None:
    """Word and slides name a run's font differently."""
    for style in root.iter("{*}rPr"):
        for one in style:
            font = _get(one, "ascii") or one.get("typeface", "")
            if font.startswith(("Wingdings", "Symbol")):
                is_own = not one.tag.endswith("}sym")  # that one leaves plain letters alone
                for text in style.getparent().iterfind("{*}t"):
                    text.text = (text.text or "").translate(_symbols(font, is_own))
                break


@lru_cache(maxsize=16)
def _symbols(font: str, with_letters: bool) -> dict[int, str]:
    codes = [*range(0xF021, 0xF100), *(range(0x21, 0x100) if with_letters else ())]
    return {code: symbol(font, code) for code in codes}


def _is_unseen(run: Element) -> bool:
    """Of a run or a style. A table of contents only repeats the headings."""
    marks = (run.find(f"{{*}}rPr/{{*}}{mark}") for mark in ("vanish", "dstrike"))
    return any(map(_is_on, marks)) or (_get(run.find("{*}name")) or "").startswith("toc ")


def _choice(field: Element) -> str:
    """What a legacy check box or drop-down list shows."""
    chosen = next(field.iterchildren("{*}checked", "{*}result"), field.find("{*}default"))
    if entries := field.findall("{*}listEntry"):
        return _get(entries[int(_get(chosen) or 0)]) or ""
    return "☒" if _is_on(chosen) else "☐"


def _put(element: Element, text: str) -> None:
    element.clear()
    element.tag, element.text = etree.QName(etree.QName(element).namespace, "t"), text
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _mark_scripts(root: Element) -> None:
    def height(text: Element) -> int:
        style = text.getparent().find("{*}rPr")
        if style is None:
            return 0
        named = {"superscript": 1, "subscript": -1}.get(_get(style.find("{*}vertAlign")) or "")
        return named or int(float(style.get("baseline", "0").rstrip("%")))

    for paragraph in root.xpath(
        "//*[local-name()='p'][.//*[local-name()='vertAlign' or @baseline]]"
    ):
        runs = [(up, [*texts]) for up, texts in groupby(paragraph.iter("{*}t"), height)]
        words = ["", *("".join(one.text or "" for one in texts) for _, texts in runs), "", ""]
        for n, (up, texts) in enumerate(runs):
            if up:
                mark = raised if up > 0 else lowered
                for text in texts:
                    _put(text, "")
                texts[0].text = mark(words[n], words[n + 1], words[n + 2] + words[n + 3])

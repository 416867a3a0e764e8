"""Reads a PDF page by page, and says of which pages something could not be read."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from mrc_dist.documents.document import PICTURES, Document, Unreadable, assembled
from mrc_dist.documents.pdf.columns import with_tables
from mrc_dist.documents.pdf.drawings import Drawing, holds
from mrc_dist.documents.pdf.glyphs import Glyph, glyphs_of
from mrc_dist.documents.pdf.lines import PrintedLine
from mrc_dist.documents.pdf.margins import without_running_lines
from mrc_dist.documents.pdf.rules import ruled_lines
from mrc_dist.documents.pdf.typeset import pieces_of
from mrc_dist.documents.signs import UNKNOWN, UNKNOWN_SYMBOLS

_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_MOST_NAMED = 10  # pages, or a file of such fonts would take ten times as long
_STAMP = 100  # characters that a scanner may add to a page
_OUTLINES = 2000  # points of paths, on a page whose letters have been turned into shapes
_SCANNED = "it is scanned (the extra `ocr` reads that)"
_NONSENSE = "its fonts do not name their characters (the extra `ocr` reads that)"
_MARKS = "form fields, drawn check boxes and strike-out annotations were not read (the rest was)"
# The commonest letters of the languages that use ours, digits, and the letters of other scripts.
_ORDINARY = re.compile(r"[etaoinsr\d\u0370-\u1fff\u3001-\u30ff\uac00-\ud7a3\uff01-\uff65]", re.I)


def read(content: bytes, codec: str) -> Document:
    try:
        file = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise Unreadable("it is encrypted (save it without a password)") from None
        raise
    pages, missed, name = [], defaultdict[str, list[int]](list), _names(content)
    with closing(file):
        title = file.get_metadata_value("Title")
        for number in range(1, len(file) + 1):
            with closing(file[number - 1]) as page:
                lines, causes = _read_page(page, number, partial(name, number))
            pages.append(lines)
            for cause in causes:
                missed[cause].append(number)
    kept = without_running_lines(pages)
    unread = {page: cause for cause in (_SCANNED, _NONSENSE) for page in missed.get(cause, ())}
    if unread and {line.page for line in kept} <= unread.keys():
        raise Unreadable(unread[min(unread)])
    return assembled(pieces_of(with_tables(kept)), title)._replace(missed=dict(missed))


def _read_page(
    page: pdfium.PdfPage, number: int, name: Callable[[complex], str]
) -> tuple[list[PrintedLine], list[str]]:
    drawing, rotation = Drawing(page), page.get_rotation()
    glyphs = list(glyphs_of(page, drawing, name))
    causes = list(_losses(page, drawing, glyphs))
    if {_SCANNED, _NONSENSE} & {*causes} and find_spec("rapidocr"):
        from mrc_dist.documents.pdf.ocr import recognised

        page.set_rotation(rotation)
        seen, rules, bounds = recognised(page)
        if seen:
            return list(ruled_lines(seen, rules, number, bounds)), []
        causes = [PICTURES]
    lines = list(ruled_lines(glyphs, drawing.rules, number, page.get_bbox()))
    texts = [line.text for line in lines]
    texts += [cell.text for line in lines for _, row in line.table for cell in row]
    return lines, causes or [UNKNOWN_SYMBOLS] * any(UNKNOWN in text for text in texts)


def _losses(page: pdfium.PdfPage, drawing: Drawing, glyphs: list[Glyph]) -> Iterator[str]:
    """A picture with much text on it is only a background, or a scan that has its text."""
    areas = {
        box: (box[2] - box[0]) * (box[3] - box[1]) / math.prod(page.get_size())
        for box in drawing.pictures
    }
    large = [box for box, area in areas.items() if area > 0.01][:100]
    bare = [box for box in large if sum(holds(box, one.middle) for one in glyphs) <= _STAMP]
    share = sum(areas[box] for box in bare)
    is_drawn = drawing.points > _OUTLINES or (bool(areas) and not glyphs)
    if len(glyphs) <= _STAMP and (share > 0.5 or is_drawn):
        yield _SCANNED
    elif _is_nonsense("".join(glyph.text for glyph in glyphs)):
        yield _NONSENSE
    elif share > 0.1:
        yield PICTURES
    labels = {(right, bottom, right + 15, top) for _, bottom, right, top in drawing.squares[:20]}
    boxes = sum(any(holds(label, one.middle) for one in glyphs) for label in labels)
    if boxes > 1 or any(_is_mark(page, n) for n in range(raw.FPDFPage_GetAnnotCount(page))):
        yield _MARKS


def _is_mark(page: pdfium.PdfPage, n: int) -> bool:
    kind = raw.FPDFAnnot_GetSubtype(annotation := raw.FPDFPage_GetAnnot(page, n))
    raw.FPDFPage_CloseAnnot(annotation)
    return kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_STRIKEOUT, raw.FPDF_ANNOT_FREETEXT)


def _is_nonsense(text: str) -> bool:
    """Of real text, about two thirds is ordinary, or among the commoner Chinese characters."""
    text = re.sub(r"(\W)\1\1+(?<!\ufffd)", "", text)
    chinese = re.sub(r"[^\u4e00-\u9fff]", "", text).encode("gb2312", "ignore")
    ordinary = len(_ORDINARY.findall(text)) + len(chinese) / 2
    return text.count(UNKNOWN) > len(text) / 4 or (len(text) > 40 and ordinary < 0.36 * len(text))


def _names(content: bytes) -> Callable[[int, complex], str]:
    """pdfplumber is slow, but knows a character by its glyph's name, such as a ligature's f_f_i."""

    @cache
    def opened() -> Any:
        import pdfplumber

        return pdfplumber.open(io.BytesIO(content))

    @cache
    def on_page(number: int) -> dict[tuple[int, int], str]:
        if on_page.cache_info().currsize >= _MOST_NAMED:
            return {}
        with suppress(Exception), closing(opened().pages[number - 1]) as page:  # it mends less
            known = (one for one in page.chars if one["text"].isalpha() and len(one["text"]) > 1)
            return {
                (round(one["matrix"][4]), round(one["matrix"][5])): one["text"] for one in known
            }
        return {}

    return lambda number, at: on_page(number).get((round(at.real), round(at.imag)), UNKNOWN)

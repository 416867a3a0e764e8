"""Reads a PDF's characters as lines, in the order in which they are drawn."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import pypdfium2 as pdfium
import regex
from pypdfium2 import raw

from mrc_dist.documents.document import CELL, Document, Unreadable, assembled
from mrc_dist.documents.typeset import PrintedLine, pieces_of, without_running_lines
from mrc_dist.documents.wrapping import CHINESE

_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_STAMP = 100  # characters that a scanner may add to a page
_UNNAMED = regex.compile(r"[\p{Cc}\p{Co}\p{Cn}\p{Cs}\ufffd]")
_SYMBOL_BULLET = re.compile(r"^[\x7f\uf000-\uf0ff](?= )")
_LEADER = re.compile(r" ?(?:\. ?){7,}")  # dots that lead to a page's number or a price
_VARIANTS = re.compile(r"[\u2f00-\u2fdf\ufb00-\ufb06]")  # radicals for characters, and ligatures
_BOLD = re.compile(rb"bold|black|heavy|cmbx|-medi$", re.I)


class _Glyph(NamedTuple):
    """Measured in points, along its own line and down from it, however that is turned."""

    number: int
    text: str  # with the space before it
    guessed: bool  # whether that space is only PDFium's name for a gap
    left: float
    right: float
    base: float
    size: float
    turn: complex  # what a point of the page is multiplied by, to be so measured


def read(content: bytes, codec: str) -> Document:
    try:
        file = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED:
            raise Unreadable("it is encrypted (save it without a password)") from None
        raise
    pages, scanned = [], []
    with closing(file):
        title = file.get_metadata_value("Title")
        for number in range(1, len(file) + 1):
            with closing(file[number - 1]) as page:
                pages.append(lines := list(_lines(page, number)))
                if _is_picture(page, lines):
                    scanned.append(number)
    kept = without_running_lines(pages)
    if scanned and {line.page for line in kept} <= set(scanned):
        raise Unreadable("it is scanned (give it a text layer with OCR)")
    text = "".join(line.text for line in kept)
    if len(_UNNAMED.findall(text)) > len(text) / 4:
        raise Unreadable("its fonts do not name their characters (give it a text layer with OCR)")
    tidy = [line._replace(text=words) for line in kept if (words := _tidied(line.text))]
    return assembled(pieces_of(tidy), title)._replace(scanned=scanned)


def _tidied(text: str) -> str:
    text = _VARIANTS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = text[:-1].replace("\xad", "") + text[-1:]  # a soft hyphen counts only at the end
    return _UNNAMED.sub("", _SYMBOL_BULLET.sub("•", _LEADER.sub(CELL, text))).strip()


def _is_picture(page: pdfium.PdfPage, lines: list[PrintedLine]) -> bool:
    if sum(len(line.text) for line in lines) > _STAMP:
        return False
    boxes = [image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return area > (math.prod(page.get_size()) / 2 if lines else 0)


def _lines(page: pdfium.PdfPage, number: int) -> Iterator[PrintedLine]:
    characters = page.get_textpage()
    rows: list[list[_Glyph]] = []
    for glyph in _glyphs(characters):
        last = rows[-1][-1] if rows else None
        if last and abs(glyph.base - last.base) < 0.6 * max(glyph.size, last.size):
            rows[-1].append(glyph)
        else:
            rows.append([glyph])
    x0, y0, x1, y1 = page.get_bbox()
    for row in rows:
        if CHINESE.search("".join(glyph.text for glyph in row)):
            row.sort(key=lambda glyph: glyph.left)  # those of a second font may be drawn last
        usual = sorted(row, key=lambda glyph: glyph.size)[len(row) // 2]
        if min(abs(usual.turn.real), abs(usual.turn.imag)) > 0.2:  # a watermark's slant
            continue
        top, bottom = sorted(-(complex(*xy) * usual.turn).imag for xy in [(x0, y0), (x1, y1)])
        word = next((a for a, b in pairwise(row) if _may_wrap(a, b)), row[-1])
        yield PrintedLine(
            text=_text(row),
            page=number,
            left=min(glyph.left for glyph in row),
            right=max(glyph.right for glyph in row),
            first_word=word.right - row[0].left,
            base=usual.base - top,
            height=bottom - top,
            size=max(round(usual.size, 1), 0.1),
            bold=all(_is_bold(characters, row[n].number) for n in (0, len(row) // 2, -1)),
        )


def _may_wrap(glyph: _Glyph, following: _Glyph) -> bool:
    return following.text[0] == " " or bool(CHINESE.match(glyph.text[-1]))


def _text(row: list[_Glyph]) -> str:
    spaces = [b.left - a.right for a, b in pairwise(row) if b.text[0] == " "]
    is_spread = len(spaces) > 1 and max(spaces) < 1.1 * min(spaces)  # justified, and so no table
    parts = [row[0].text]
    for last, glyph in pairwise(row):
        raised = glyph.base < last.base - 0.2 * last.size and glyph.size < last.size
        if glyph.left - last.right > 2 * glyph.size and not is_spread:
            parts += CELL, glyph.text.lstrip()
        elif raised and glyph.text.strip().isdigit() and last.text[-1].isdigit():
            parts += "^", glyph.text.lstrip()  # or a million would read as 106
        elif glyph.guessed and CHINESE.search(last.text + glyph.text):  # spread to fill its line
            parts.append(glyph.text.lstrip())
        else:
            parts.append(glyph.text)
    # PDFium gives a character past U+FFFF as two halves.
    return "".join(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def _glyphs(characters: pdfium.PdfTextPage) -> Iterator[_Glyph]:
    handle, matrix, box = characters.raw, raw.FS_MATRIX(), raw.FS_RECTF()
    x, y = ctypes.c_double(), ctypes.c_double()
    spaced = guessed = False
    for n in range(characters.count_chars()):
        character = chr(raw.FPDFText_GetUnicode(handle, n))
        if character.isspace():
            spaced |= not raw.FPDFText_IsGenerated(handle, n)
            guessed |= character == " "
            continue
        if character == "\x02" and raw.FPDFText_IsHyphen(handle, n):
            character = "-"
        raw.FPDFText_GetMatrix(handle, n, matrix)
        raw.FPDFText_GetLooseCharBox(handle, n, box)
        raw.FPDFText_GetCharOrigin(handle, n, x, y)
        along = complex(matrix.a, -matrix.b) or 1
        turn = along / abs(along)
        size = raw.FPDFText_GetFontSize(handle, n) * (complex(matrix.c, matrix.d) * turn).imag
        origin = complex(x.value, y.value) * turn
        corners = complex(box.left, box.top) * turn, complex(box.right, box.bottom) * turn
        right = max(corner.real for corner in corners)
        text, place = " " * (spaced or guessed) + character, (origin.real, right, -origin.imag)
        yield _Glyph(n, text, not spaced, *place, abs(size) or 1, turn)
        spaced = guessed = False


def _is_bold(characters: pdfium.PdfTextPage, number: int) -> bool:
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(characters, number, name, len(name), None)
    return bool(_BOLD.search(name.value))

"""The characters that a page shows, in the order in which they are drawn."""

import ctypes
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from mrc_dist.documents.pdf.drawings import Drawing, holds
from mrc_dist.documents.signs import UNKNOWN, symbol

_BOLD = re.compile(r"bold|black|heavy|cmbx|-medi$", re.I)
_FIXED = re.compile(r"mono|courier|consol|menlo|cmtt|sftt|nimbusmon", re.I)
_INVISIBLE = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class Style(NamedTuple):
    """Of characters that are drawn in one go."""

    size: float
    turn: complex = 1  # what a point of the page is multiplied by, to be measured as a glyph is
    font: str = ""
    bold: bool = False
    fixed: bool = False  # in its pitch
    faint: bool = False  # white or invisible


class Glyph(NamedTuple):
    """Measured in points, along its own line and down from it, however that is turned."""

    text: str
    space: str  # before it: "" for none, " ", or "?" where PDFium takes a gap for one
    left: float
    right: float
    base: float
    style: Style

    @property
    def middle(self) -> complex:
        """On the page."""
        return (
            complex((self.left + self.right) / 2, 0.3 * self.style.size - self.base)
            / self.style.turn
        )


def glyphs_of(
    page: pdfium.PdfPage, drawing: Drawing, name: Callable[[complex], str]
) -> Iterator[Glyph]:
    """`name` gives the character at a point, where PDFium knows none.

    Faint text is seen on something that is painted, as is the text layer of a scan.
    """
    characters, bounds, space = _upright(page), page.get_bbox(), ""
    handle, box, x, y = characters.raw, raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    source, is_seen = b"", False
    for n in range(characters.count_chars()):
        text = chr(code := raw.FPDFText_GetUnicode(handle, n))
        if text.isspace() and code not in range(0x1C, 0x20):
            is_drawn = space == " " or not raw.FPDFText_IsGenerated(handle, n)
            space = " " if is_drawn else "?" if text == " " else space
            continue
        raw.FPDFText_GetLooseCharBox(handle, n, box)
        raw.FPDFText_GetCharOrigin(handle, n, x, y)
        point = complex(x.value, y.value)
        if source != (source := bytes(raw.FPDFText_GetTextObject(handle, n))):
            style, is_seen = _style(characters, n), False
            is_faint = style.faint and not any(
                holds(one, point + 1 + 1j) for one in drawing.painted
            )
        if is_faint or not (is_seen := is_seen or holds(bounds, point)):
            continue
        if 0xF020 <= code <= 0xF0FF:
            text = symbol(style.font, code)
        elif code == 2 and raw.FPDFText_IsHyphen(handle, n):
            text = "-"
        elif not 0x20 <= code < 0x7F and _is_unnamed(characters, n, code):
            text = name(point)
        origin, turn = point * style.turn, style.turn
        corners = complex(box.left, box.top) * turn, complex(box.right, box.bottom) * turn
        left, right = origin.real, max(corners[0].real, corners[1].real)
        if unicodedata.combining(text[0]):  # it has no width, and belongs before the next letter
            left, right, space = left - 0.1, left, ""
        yield Glyph(text, space, left, right, -origin.imag, style)
        space = ""


def _is_unnamed(characters: pdfium.PdfTextPage, n: int, code: int) -> bool:
    is_private = 0xE000 <= code < 0xF900 or chr(code) == UNKNOWN
    return code < 0xA0 or is_private or raw.FPDFText_HasUnicodeMapError(characters.raw, n) == 1


def _upright(page: pdfium.PdfPage) -> pdfium.PdfTextPage:
    """PDFium puts lines out of order if the page's rotation leaves them sideways."""
    characters = page.get_textpage()
    count = characters.count_chars()
    turns = [
        _style(characters, n).turn
        for n in range(0, count, count // 20 + 1)
        if not raw.FPDFText_IsGenerated(characters, n)
    ]
    quarter = max(range(4), key=lambda n: sum((turn * 1j**n).real for turn in turns))
    if turns and page.get_rotation() != 90 * quarter:
        page.set_rotation(90 * quarter)
        return page.get_textpage()
    return characters


def _style(characters: pdfium.PdfTextPage, n: int) -> Style:
    matrix, name = raw.FS_MATRIX(), ctypes.create_string_buffer(256)
    colour, handle = [ctypes.c_uint() for _ in "rgba"], characters.raw
    raw.FPDFText_GetMatrix(handle, n, matrix)
    raw.FPDFText_GetFontInfo(handle, n, name, len(name), None)
    raw.FPDFText_GetFillColor(handle, n, *colour)
    mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(handle, n))
    along, font = complex(matrix.a, -matrix.b) or 1, name.value.decode("latin-1")
    turn = along / abs(along)
    size = raw.FPDFText_GetFontSize(handle, n) * (complex(matrix.c, matrix.d) * turn).imag
    is_white = mode == raw.FPDF_TEXTRENDERMODE_FILL and all(one.value > 250 for one in colour[:3])
    is_bold = bool(_BOLD.search(font)) or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE
    return Style(
        abs(size) or 1,
        turn,
        font,
        is_bold,
        bool(_FIXED.search(font)),
        is_white or mode in _INVISIBLE,
    )

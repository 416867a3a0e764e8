"""What a page draws besides text, in points of the page."""

import ctypes
from collections.abc import Iterator
from itertools import pairwise

import pypdfium2 as pdfium
from pypdfium2 import raw

Box = tuple[float, float, float, float]  # left, bottom, right and top
Rule = tuple[complex, complex]

_MOST_POINTS = 20_000  # more are a map or a plot, and no table
_THICKEST_RULE = 3


class Drawing:
    def __init__(self, page: pdfium.PdfPage) -> None:
        self.pictures: list[Box] = []
        self.painted: list[Box] = []  # where white text may be seen
        self.rules: list[Rule] = []
        self.squares: list[Box] = []  # of the size of a check box
        self.points = 0  # of all paths
        kinds = [raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_SHADING]
        for one in page.get_objects(kinds):
            self.painted.append(box := _placement(one.container).on_rect(*one.get_bounds()))
            if one.type == raw.FPDF_PAGEOBJ_IMAGE:
                self.pictures.append(box)
            elif one.type == raw.FPDF_PAGEOBJ_PATH:
                width, height = box[2] - box[0], box[3] - box[1]
                self.squares += [box] * (7 < width < 16 and abs(width - height) < 0.5)
                self.points += raw.FPDFPath_CountSegments(one)
                self.rules += _rules(one) if self.points < _MOST_POINTS else ()


def holds(box: Box, point: complex) -> bool:
    return box[0] <= point.real <= box[2] and box[1] <= point.imag <= box[3]


def _placement(one: pdfium.PdfObject | None) -> pdfium.PdfMatrix:
    return one.get_matrix().multiply(_placement(one.container)) if one else pdfium.PdfMatrix()


def _rules(path: pdfium.PdfObject) -> Iterator[Rule]:
    """Straight strokes, and the sides of thin shapes. A broad one only shades a line of text."""
    fill, stroked, x, y = ctypes.c_int(), ctypes.c_int(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPath_GetDrawMode(path, fill, stroked)
    matrix, shapes = _placement(path), list[list[complex]]()
    for n in range(raw.FPDFPath_CountSegments(path)):
        raw.FPDFPathSegment_GetPoint(segment := raw.FPDFPath_GetPathSegment(path, n), x, y)
        if raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO or not shapes:
            shapes.append([])
        shapes[-1].append(complex(*matrix.on_point(x.value, y.value)))
    for shape in shapes:
        sides = [
            (a, b) for a, b in pairwise(shape) if min(abs((b - a).real), abs((b - a).imag)) < 1
        ]
        if stroked or any(0 < abs(b - a) < _THICKEST_RULE for a, b in sides):
            yield from ((a, b) for a, b in sides if abs(b - a) >= _THICKEST_RULE)

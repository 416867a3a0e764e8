"""Reads a page from its picture, with the models that come in RapidOCR's package."""

import functools
import math
import signal
from collections.abc import Iterator
from importlib.resources import files
from statistics import median
from typing import Any

import cv2
import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageOps
from rapidocr import RapidOCR

from mrc_dist.documents.pdf.drawings import Box, Rule
from mrc_dist.documents.pdf.glyphs import Glyph, Style

_PIXELS = 1600  # of the longer side
_SECONDS = 120  # for a page, which do not count against the file


@functools.cache
def _engine() -> Any:
    # It would download a model that is missing, unless each is named.
    models = [str(file) for file in (files("rapidocr") / "models").iterdir()]
    settings: dict[str, Any] = {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    for part in ("Det", "Cls", "Rec"):
        (settings[f"{part}.model_path"],) = (
            one for one in models if f"_{part.lower()}_" in one.rpartition("/")[2]
        )
    # Its classifier turns some long lines upside down, so whole pages are turned instead.
    return RapidOCR(params=settings | {"Global.log_level": "error", "Global.use_cls": False})


def recognised(page: pdfium.PdfPage) -> tuple[list[Glyph], list[Rule], Box]:
    """A glyph for each run of text, with the rules and the bounds of the page when upright."""
    scale = _PIXELS / max(page.get_size())
    left, _ = signal.getitimer(signal.ITIMER_PROF)
    signal.setitimer(signal.ITIMER_PROF, left and _SECONDS)
    picture, found = _upright(_straight(page.render(scale=scale).to_pil()))
    signal.setitimer(signal.ITIMER_PROF, left)
    boxes, glyphs = [box / scale for box in found.boxes] if found.txts else [], []
    heights = [math.dist(box[0], box[3]) for box in boxes]
    for text, box, height in zip(found.txts or (), boxes, heights, strict=True):
        size = 0.75 * (height if height > 1.4 * median(heights) else median(heights))
        base = float(box[:, 1].mean()) + 0.3 * size
        glyphs.append(Glyph(text, "?", float(box[0, 0]), float(box[1, 0]), base, Style(size)))
    height, width = (side / scale for side in picture.shape[:2])
    rules = [(a / scale, b / scale) for a, b in _rules(picture)]
    return _by_columns(glyphs, width), rules, (0, -height, width, 0)


def _upright(picture: np.ndarray) -> tuple[np.ndarray, Any]:
    """Turned so that it reads best, and what is found in it."""
    tried = []
    for quarters in range(4):
        found = _engine()(turned := np.ascontiguousarray(np.rot90(picture, quarters)))
        runs = zip(found.txts, found.scores, found.boxes, strict=True) if found.txts else ()
        level = [
            len(text) * (score > 0.9 and math.dist(*box[:2]) > math.dist(*box[1:3]))
            for text, score, box in runs
        ]
        tried.append((sum(level), turned, found))
        if sum(level) >= 0.3 * len("".join(found.txts or ())):
            break
    return max(tried, key=lambda one: one[0])[1:]


def _straight(picture: Image.Image) -> np.ndarray:
    """On a page that lay askew, the cells of a row would fall into different lines."""
    ink = ImageOps.invert(picture.convert("L")).reduce(2)

    def sharpness(degrees: float) -> float:
        turned = np.array(ink.rotate(degrees), float)
        return sum(np.square(np.diff(turned.sum(axis))).sum() for axis in (0, 1))

    slope = max(sorted(np.arange(-30, 31) / 10, key=abs), key=sharpness)
    return np.array(picture.rotate(slope, Image.Resampling.BICUBIC, fillcolor="white"))


def _rules(picture: np.ndarray) -> Iterator[Rule]:
    ink = (picture.mean(axis=2) < 200).astype(np.uint8)
    for shape in (1, _PIXELS // 30), (_PIXELS // 70, 1):
        straight = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(straight)[2][1:]:
            if min(width, height) < 6 and max(width, height) > _PIXELS // 30:
                yield complex(x, -y), complex(x + width, -y - height)


def _by_columns(glyphs: list[Glyph], width: float) -> list[Glyph]:
    """The runs come line by line across the page, even where it has two columns of prose."""
    long = [one for one in glyphs if 0.3 < (one.right - one.left) / width < 0.5]
    right = [one for one in long if one.left > 0.47 * width]
    if not (2 * len(long) > len(glyphs) and 5 * len(right) > len(long)):
        return glyphs
    return sorted(glyphs, key=lambda one: one.left > 0.47 * width)

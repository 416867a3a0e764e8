"""Reads a page from its picture, with the models that come in RapidOCR's package."""

import functools
import math
import signal
from collections.abc import Iterator
from importlib.resources import files
from statistics import median
from typing import Any

import pypdfium2 as pdfium

from mrc_dist.documents.pdf.glyphs import Glyph, Style

_PIXELS = 1600  # of the longer side
_SECONDS = 120  # for a page, which do not count against the file


@functools.cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    # It would download a model that is missing, unless each is named.
    models = [str(file) for file in (files("rapidocr") / "models").iterdir()]
    settings: dict[str, Any] = {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    for part in ("Det", "Cls", "Rec"):
        (settings[f"{part}.model_path"],) = (
            one for one in models if f"_{part.lower()}_" in one.rpartition("/")[2]
        )
    return RapidOCR(params=settings | {"Global.log_level": "error"})


def recognised(page: pdfium.PdfPage) -> Iterator[Glyph]:
    """A glyph for each run of text, on a page of `get_size` that is upright."""
    scale = _PIXELS / max(page.get_size())
    left, _ = signal.getitimer(signal.ITIMER_PROF)
    signal.setitimer(signal.ITIMER_PROF, left and _SECONDS)
    found = _engine()(page.render(scale=scale).to_numpy())
    signal.setitimer(signal.ITIMER_PROF, left)
    boxes = [box / scale for box in found.boxes] if found.txts else []
    heights = [math.dist(box[0], box[3]) for box in boxes]
    for text, box, height in zip(found.txts or (), boxes, heights, strict=True):
        size = 0.75 * (height if height > 1.4 * median(heights) else median(heights))
        base = float(box[:, 1].mean()) + 0.3 * size - page.get_height()
        yield Glyph(text, "?", float(box[0, 0]), float(box[1, 0]), base, Style(size))

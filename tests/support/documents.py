"""Makes small documents, and reads them in this process."""

import io
import zipfile
from pathlib import PurePath

from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

from mrc_dist.documents import reading
from mrc_dist.documents.passages import placed_passages

pdfmetrics.registerFont(UnicodeCIDFont(CHINESE := "STSong-Light"))


def document(name, content):
    content = content.encode() if isinstance(content, str) else content
    return reading._reader(PurePath(name).suffix)(content, "utf-8")


def read(name, content):
    return [passage for passage, _ in placed_passages(name, document(name, content))]


def texts(name, content):
    return [passage.text for passage in read(name, content)]


def saved(file):
    file.save(content := io.BytesIO())
    return content.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zip:
        for name, content in parts.items():
            zip.writestr(name, content)
    return file.getvalue()


def picture(canvas, height=800):
    canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 800, height)


def drawn(*pages, **options):
    """Each page lists lines of text, (text, x, y, size, font), or functions of the canvas."""
    canvas = Canvas(file := io.BytesIO(), pagesize=(800, 800), **options)
    for page in pages:
        for n, one in enumerate(page):
            if callable(one):
                one(canvas)
            else:
                _write(canvas, *((one, 50, 600 - 12 * n) if isinstance(one, str) else one))
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def _write(canvas, text, x, y, size=10, font="Courier"):
    canvas.setFont(CHINESE if max(text) > "\u2e80" else font, size)
    canvas.drawString(x, y, text)

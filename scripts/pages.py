"""Writes an article as Markdown, text, HTML, Word or PDF, for tests and measurements."""

import functools
from html import escape
from itertools import groupby
from pathlib import Path

import docx
from reportlab.lib.enums import TA_JUSTIFY
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate

# Debian's fonts-dejavu-core and fonts-wqy-microhei. Without them, rare characters are lost.
FONT_FILES = ["dejavu/DejaVuSans.ttf", "wqy/wqy-microhei.ttc"]
CHINESE = "STSong-Light"  # one that a PDF need not hold


def write_article(path: Path, title: str, paragraphs: list[str]) -> None:
    match path.suffix.lower():
        case ".md":
            path.write_text("\n\n".join([f"# {title}", *paragraphs]) + "\n", "utf-8")
        case ".txt":
            path.write_text("\n\n".join([title, *paragraphs]) + "\n", "utf-8")
        case ".html":
            path.write_text(html_of(title, paragraphs), "utf-8")
        case ".docx":
            write_word(path, title, paragraphs)
        case ".pdf":
            write_pdf(path, title, paragraphs)
        case _:
            raise ValueError(f"{path} is none of .md, .txt, .html, .docx and .pdf.")


def html_of(title: str, paragraphs: list[str]) -> str:
    body = "\n".join(f"<p>{escape(text)}</p>".replace("\n", "<br>") for text in paragraphs)
    return (
        f'<!doctype html>\n<meta charset="utf-8">\n<title>{escape(title)}</title>\n'
        '<nav><a href="index.html">All articles</a></nav>\n'
        f"<h1>{escape(title)}</h1>\n{body}\n"
    )


def write_word(path: Path, title: str, paragraphs: list[str]) -> None:
    document = docx.Document()
    document.add_heading(title)
    for text in paragraphs:
        document.add_paragraph(text)
    document.save(str(path))


def write_pdf(path: Path, title: str, paragraphs: list[str]) -> None:
    """As in a book: justified, with indents and no blank lines, a running title and numbers."""
    text = "".join(paragraphs)
    is_chinese = sum(character > "\u2e80" for character in text) > len(text) / 4
    wrap = "CJK" if is_chinese else None
    heading = ParagraphStyle("heading", fontSize=18, leading=22, spaceAfter=12, wordWrap=wrap)
    body = ParagraphStyle(
        "body", fontSize=11, leading=15, firstLineIndent=22, alignment=TA_JUSTIFY, wordWrap=wrap
    )

    def number(canvas: Canvas, document: SimpleDocTemplate) -> None:
        canvas.drawCentredString(document.pagesize[0] / 2, 36, str(document.page))

    def decorate(canvas: Canvas, document: SimpleDocTemplate) -> None:
        number(canvas, document)
        line = Paragraph(in_fonts(title[:40]), ParagraphStyle("small", fontSize=8))
        line.wrapOn(canvas, document.width, 20)
        line.drawOn(canvas, document.leftMargin, 800)

    story = [Paragraph(in_fonts(title), heading)]
    story += [Paragraph(in_fonts(text), body) for text in paragraphs]
    template = SimpleDocTemplate(str(path), title=title, invariant=True)
    template.build(story, onFirstPage=number, onLaterPages=decorate)


@functools.cache
def fonts() -> list[TTFont]:
    files = [Path("/usr/share/fonts/truetype", name) for name in FONT_FILES]
    found = [TTFont(file.stem, file) for file in files if file.exists()]
    for font in [*found, UnicodeCIDFont(CHINESE)]:
        pdfmetrics.registerFont(font)
    return found


def font_for(character: str) -> str:
    having = (font.fontName for font in fonts() if ord(character) in font.face.charToGlyph)
    return next(having, CHINESE if character > "\u2e80" else "Helvetica")


def in_fonts(text: str) -> str:
    runs = groupby(text.replace("\n", " "), font_for)
    return "".join(f'<font name="{font}">{escape("".join(run))}</font>' for font, run in runs)

"""Reads Word and PowerPoint files, from the blocks that anydoc finds in them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import anydoc

from mrc_dist.documents.document import GUESSED, PARAGRAPH, Document, Piece, assembled
from mrc_dist.documents.office.mending import BLANK, SLIDE, numbered
from mrc_dist.documents.office.package import as_shown
from mrc_dist.documents.signs import numeral
from mrc_dist.documents.tables import Cell, gridded, pieces_of_table
from mrc_dist.documents.wrapping import GONE

_STYLES = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_NOTE = re.compile("\ufdd3(.*?)\ufdd3")  # stands where one is referred to
_LONGEST_TITLE = 80  # that is only bold


def read(content: bytes, codec: str) -> Document:
    mended, missed = as_shown(content)
    file = anydoc.to_document(mended)
    return assembled(_on_slides(_with_notes(file)))._replace(missed=missed)


def _with_notes(file: anydoc.Document) -> Iterator[Piece]:
    """Each follows the paragraph, list or table that refers to it."""
    notes = {note.id: note.blocks for note in file.notes}
    for block in file.blocks:
        pieces = list(_pieces([block]))
        yield from (piece._replace(text=_NOTE.sub("", piece.text)) for piece in pieces)
        named = (name for piece in pieces for name in _NOTE.findall(piece.text))
        yield from _notes(chain.from_iterable(notes.pop(name, ()) for name in named), "\n")
    yield from _notes(chain(*notes.values()), PARAGRAPH)


def _notes(blocks: Iterable[anydoc.Block], gap: str) -> Iterator[Piece]:
    return (Piece(gap, _NOTE.sub("", piece.text)) for piece in _pieces(blocks))


def _on_slides(pieces: Iterable[Piece]) -> Iterator[Piece]:
    slide = 0
    for piece in pieces:
        if piece.text.endswith(SLIDE):
            slide += 1
            piece = Piece(PARAGRAPH, "", level=1)
        yield piece._replace(page=slide)


def _pieces(blocks: Iterable[anydoc.Block]) -> Iterator[Piece]:
    for block in blocks:
        if block.table:
            yield from _table(block.table)
        elif block.list:
            yield from _items(block.list)
        elif block.blocks:
            yield from _pieces(block.blocks)
        elif text := (block.text or _text(block.content or [])).strip():
            is_title = _is_bold([block]) and len(text) < _LONGEST_TITLE and text[-1] not in ".。:："
            text, level = numbered(text), block.level or GUESSED * is_title
            yield Piece(PARAGRAPH, text, level, kind="code" if block.text else "prose")


def _items(items: anydoc.List) -> Iterator[Piece]:
    for n, item in enumerate(items.items):
        number = numeral(items.start + n, _STYLES.get(items.marker, "1"))
        marker = item.marker_label or ("-" if items.marker == "bullet" else f"{number}.")
        for m, piece in enumerate(_pieces(item.blocks)):
            text = piece.text if m else f"{numbered(marker)} {piece.text}"
            text = text.replace(f" {BLANK}", "")
            level = piece.level if piece.level != GUESSED or len(items.items) == 1 else 0
            gap = "\n" if (n or m) and not level else PARAGRAPH
            yield piece._replace(gap=gap, text=text, level=level)


def _table(table: anydoc.Table) -> Iterator[Piece]:
    rows = [[slot.cell for slot in row if slot.cell] for row in table.grid]
    blocks = [block for row in rows for cell in row for block in cell.blocks]
    is_headed = len(rows) > 1 and all(_is_bold(cell.blocks) for cell in rows[0])
    if max(map(len, rows), default=0) < 2 or (any(one.table for one in blocks) and not is_headed):
        return _pieces(blocks)  # it lays out the page

    def spanning(cell: anydoc.Cell) -> tuple[Cell, int, int]:
        text = " ".join(assembled(_pieces(cell.blocks)).text.split())
        return Cell(text, _is_bold(cell.blocks)), cell.row_span, cell.col_span

    return (piece for _, piece in pieces_of_table(gridded([[*map(spanning, row)] for row in rows])))


def _text(inlines: Sequence[anydoc.Inline]) -> str:
    """An equation is given in LaTeX."""
    parts = []
    for inline in inlines:
        if inline.kind == "checkbox":
            parts.append("☒" if inline.checked else "☐")
        elif inline.kind == "line_break":
            parts.append("\n")
        elif inline.kind == "note_ref":
            parts.append(f"\ufdd3{inline.note_id}\ufdd3")
        elif not (inline.style and inline.style.strike):
            text = inline.text or _text(inline.content or [])
            is_apart = inline.kind in ("math", "image")
            parts.append(f"{GONE}{text}{GONE}" if is_apart else text)
    text = re.sub(rf"(?<=\d)((?:{GONE}|\ufdd3[^\ufdd3]*\ufdd3)+)(?=[\d\\])", r"\1 ", "".join(parts))
    return text.replace(GONE, "")


def _is_bold(blocks: Sequence[anydoc.Block]) -> bool:
    inlines = [one for block in blocks for one in block.content or [] if (one.text or "").strip()]
    return bool(inlines) and all(one.style and one.style.bold for one in inlines)

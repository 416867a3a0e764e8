"""Consoles and tables in which no text is ever read as markup."""

import io
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from mrc_dist.cli.text import plain

WIDEST_TABLE = 100
_GAP = 3  # between two columns
_NAMES_SHARE = 0.6


def console(stream: IO[str]) -> Console:
    terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
    return Console(
        file=stream,
        force_terminal=terminal,
        width=None if terminal else 1000,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=not terminal,
    )


@contextmanager
def uncaptured_console(stream: IO[str]) -> Iterator[Console]:
    """A console that still reaches the user while the stream itself is captured in the log."""
    try:
        descriptor = stream.fileno()
    except io.UnsupportedOperation:  # the stream is in memory
        yield console(stream)
        return
    with open(os.dup(descriptor), "w", encoding="utf-8", errors="replace") as copy:
        yield console(copy)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> RenderableType:
    """The first `left` columns hold text, and name their row. The others are aligned right."""
    columns = zip(headers, *rows, strict=True)
    return _Fitted([_Column([plain(cell) for cell in column]) for column in columns], left)


class _Column:
    def __init__(self, texts: list[str]) -> None:
        self.header, *self.cells = texts
        self.natural = max(map(cell_len, texts))
        self.narrow = max(map(cell_len, [*self.header.split(), *self.cells]), default=0)


@dataclass
class _Fitted:
    """Too wide a table wraps its headers, then continues below. No figure is ever broken."""

    columns: list[_Column]
    left: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = min(options.max_width, WIDEST_TABLE)
        if _width(column.natural for column in self.columns) <= room:
            yield self._part([(column, column.natural) for column in self.columns])
            return
        names, figures = self.columns[: self.left], self.columns[self.left :]
        widths = _wrapped(names, _room_for_names(figures, room))
        beside = room - _width(widths) - _GAP
        for some in _side_by_side(figures, beside):
            if figures and some[0] is not figures[0]:
                yield ""
            sized = [(column, min(column.narrow, beside)) for column in some]
            yield self._part([*zip(names, widths, strict=True), *sized])

    def _part(self, columns: list[tuple[_Column, int]]) -> Table:
        part = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for number, (column, width) in enumerate(columns):
            justify: JustifyMethod = "left" if number < self.left else "right"
            part.add_column(Text(column.header), justify=justify, overflow="fold", width=width)
        for row in zip(*(column.cells for column, _ in columns), strict=True):
            part.add_row(*map(Text, row))
        return part


def _room_for_names(figures: list[_Column], room: int) -> int:
    """What all figures leave. If that is little, a share that still lets the widest figure fit."""
    widths = [column.narrow + _GAP for column in figures]
    return max(room - sum(widths), min(int(room * _NAMES_SHARE), room - max(widths, default=0)))


def _wrapped(columns: list[_Column], room: int) -> list[int]:
    """Their widths, once the widest have given way."""
    widths = [column.narrow for column in columns]
    while _width(widths) > room and max(widths, default=0) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _side_by_side(columns: list[_Column], room: int) -> list[list[_Column]]:
    """The columns in order, in as few groups of equal size as fit."""
    for count in range(1, len(columns) + 1):
        size = math.ceil(len(columns) / count)
        groups = [columns[first : first + size] for first in range(0, len(columns), size)]
        if size == 1 or all(_width(one.narrow for one in group) <= room for group in groups):
            return groups
    return [[]]


def _width(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP

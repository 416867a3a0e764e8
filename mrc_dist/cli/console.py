"""Consoles and tables in which no text is ever read as markup."""

import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from mrc_dist.cli.text import plain

WIDEST_TABLE = 100
LINE_SECONDS = 15  # between two lines of progress, where there is no terminal
_GAP = 3  # between two columns
_NAMES_SHARE = 0.6
_Column = list[str]  # the header, then the cells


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


@contextmanager
def status(first: str = "") -> Iterator[Callable[[str], None]]:
    """Gives a function that shows, on stderr, how far some work is."""
    errors, spinner, printed = console(sys.stderr), Spinner("dots", first), time.monotonic()

    def doing(line: str) -> None:
        nonlocal printed
        spinner.update(text=line)
        if not errors.is_terminal and time.monotonic() - printed > LINE_SECONDS:
            printed = time.monotonic()
            errors.print(line)

    with Live(spinner, console=errors, transient=True) if errors.is_terminal else nullcontext():
        yield doing


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> RenderableType:
    """The first `left` columns hold text, and name their row. The others are aligned right."""
    columns = [[*map(plain, column)] for column in zip(headers, *rows, strict=True)]
    return Constrain(_Fitted(columns[:left], columns[left:]), WIDEST_TABLE)


@dataclass
class _Fitted:
    """Too wide a table wraps its headers and names, then continues below. No figure is broken."""

    names: list[_Column]
    figures: list[_Column]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = options.max_width
        if _width(self.names + self.figures, _natural) <= room:
            yield self._part(self.figures, _natural)
            return
        # Names keep a share of the room, as far as that lets the widest figure fit.
        left_over = room - max(map(_narrow, self.figures), default=0) - _GAP
        kept = min(_width(self.names, _narrow), int(room * _NAMES_SHARE), left_over)
        for number, some in enumerate(_side_by_side(self.figures, room - kept - _GAP)):
            if number:
                yield ""
            yield self._part(some, _narrow)

    def _part(self, figures: list[_Column], width: Callable[[_Column], int]) -> Table:
        part = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for column in self.names:  # rich narrows the widest of these until the table fits
            part.add_column(Text(column[0]), overflow="fold", max_width=width(column))
        for column in figures:
            part.add_column(Text(column[0]), justify="right", overflow="fold", width=width(column))
        for row in zip(*(column[1:] for column in self.names + figures), strict=True):
            part.add_row(*map(Text, row))
        return part


def _natural(column: _Column) -> int:
    return max(map(cell_len, column))


def _narrow(column: _Column) -> int:
    return max(map(cell_len, [*column[0].split(), *column[1:]]), default=0)


def _width(columns: list[_Column], width: Callable[[_Column], int]) -> int:
    return sum(width(column) + _GAP for column in columns) - _GAP


def _side_by_side(columns: list[_Column], room: int) -> list[list[_Column]]:
    """The columns in order, in as few groups of equal size as fit."""
    for count in range(1, len(columns) + 1):
        size = math.ceil(len(columns) / count)
        groups = [columns[first : first + size] for first in range(0, len(columns), size)]
        if size == 1 or all(_width(group, _narrow) <= room for group in groups):
            return groups
    return [[]]

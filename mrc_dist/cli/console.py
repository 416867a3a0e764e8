"""Consoles and tables in which no text is ever read as markup."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrc_dist.cli.text import plain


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


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Table:
    """The first `left` columns are aligned left."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        result.add_column(
            Text(plain(header)), justify="left" if number < left else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*(Text(plain(cell)) for cell in row))
    return result

"""The finished parts of a long `mrc predict`, which wait beside its output until that is whole.

A part is named by a hash of all that went into it, so one that no longer applies is never found.
"""

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np

from mrc_dist.errors import Halted, UserError
from mrc_dist.store import storage
from mrc_dist.tasks.schema import Map

Item = TypeVar("Item")
T = TypeVar("T")


class _Part(TypedDict):
    results: list[Any]


class Parts:
    """`setup` is whatever changes a result besides its item. Without a `folder`, none is kept."""

    def __init__(self, map: Map, folder: str | None = None, setup: object = None) -> None:
        self.map, self._folder, self._setup = map, folder, setup

    def results(
        self,
        work: Callable[[Item], T],
        items: Iterable[Item],
        finish: Callable[[T], list[Any]],
    ) -> Iterator[tuple[Item, list[Any], bool]]:
        """Each item, its results, and whether they are new. `finish` runs here, and gives JSON."""
        waiting = deque[tuple[Item, str | None, _Part | None]]()

        def wanted() -> Iterator[Item | None]:
            """A finished item keeps its turn, or the map would read all of them ahead."""
            for item in items:
                url = self._url(item)
                part = storage.read_if_intact(url, _Part) if url else None
                waiting.append((item, url, part))
                yield None if part else item

        for result in self.map(partial(_unless_finished, work), wanted()):
            item, url, part = waiting.popleft()
            if result is not None:
                part = _Part(results=finish(result))
                if url:
                    storage.write_document(url, part)
            assert part
            yield item, part["results"], result is not None

    def _url(self, item: object) -> str | None:
        if not self._folder:
            return None
        content = json.dumps([self._setup, item], default=_digest)
        return f"{self._folder}/{storage.fingerprint(content)}.json"


def _unless_finished(work: Callable[[Item], T], item: Item | None) -> T | None:
    return None if item is None else work(item)


def _digest(array: np.ndarray) -> str:
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"


@contextmanager
def kept_beside(output: str) -> Iterator[tuple[str, str]]:
    """The parts' folder, and where to write the output: a kill leaves its draft in that folder."""
    parent, _, name = output.rpartition("/")
    folder = f"{parent}/.{name}.parts"  # hidden, so that a corpus which holds the output skips it
    draft = f"{folder}/{name}" if storage.is_local(output) else output
    storage.remove_partial_files(folder)
    try:
        yield folder, draft
    except (UserError, Halted):  # finished parts stay, for when the mistake is mended
        if not storage.names(folder):
            storage.remove(folder)
        raise
    if draft != output:
        os.replace(draft, output)
    storage.remove(folder)


def code_version() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return storage.fingerprint([hashlib.sha256(path.read_bytes()).hexdigest() for path in sources])

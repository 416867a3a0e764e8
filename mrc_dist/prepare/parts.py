"""Long work in parts, each stored when it is finished: `mrc predict`, and a teacher's pass.

A part is named by a hash of all that went into it, so one that no longer applies is never found.
"""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, TypeVar

import numpy as np

from mrc_dist.store import storage
from mrc_dist.store.json_files import JsonFile
from mrc_dist.tasks.schema import Map

Item = TypeVar("Item")
T = TypeVar("T")


class _Part(TypedDict):
    results: list[Any]


@dataclass(frozen=True)
class Parts:
    """`key` gives all that an item's results depend on. Without a `folder`, none is kept."""

    folder: str | None
    key: Callable[[Any], object]

    def stored(self, item: object) -> list[Any] | None:
        file = self._file(item)
        part = file.read_if_intact() if file else None
        return part["results"] if part else None

    def results(
        self,
        map: Map,
        work: Callable[[Item], T],
        items: Iterable[Item],
        finish: Callable[[T], list[Any]],
    ) -> Iterator[tuple[Item, list[Any], bool]]:
        """Each item, its results, and whether they are new. `finish` runs here, and gives JSON."""
        waiting = deque[tuple[Item, JsonFile[_Part] | None, _Part | None]]()

        def wanted() -> Iterator[Item | None]:
            """A finished item keeps its turn, or the map would read all of them ahead."""
            for item in items:
                file = self._file(item)
                waiting.append((item, file, part := file.read_if_intact() if file else None))
                yield None if part else item

        for result in map(partial(_unless_finished, work), wanted()):
            item, file, part = waiting.popleft()
            if result is not None:
                part = _Part(results=finish(result))
                if file:
                    file.write(part)
            assert part
            yield item, part["results"], result is not None

    def _file(self, item: object) -> JsonFile[_Part] | None:
        if not self.folder:
            return None
        content = json.dumps(self.key(item), default=_digest)
        return JsonFile(f"{self.folder}/{storage.fingerprint(content)}.json", _Part)


def _unless_finished(work: Callable[[Item], T], item: Item | None) -> T | None:
    return None if item is None else work(item)


def _digest(array: np.ndarray) -> str:
    return f"{array.dtype} {array.shape} {hashlib.sha256(array.tobytes()).hexdigest()}"

"""Streams chosen examples out of a dataset, block by block, with bounded prefetching."""

import hashlib
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from mrc_dist.errors import Damaged, damaged
from mrc_dist.shards import plan
from mrc_dist.shards.cache import BlockCache
from mrc_dist.shards.format import decode, from_npy
from mrc_dist.store import layout, storage, upgrades
from mrc_dist.store.folders import ShardsFolder

T = TypeVar("T", covariant=True)
_READERS = 8


class Dataset(Generic[T]):
    """A folder of shards, whose examples were written as `T`."""

    def __init__(self, folder: str, cache: BlockCache | None = None) -> None:
        self.folder = folder
        self._cache = None if storage.is_local(folder) else cache
        manifest = ShardsFolder(folder).manifest.read()
        if manifest is None:
            raise self._damaged(layout.MANIFEST)
        self.manifest = manifest
        index = self._read(layout.INDEX)
        if hashlib.sha256(index).hexdigest() != manifest["index_sha256"]:
            raise self._damaged(layout.INDEX)
        self._index = from_npy(index)
        self.lengths = self._index["length"]
        self.bounds = plan.block_bounds([shard["examples"] for shard in manifest["shards"]])

    def __len__(self) -> int:
        return len(self._index)

    def __iter__(self) -> Iterator[T]:
        for block in range(len(self.bounds) - 1):
            yield from self._decoded(self._block(block))

    def stream(self, batches: Iterable[np.ndarray]) -> Iterator[Sequence[T]]:
        """The examples of each batch of positions.

        A block is fetched when the first batch that needs it is less than a shuffle window ahead,
        and dropped after the last such batch, so no more than three windows are held.
        """
        batches = iter(batches)
        ahead: deque[tuple[np.ndarray, list[int]]] = deque()  # batches, with each example's block
        blocks: dict[int, Future[bytes]] = {}
        uses: Counter[int] = Counter()  # by block, how many of the examples ahead lie in it
        examples_ahead = 0
        readers = ThreadPoolExecutor(_READERS)
        try:
            while True:
                while examples_ahead < plan.WINDOW * plan.BLOCK and len(blocks) < 2 * plan.WINDOW:
                    batch = next(batches, None)
                    if batch is None:
                        break
                    needed = (np.searchsorted(self.bounds, batch, "right") - 1).tolist()
                    for block in needed:
                        if block not in blocks:
                            blocks[block] = readers.submit(self._block, block)
                    uses.update(needed)
                    ahead.append((batch, needed))
                    examples_ahead += max(len(batch), 1)
                if not ahead:
                    return
                batch, needed = ahead.popleft()
                examples_ahead -= max(len(batch), 1)
                yield [
                    self._example(position, block, blocks[block].result())
                    for position, block in zip(batch, needed, strict=True)
                ]
                uses.subtract(needed)
                for block in {block for block in needed if not uses[block]}:
                    del blocks[block], uses[block]
        finally:
            readers.shutdown(wait=False, cancel_futures=True)

    def _example(self, position: int, block: int, content: bytes) -> T:
        row = self._index[position]
        start = int(row["offset"]) - int(self._index[self.bounds[block]]["offset"])
        return next(self._decoded(content[start : start + int(row["size"])]))

    def _decoded(self, content: bytes) -> Iterator[T]:
        examples = decode(content)
        return map(upgrades.example, examples) if "old_examples" in self.manifest else examples

    def _block(self, block: int) -> bytes:
        rows = self._index[self.bounds[block] : self.bounds[block + 1]]
        shard = self.manifest["shards"][rows[0]["shard"]]
        start, end = int(rows[0]["offset"]), int(rows[-1]["offset"]) + int(rows[-1]["size"])

        def intact(content: bytes) -> bool:
            view = memoryview(content)
            return all(
                zlib.crc32(view[offset - start : offset - start + size]) == crc
                for _, offset, size, _, crc in rows.tolist()
            )

        def fetch() -> bytes:
            content = self._read(shard["name"], start, end)
            if not intact(content):
                raise self._damaged(shard["name"])
            return content

        if self._cache is None:
            return fetch()
        return self._cache.get(storage.fingerprint([shard["sha256"], start, end]), fetch, intact)

    def _read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        try:
            return storage.read(f"{self.folder}/{storage.name(name)}", start, end)
        except FileNotFoundError:
            raise self._damaged(name) from None

    def _damaged(self, name: str) -> Damaged:
        return damaged(f"{self.folder}/{name}")

"""Writes examples as shards, with their index and manifest."""

import hashlib
import io
import weakref
import zlib
from collections.abc import Mapping
from typing import Unpack, cast

import numpy as np

from mrc_dist.shards.format import INDEX_ROW, encode, to_npy
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import ShardsFolder

SHARD_BYTES = 32 << 20


class ShardWriter:
    """Writes a dataset, which counts as absent until `finish`. Equal examples give equal bytes."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.count = 0
        self._shards: list[schemas.Shard] = []
        self._index: list[np.ndarray] = []
        self._open_shard()

    def add(self, example: Mapping[str, object]) -> None:
        """`example["length"]`, if present, is its cost, by which batches are balanced."""
        offset = self._tar.tarstream.offset
        self._tar.write({"__key__": f"{self.count:09d}", **encode(example)})
        length = cast(int, example.get("length", 0))
        self._rows.append((offset, self._tar.tarstream.offset - offset, length))
        self.count += 1
        if self._tar.tarstream.offset >= SHARD_BYTES:
            self.close_shard()

    def close_shard(self) -> None:
        if not self._rows:
            return
        self._close_tar()
        content = self._buffer.getvalue()
        number = len(self._shards)
        rows = [
            (number, offset, size, length, zlib.crc32(content[offset : offset + size]))
            for offset, size, length in self._rows
        ]
        self._index.append(np.array(rows, INDEX_ROW))
        name = f"shard-{number:06d}.tar"
        storage.write(f"{self.folder}/{name}", content)
        checksum = hashlib.sha256(content).hexdigest()
        self._shards.append(
            {"name": name, "examples": len(rows), "bytes": len(content), "sha256": checksum}
        )
        self._open_shard()

    def finish(self, **summary: Unpack[schemas.SplitSummary]) -> None:
        self.close_shard()
        index = to_npy(np.concatenate([np.empty(0, INDEX_ROW), *self._index]))
        storage.write(f"{self.folder}/{layout.INDEX}", index)
        manifest: schemas.Manifest = {
            "examples": self.count,
            "shards": self._shards,
            "index_sha256": hashlib.sha256(index).hexdigest(),
            **summary,
        }
        ShardsFolder(self.folder).manifest.write(manifest)

    def _open_shard(self) -> None:
        from webdataset import TarWriter

        self._buffer = io.BytesIO()
        self._tar = TarWriter(self._buffer, encoder=False, mtime=0)
        # If the writer is abandoned, the tar must close before its buffer does.
        self._close_tar = weakref.finalize(self, self._tar.close)
        self._rows: list[tuple[int, int, int]] = []  # offset, size, length

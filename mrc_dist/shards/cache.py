"""A node's size-capped copy of the remote blocks that its workers have read."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mrc_dist.store import storage


class BlockCache:
    """Shared by a node's processes without locks. When it fails, reading is only slower."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        self._slack = limit // 10
        self._unchecked = self._slack  # bytes written since the folder was last measured

    def get(self, key: str, fetch: Callable[[], bytes], intact: Callable[[bytes], bool]) -> bytes:
        path = self._folder / key
        with suppress(OSError):
            content = path.read_bytes()
            if intact(content):
                os.utime(path)
                return content
        content = fetch()
        if len(content) <= self._slack:
            with suppress(OSError):
                self._make_room(len(content))
                storage.write(str(path), content)
        return content

    def _make_room(self, size: int) -> None:
        self._unchecked += size
        if self._unchecked <= self._slack:
            return
        self._unchecked = size
        files = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        total = 0
        for _, file_size, path in sorted(files, reverse=True):
            total += file_size
            if total > self._limit - self._slack:
                path.unlink(missing_ok=True)

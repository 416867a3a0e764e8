"""An SQLite database whose readers never wait for a writer, and which no kill can damage.

A change is made in a copy, which then takes the old file's place. Each process keeps its own
version open. A file is named by its checksum, since SQLite misses most flipped bits.
"""

import fcntl
import hashlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mrc_dist.store import storage

Action = Callable[[sqlite3.Connection], object]

_SUFFIX = ".sqlite"
_PAGES = 1000  # that are copied between two queries


class _Version:
    """An open file, which stays readable when it is replaced or deleted."""

    def __init__(self, path: Path, options: str = "immutable=1&mode=ro") -> None:
        self.file = path.open("rb")
        weakref.finalize(self, self.file.close)
        self.connection = sqlite3.connect(
            f"{path.absolute().as_uri()}?{options}",
            uri=True,
            check_same_thread=False,
            cached_statements=0,  # threads would share them
        )
        weakref.finalize(self, self.connection.close)

    def checksum(self) -> str:
        self._summed = self._stamp()
        return hashlib.file_digest(self.file, "sha256").hexdigest()

    @property
    def is_unchanged(self) -> bool:
        return self._stamp() == self._summed

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self.file.fileno())
        return status.st_size, status.st_mtime_ns


class Database:
    """`create` is called on an empty database, where the folder holds no intact one."""

    def __init__(self, folder: Path, create: Action) -> None:
        self._folder, self._create = folder, create
        self._version: _Version | None = None
        self._changing = threading.RLock()

    def rows(self, query: str, values: Any = ()) -> list[Any]:
        with self._explained():
            version = self._current()  # held, since it closes when it is dropped
            return version.connection.execute(query, values).fetchall()

    def change(self, action: Action) -> None:
        def copy_and_change(copy: sqlite3.Connection) -> None:
            version.connection.backup(copy, pages=_PAGES)
            action(copy)

        with self._changing, self._explained():
            version = self._current()
            self._version = self._written(copy_and_change)

    def peek(self, query: str) -> list[Any]:
        """Quickly, of every stored version and without verifying any. Nothing, if it fails."""
        with suppress(OSError, sqlite3.DatabaseError):
            versions = [_Version(path) for path in self._stored()]
            return [row for version in versions for row in version.connection.execute(query)]
        return []

    def remove_drafts(self) -> None:
        """Those of writers that were killed."""
        for path in self._folder.glob(f".*{storage.PARTIAL}"):
            with suppress(OSError), path.open("r+b") as file:
                if file.read(1):  # an empty one may be about to be locked
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()

    def _stored(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{_SUFFIX}"))

    def _current(self) -> _Version:
        if (version := self._version) and version.is_unchanged:
            return version
        with self._changing:
            if not (self._version and self._version.is_unchanged):
                self._version = self._intact() or self._written(self._create)
            return self._version

    def _intact(self) -> _Version | None:
        for path in self._stored():
            try:
                version = _Version(path)
            except (FileNotFoundError, sqlite3.OperationalError):
                if path.exists():
                    raise
                return self._intact()  # another process has just replaced it
            if version.checksum() == path.stem:
                return version
        return None

    def _written(self, fill: Action) -> _Version:
        self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = storage.Draft(str(self._folder))
        with draft.discarded_on_error(str(self._folder)):
            Path(draft.path).touch()
            version = _Version(Path(draft.path), "nolock=1")
            fcntl.flock(version.file, fcntl.LOCK_SH)  # while its writer lives
            version.connection.execute("PRAGMA journal_mode = OFF")
            version.connection.execute("PRAGMA secure_delete = ON")
            with version.connection:
                fill(version.connection)
        path = self._folder / f"{version.checksum()}{_SUFFIX}"
        with suppress(FileNotFoundError):  # the user has deleted the cache
            os.replace(draft.path, path)
            for old in set(self._stored()) - {path}:
                old.unlink(missing_ok=True)
        return version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            remedy = "Try again, make room there, or set XDG_CACHE_HOME to another folder."
            raise OSError(f"The index in {self._folder} fails ({error}). {remedy}") from error

"""A tantivy index on disk, with what tantivy leaves to its user.

Its writers take turns, its files are verified, and what was deleted can be erased. A searcher keeps
its files open, so it never waits, and a commit happens whole or not at all.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict

import tantivy
from tantivy import DocAddress, IndexWriter, Query, Schema, Searcher

from mrc_dist.store import checksums, storage
from mrc_dist.store.json_files import JsonFile
from mrc_dist.store.schemas import Checksums

_META = "meta.json"  # lists the segments; every other file is written once
_HEAP = 64_000_000


class _Written(TypedDict):
    files: Checksums  # without `_META` while a change is under way, or after it was killed


def matching(searcher: Searcher, query: Query) -> list[DocAddress]:
    count = searcher.search(query, 1).count  # type: ignore[attr-defined]
    return [address for _, address in searcher.search(query, count, False).hits] if count else []


class Engine:
    """Each document stores all its fields, and has a number of its own in `id`."""

    def __init__(self, folder: Path, schema: Schema) -> None:
        self._folder, self._schema = folder / "words", schema
        self._written = JsonFile(str(folder / "words.json"), _Written)
        self._verified: dict[str, str] = {}  # stamps, by name
        self._opened: tuple[dict[str, str], Searcher] | None = None

    def searcher(self) -> Searcher:
        """Of the last commit. An index that is missing or damaged is replaced by an empty one."""
        stamps = self._stamps()
        if not (self._opened and self._opened[0] == stamps):
            if not self._is_intact():
                with self.turn():  # it may only have been changed meanwhile
                    self._mend()
                    stamps = self._stamps()
            with self._explained():
                self._opened = stamps, self._open().searcher()
        return self._opened[1]

    @contextmanager
    def turn(self, wait: bool = True) -> Iterator[None]:
        """To write. Without `wait`, raises BlockingIOError if it is another writer's turn."""
        self._folder.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.parent.mkdir(exist_ok=True)
        with self._folder.with_name("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    @contextmanager
    def commit(self) -> Iterator[tuple[Searcher, IndexWriter]]:
        """Within a `turn`."""
        known = {name: digest for name, digest in self._mend().items() if name != _META}
        self._written.write({"files": known})
        with self._explained():
            index = self._open()
            writer = index.writer(_HEAP, 1)
            try:
                writer.garbage_collect_files()  # of a writer that was killed
                yield index.searcher(), writer
                writer.commit()
            finally:
                writer.wait_merging_threads()
        self._record(known)

    def erase(self) -> None:
        """Within a `turn`. tantivy only marks deletions, but drops a segment that has no other."""
        with self.commit() as (searcher, writer):
            segments = json.loads((self._folder / _META).read_bytes())["segments"]
            marked = {number for number, segment in enumerate(segments) if segment["deletes"]}
            for address in matching(searcher, Query.all_query()) if marked else ():
                if address.segment_ord in marked:
                    document = searcher.doc(address)
                    writer.delete_documents_by_term("id", document.get_first("id"))
                    writer.add_document(document)

    def _open(self) -> tantivy.Index:
        index = tantivy.Index.open(str(self._folder))
        index.config_reader("manual")
        return index

    def _stamps(self) -> dict[str, str]:
        stamps = {}
        with suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                if not name.startswith("."):
                    with suppress(FileNotFoundError):
                        stamps[name] = storage.stamp(f"{self._folder}/{name}")
        return stamps

    def _is_intact(self) -> bool:
        written, stamps = self._written.read_if_intact(), self._stamps()
        if not written or _META not in stamps:
            return False
        files = written["files"]
        due = {
            name: digest
            for name, digest in files.items()
            if (name in stamps or _META in files)
            and self._verified.get(name, "") != stamps.get(name)
        }
        if checksums.damaged(str(self._folder), due):
            return False
        self._verified |= {name: stamps.get(name, "") for name in due}
        return True

    def _mend(self) -> Checksums:
        if not self._is_intact():
            storage.remove(str(self._folder))
            self._folder.mkdir()
            with self._explained():
                tantivy.Index(self._schema, str(self._folder))
            self._record({})
        written = self._written.read()
        return written["files"] if written else {}

    def _record(self, known: Checksums) -> None:
        stamps = self._stamps()
        new = checksums.of(str(self._folder), stamps.keys() - known.keys())
        self._written.write({"files": {name: known.get(name) or new[name] for name in stamps}})
        self._verified = stamps

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # tantivy raises no other
            remedy = "Try again, make room there, or set XDG_CACHE_HOME to another folder."
            raise OSError(f"The index in {self._folder} fails ({error}). {remedy}") from error

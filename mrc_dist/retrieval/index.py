"""The one index of all the documents that a user has opened, kept in their cache folder.

It has a record for each file, and an entry for each passage. Copies of a passage share one entry,
so they neither crowd out other passages nor make their words seem common.
"""

import functools
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import tantivy
from tantivy import Query, Searcher

from mrc_dist.documents.document import Document
from mrc_dist.documents.passages import Passage, placed_passages
from mrc_dist.formats.characters import folded
from mrc_dist.retrieval import vectors
from mrc_dist.retrieval.engine import Engine, matching
from mrc_dist.retrieval.terms import indexed_by, terms_of
from mrc_dist.store import storage

_FORMAT = "8"
MOST_TITLES = 8  # those of a thousand copies would make their entry too long to be found
# For each passage of a file: its entry, its vectors' key, a hash of its titles, and its length.
ROW = np.dtype([("entry", "<i8"), ("vector", "<i8"), ("titles", "<u4"), ("length", "<i4")])

SCHEMA = (
    tantivy.SchemaBuilder()
    .add_integer_field("id", stored=True, indexed=True, fast=True)
    # Of a record.
    .add_boolean_field("is_file", stored=True, indexed=True)
    .add_bytes_field("facts", stored=True)
    .add_bytes_field("rows", stored=True)
    # Of an entry: its own terms, then its titles'. `within` has its files' ids, and their folders.
    .add_text_field("terms", stored=True, tokenizer_name="whitespace", index_option="freq")
    .add_text_field("within", stored=True, tokenizer_name="raw", index_option="basic")
    .add_bytes_field("copies", stored=True)
    .build()
)


def id_of(value: object) -> int:
    return int(storage.fingerprint(value), 16) >> 1


def folders_of(url: str) -> Iterator[str]:
    """Those above it, from the highest down."""
    return accumulate(f"{name}/" for name in url.split("/")[:-1])


class File(NamedTuple):
    """One version of a file, read in one way."""

    id: int
    url: str
    stamp: str
    fault: str | None = None  # why it cannot be read
    missed: Mapping[str, Sequence[int]] = {}  # as in its `Document`
    rows: bytes = b""  # of `ROW`


class Copy(NamedTuple):
    passage: Passage
    file: int
    titles: str  # as terms

    @classmethod
    def all_of(cls, entry: tantivy.Document) -> Iterator["Copy"]:
        """In the order of their files and places."""
        for passage, file, titles in map(json.loads, entry.get_all("copies")):
            yield cls(Passage._make(passage), file, titles)


class Entry(NamedTuple):
    id: int
    terms: str
    copy: Copy


class ReadFile(NamedTuple):
    file: File
    entries: list[Entry]


class Snapshot(NamedTuple):
    searcher: Searcher
    files: dict[int, File]  # by id


def ready_to_index(file: File, url: str, document: Document) -> ReadFile:
    """The slow part of indexing, which holds up no other change."""
    entries, rows = [], []
    for passage, above in placed_passages(url, document):
        words = terms_of(passage.rejoined)
        key = id_of([folded(passage.text), words.closed])  # "1 23" is no copy of "12 3"
        terms, titles = indexed_by(words), _title_terms(above)
        passage = passage._replace(entry=key)
        entries.append(Entry(key, " ".join(terms), Copy(passage, file.id, " ".join(titles))))
        hashed = zlib.crc32(entries[-1].copy.titles.encode())
        rows.append((key, id_of([key, passage.titled]), hashed, len(terms) + len(titles)))
    return ReadFile(
        file._replace(missed=document.missed, rows=np.array(rows, ROW).tobytes()), entries
    )


@functools.lru_cache(maxsize=1)  # a section's passages follow one another
def _title_terms(titles: str) -> list[str]:
    return list(dict.fromkeys(indexed_by(terms_of(titles))))


def title_terms(copies: Iterable[Copy]) -> str:
    return " ".join(dict.fromkeys(" ".join(copy.titles for copy in copies).split()))


def with_id(searcher: Searcher, id: int) -> tantivy.Document | None:
    hits = searcher.search(Query.term_query(SCHEMA, "id", id), 1, False).hits
    return searcher.doc(hits[0][1]) if hits else None


class Index:
    def __init__(self) -> None:
        self.folder = storage.cache_folder("index") / _FORMAT
        self._engine = Engine(self.folder, SCHEMA)
        self._unerased = self.folder / "unerased"  # exists while there may be text to erase
        self._last: Snapshot | None = None

    def snapshot(self) -> Snapshot:
        return self._snapshot_of(self._engine.searcher())

    def _snapshot_of(self, searcher: Searcher) -> Snapshot:
        if not (self._last and self._last.searcher is searcher):
            known = self._last.files if self._last else {}
            records = matching(searcher, Query.term_query(SCHEMA, "is_file", True))
            ids = zip(searcher.fast_field_values("id", records), records, strict=True)
            files = (known.get(id) or _file(searcher.doc(at)) for id, at in ids)  # type: ignore[arg-type]
            self._last = Snapshot(searcher, {file.id: file for file in files})
        return self._last

    def change(self, added: Sequence[ReadFile], removed: Collection[int]) -> None:
        """In one step. If it only removes, it raises BlockingIOError rather than wait its turn."""
        with self._engine.turn(wait=bool(added)):
            stays_clean = not (removed or self._unerased.exists())
            self._unerased.touch()  # a killed writer leaves text behind too
            with self._engine.commit() as (searcher, writer):
                self._change(searcher, writer, added, removed)
            if stays_clean:
                self._unerased.unlink(missing_ok=True)

    def _change(
        self,
        searcher: Searcher,
        writer: tantivy.IndexWriter,
        added: Sequence[ReadFile],
        removed: Collection[int],
    ) -> None:
        """Another process may have made a part of the same change."""
        files = self._snapshot_of(searcher).files
        touched = defaultdict[int, list[Entry]](list)  # the entries, with what each gains
        for id in files.keys() & removed:
            writer.delete_documents_by_term("id", id)
            touched |= {key: [] for key in np.frombuffer(files[id].rows, ROW)["entry"].tolist()}
        for file, entries in (one for one in added if one.file.id not in files):
            writer.add_document(_record(file))
            for entry in entries:
                touched[entry.id].append(entry)
        for id, gained in touched.items():
            copies = [entry.copy for entry in gained]
            if old := searcher.doc_freq("id", id) and with_id(searcher, id):
                writer.delete_documents_by_term("id", id)
                copies += (copy for copy in Copy.all_of(old) if copy.file not in removed)
            if copies:
                terms = old.get_all("terms")[0] if old else gained[0].terms
                writer.add_document(_entry(id, terms, copies))

    def erase_later_unless_it_has(self, files: Set[int]) -> None:
        """For one who has just stored their vectors."""
        if not files <= self.snapshot().files.keys():
            self._unerased.touch()

    def erase(self) -> None:
        """Leave no trace of the files that were removed, unless another writer is about to."""
        for path in set(self.folder.parent.glob("*")) - {self.folder}:  # of other formats
            with suppress(OSError):
                storage.remove(str(path))
        if self._unerased.exists():
            with suppress(BlockingIOError), self._engine.turn(wait=False):
                self._engine.erase()
                rows = b"".join(file.rows for file in self.snapshot().files.values())
                vectors.keep_only(self.folder, np.frombuffer(rows, ROW)["vector"])
                self._unerased.unlink(missing_ok=True)


def _record(file: File) -> tantivy.Document:
    facts = json.dumps(file[:-1]).encode()
    # A record counts in tantivy's mean length, so it is as long as its entries.
    lengths = np.frombuffer(file.rows, ROW)["length"]
    terms = "_ " * int(lengths.sum() // max(len(lengths), 1))
    return tantivy.Document(id=file.id, is_file=True, facts=facts, rows=file.rows, terms=terms)


def _file(record: tantivy.Document) -> File:
    return File._make([*json.loads(record["facts"][0]), record["rows"][0]])


def _entry(id: int, terms: str, copies: list[Copy]) -> tantivy.Document:
    copies.sort(key=lambda copy: (copy.passage.file, copy.passage.start))
    files = {copy.file: copy.passage.file for copy in copies}
    return tantivy.Document(
        id=id,
        terms=[terms, title_terms(copies[:MOST_TITLES])],
        within=[*map(str, files), *{*chain.from_iterable(map(folders_of, files.values()))}],
        copies=[
            json.dumps(one, ensure_ascii=False).encode(errors="surrogatepass") for one in copies
        ],
    )

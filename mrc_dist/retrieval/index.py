"""Passages in SQLite's full-text search, kept in the user's cache folder.

Copies of a passage share one entry, so they neither crowd out other passages nor make their words
seem common.
"""

import functools
import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from mrc_dist.documents.document import Document
from mrc_dist.documents.passages import Passage, placed_passages
from mrc_dist.formats.characters import folded
from mrc_dist.retrieval.database import Database
from mrc_dist.retrieval.terms import sought_by, terms_of
from mrc_dist.store import storage

_FORMAT = "7-"  # begins an index's name
_SCHEMA = """
CREATE TABLE files (url TEXT PRIMARY KEY, stamp TEXT, fault TEXT, missed TEXT);
CREATE TABLE entries (id INTEGER PRIMARY KEY, fingerprint TEXT UNIQUE);
CREATE VIRTUAL TABLE terms USING fts5 (words, titles, tokenize = porter);  -- a row for each entry
CREATE TABLE passages (
    url TEXT, start INTEGER, text TEXT, place TEXT, titles TEXT, entry INTEGER, UNIQUE (url, start)
);
CREATE INDEX copies ON passages (entry, url, start);
"""
_SEARCH = """
SELECT url, start, text, -best.rank, place FROM (
    SELECT rowid, rank FROM terms WHERE terms MATCH :terms AND +rowid NOT IN
        (SELECT entry FROM passages WHERE url IN (SELECT value FROM json_each(:without)))
    ORDER BY rank LIMIT :count + 200
) best
JOIN passages ON passages.rowid =
    (SELECT rowid FROM passages WHERE entry = best.rowid ORDER BY url, start LIMIT 1)
ORDER BY best.rank, url, start LIMIT :count
"""
_OF_COPIES = """
FROM passages WHERE entry =
    (SELECT entry FROM passages WHERE url = :file AND start = :start AND text = :rejoined)
"""
_COPIES = f"""
SELECT url, start, text, :score, place {_OF_COPIES}
ORDER BY url, start LIMIT :most
"""
_OF_FILE = "SELECT url, start, text, 0, place FROM passages WHERE url = :url ORDER BY start"
# Spread over all that there are, without reading the others.
_SAMPLE = """
SELECT (SELECT text FROM passages WHERE rowid >= (SELECT max(rowid) FROM passages) * value LIMIT 1)
FROM json_each(?) WHERE EXISTS (SELECT * FROM passages)
"""
# The titles of a thousand copies would make their entry too long to be found.
_TITLES = "SELECT titles FROM passages WHERE entry = ? ORDER BY url, start LIMIT 8"


class Facts(NamedTuple):
    """Of a file."""

    stamp: str
    fault: str | None = None  # why it cannot be read
    missed: str = ""  # its `Document.missed`, as JSON


class _Row(NamedTuple):
    passage: Passage
    fingerprint: str  # the same for its copies
    words: str
    titles: str


class IndexedFile(NamedTuple):
    facts: Facts
    rows: list[_Row]


def ready_to_index(stamp: str, url: str, document: Document) -> IndexedFile:
    """The slow part of indexing, which holds up no other change."""
    rows = []
    for passage, above in placed_passages(url, document):
        terms, further = terms_of(passage.rejoined)
        key = storage.fingerprint([folded(passage.text), terms])  # "1 23" is no copy of "12 3"
        rows.append(_Row(passage, key, " ".join(terms + further), _title_terms(above)))
    missed = json.dumps(document.missed) if document.missed else ""
    return IndexedFile(Facts(stamp, None, missed), rows)


@functools.lru_cache(maxsize=1)  # a section's passages follow one another
def _title_terms(titles: str) -> str:
    terms, further = terms_of(titles)
    return " ".join(dict.fromkeys(terms + further))


class Index:
    def __init__(self, key: str) -> None:
        self._folder = storage.cache_folder("index") / f"{_FORMAT}{key}"
        self._database = Database(self._folder, lambda empty: empty.executescript(_SCHEMA))

    def files(self) -> dict[str, Facts]:
        return {url: Facts(*facts) for url, *facts in self._database.rows("SELECT * FROM files")}

    def is_empty(self) -> bool:
        return not self._database.rows("SELECT 1 FROM files LIMIT 1")

    def search(self, question: str, count: int, without: Iterable[str]) -> list[Passage]:
        if not (sought := sought_by(question)):
            return []
        query = " OR ".join(f'"{term}"' for term in sought)
        return self._passages(_SEARCH, terms=query, count=count, without=json.dumps([*without]))

    def copies(self, passage: Passage, most: int) -> tuple[list[Passage], int]:
        """The first `most` places that have this passage, and how many do in all."""
        first = self._passages(_COPIES, most=most, **passage._asdict())
        if len(first) < most:
            return first or [passage], len(first) or 1  # none, once it has left the index
        ((count,),) = self._database.rows(f"SELECT count(*) {_OF_COPIES}", passage._asdict())
        return first, count

    def passages_of(self, url: str) -> list[Passage]:
        return self._passages(_OF_FILE, url=url)

    def sample(self, count: int) -> list[str]:
        shares = json.dumps([number / count for number in range(1, count + 1)])
        return [text for (text,) in self._database.rows(_SAMPLE, [shares])]

    def _passages(self, query: str, **values: object) -> list[Passage]:
        rows = self._database.rows(query, values)
        return [Passage._make([*row, *json.loads(place)]) for *row, place in rows]

    def replace(self, files: Mapping[str, IndexedFile | None]) -> None:
        """In one step. None removes a file."""
        self._database.change(functools.partial(_replace, files))

    def purge_others(self, is_stale: Callable[[str, str], bool]) -> None:
        """Take from every other index the files of which that is true, by their URL and stamp."""
        self._database.remove_drafts()
        for path in set(self._folder.parent.glob("*")) - {self._folder}:
            with suppress(OSError):  # that index is not needed here, and is tried again next time
                if not path.name.startswith(_FORMAT):
                    storage.remove(str(path))
                    continue
                other = Index(path.name.removeprefix(_FORMAT))
                other._database.remove_drafts()
                rows = other._database.peek("SELECT url, stamp FROM files")
                if stale := [url for url, stamp in rows if is_stale(url, stamp)]:
                    other.replace(dict.fromkeys(stale))
                    if other.is_empty():
                        storage.remove(str(path))


def _replace(files: Mapping[str, IndexedFile | None], index: sqlite3.Connection) -> None:
    touched: set[int] = set()  # the entries that gain or lose a passage
    if stale := [row for row in index.execute("SELECT url FROM files") if row[0] in files]:
        for gone in stale:
            touched.update(*index.execute("SELECT entry FROM passages WHERE url = ?", gone))
        index.executemany("DELETE FROM passages WHERE url = ?", stale)
        index.executemany("DELETE FROM files WHERE url = ?", stale)
        unused = "SELECT id FROM entries WHERE id NOT IN (SELECT entry FROM passages)"
        index.execute(f"DELETE FROM terms WHERE rowid IN ({unused})")
        index.execute(f"DELETE FROM entries WHERE id IN ({unused})")
    for url, file in files.items():
        if file:
            index.execute("INSERT INTO files VALUES (?, ?, ?, ?)", [url, *file.facts])
            touched.update(_add(index, row) for row in file.rows)
    for entry in sorted(touched):
        titles = {term for row in index.execute(_TITLES, [entry]) for term in row[0].split()}
        row = [" ".join(sorted(titles)), entry]
        index.execute("UPDATE terms SET titles = ? WHERE rowid = ?", row)
    if stale:  # or their terms would only be marked as deleted
        index.execute("INSERT INTO terms (terms) VALUES ('optimize')")


def _add(index: sqlite3.Connection, row: _Row) -> int:
    """Returns the id of the passage's entry, which is made unless a copy has one."""
    passage, key = row.passage, [row.fingerprint]
    if known := index.execute("SELECT id FROM entries WHERE fingerprint = ?", key).fetchone():
        entry = known[0]
    else:
        entry = index.execute("INSERT INTO entries VALUES (NULL, ?)", key).lastrowid
        index.execute("INSERT INTO terms (rowid, words) VALUES (?, ?)", [entry, row.words])
    place = json.dumps(passage[4:], ensure_ascii=False)  # its fields after the score
    values = [passage.file, passage.start, passage.rejoined, place, row.titles, entry]
    index.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)", values)
    return int(entry)

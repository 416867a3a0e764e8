"""The user's documents, and the index that is kept up to date with them.

`look` is quick: it finds what has changed, and takes out what is gone. `read` is slow, and reads
the files that wait. Any threads may do either, and no search waits for them.
"""

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from importlib.util import find_spec

from mrc_dist.documents.document import Unreadable
from mrc_dist.documents.listing import Listing, is_there
from mrc_dist.documents.passages import Passage, page_word
from mrc_dist.documents.reading import DocumentReader
from mrc_dist.errors import UserError
from mrc_dist.formats.records import codec_for
from mrc_dist.retrieval.index import Facts, Index, IndexedFile, ready_to_index
from mrc_dist.store import storage
from mrc_dist.threads import usable_threads

ASKED = "it holds the questions"  # and so the answers that are sought
_WAITS = "it is still being read"
_STEP_CHARACTERS = 2_000_000  # each step copies the index

Doing = Callable[[str], None]  # is told how far the reading is


def readable_files(path: str) -> list[str]:
    """What a corpus of this folder or file would try to read. Nothing, if it is missing."""
    return sorted(Listing([path]).stamps)


class Corpus:
    """`left_out` gives the cause for each file in the paths that is no document."""

    def __init__(
        self, paths: Sequence[str], encoding: str, left_out: Mapping[str, str] = {}
    ) -> None:
        self._left_out = left_out
        self._paths = sorted({storage.resolve(path) for path in paths})
        self._codec = codec_for(encoding)
        self._way = [self._codec, bool(find_spec("rapidocr"))]  # in which files are read
        self.index = Index(storage.fingerprint([self._paths, *self._way]))
        self._listing = Listing([])  # of the files that the index should hold
        self.waiting: list[str] = []  # to be read, from the end
        self._reading: set[str] = set()
        self._step: dict[str, IndexedFile | None] = {}  # read or removed, but not yet in the index
        self._characters = 0  # of that step
        self._faults: dict[str, str] = {}  # that may pass, so each look has the file tried again
        self._lock, self._updating = threading.Lock(), threading.Lock()
        self.files = 0  # how many are indexed
        self.unread: dict[str, str] = {}  # why each other file is not, and what was missed in any

    @property
    def version(self) -> str:
        """It differs after an `update` that found any change."""
        return storage.fingerprint([*self._way, self._listing.stamps])

    def update(self, doing: Doing | None = None) -> None:
        with self._updating:
            self.look()
            if count := len(self.waiting):
                self._read_on_all_cores(count, doing)
            self.require_documents()

    def _read_on_all_cores(self, count: int, doing: Doing | None) -> None:
        readers = [DocumentReader(self._codec) for _ in range(min(usable_threads(), count))]
        with ThreadPoolExecutor(len(readers)) as threads:
            reading = [threads.submit(self.read, reader) for reader in readers]
            try:
                while wait(reading, timeout=0.5).not_done:
                    if doing:
                        done = count - len(self.waiting) - len(self._reading)
                        doing(f"reading documents: {done:,} of {count:,} files")
            finally:
                self.waiting = []
                for reader in readers:
                    reader.interrupt()
        for one in reading:
            one.result()

    def require_documents(self) -> None:
        if not self.files:
            cause = next((f" {url}: {why}." for url, why in self.unread.items()), "")
            paths = ", ".join(self._paths)
            raise UserError(f"There is no document that can be read in {paths}.{cause}")

    def search(self, question: str, count: int, without: Iterable[str] = ()) -> list[Passage]:
        """The best first, and one of each set of copies. Each shares a term with the question.

        `without` names files, as `Passage.file` does, whose passages and their copies are left out.
        """
        found = self.index.search(question, count, without)
        if not found and self.files and self.index.is_empty():  # it was damaged
            self.update()
            return self.index.search(question, count, without)
        return found

    def look(self) -> None:
        listing = Listing(self._paths, self._left_out)
        with self._lock:
            before, self._listing = self._listing.stamps, listing
            files = self.index.files()
            indexed = {url: facts.stamp for url, facts in files.items()}
            changed = {url for url, stamp in listing.stamps.items() if indexed.get(url) != stamp}
            # A changed file's old text may answer until the next look, and no longer.
            outdated = {url for url in changed & indexed.keys() if indexed[url] != before.get(url)}
            gone = indexed.keys() - listing.stamps.keys() | (outdated if before else set())
            self.waiting = sorted(changed - self._reading - self._step.keys(), reverse=True)
            self._step = dict.fromkeys(gone) | self._step
            self._take_step(files)
        if not before or listing.stamps != before:
            self.index.purge_others(self._is_stale)
        if listing.missing:
            raise UserError(f"There is no {listing.missing[0]}.")

    def read(self, reader: DocumentReader | None = None) -> None:
        with closing(reader or DocumentReader(self._codec)) as reader:
            while taken := self._next():
                url, stamp = taken
                try:
                    file, fault = _read(url, stamp, reader), None
                except OSError as error:
                    file, fault = None, str(error.strerror or error)
                except BaseException:
                    self._reading.remove(url)
                    raise
                self._add(url, file, fault)

    def _next(self) -> tuple[str, str] | None:
        """A file to read, with its stamp. After the last, all that was read is indexed."""
        with self._lock:
            if not self.waiting:
                if self._step:
                    self._take_step(self.index.files())
                return None
            self._reading.add(url := self.waiting.pop())
            return url, self._listing.stamps[url]

    def _add(self, url: str, file: IndexedFile | None, fault: str | None) -> None:
        with self._lock:
            self._reading.remove(url)
            self._step[url] = file
            self._faults.pop(url, None)
            if file:
                self._characters += sum(len(row.passage.rejoined) for row in file.rows)
            elif fault:
                self._faults[url] = fault
            if self._characters >= _STEP_CHARACTERS:
                self._take_step(self.index.files())

    def _take_step(self, indexed: dict[str, Facts]) -> None:
        step, self._step, self._characters = self._step, {}, 0
        stamps = self._listing.stamps
        for url, file in step.items():
            if file and file.facts.stamp != stamps.get(url):  # since it was read
                step[url] = None
        if step := {url: file for url, file in step.items() if file or url in indexed}:
            self.index.replace(step)
            indexed = self.index.files()
        unread = {url: self._faults.get(url, _WAITS) for url in stamps if url not in indexed}
        for url, (_, fault, missed) in sorted(indexed.items()):
            if fault:
                unread[url] = fault
            for cause, pages in json.loads(missed).items() if missed else ():
                place = f"{url}, {_part(url, pages)}"
                unread[place] = f"{unread[place]}; {cause}" if place in unread else cause
        self.files = sum(not facts.fault for facts in indexed.values())
        self.unread = {_printable(url): why for url, why in (unread | self._listing.unread).items()}

    def _is_stale(self, url: str, stamp: str) -> bool:
        """For a file of any corpus. No store is contacted that was not named."""
        if url in self._listing.stamps:
            return stamp != self._listing.stamps[url]
        if not storage.is_local(url):
            return any(f"{url}/".startswith(f"{path}/") for path in self._paths)
        return not is_there(url) or stamp != storage.stamp(url)


def _read(url: str, stamp: str, reader: DocumentReader) -> IndexedFile:
    if url != _printable(url):
        raise OSError("its name is not UTF-8")
    try:
        return reader.read(url, stamp, partial(ready_to_index, stamp))
    except Unreadable as cause:
        return IndexedFile(Facts(stamp, str(cause)), [])


def _part(url: str, pages: list[int]) -> str:
    numbers = ", ".join(map(str, pages[:10])) + f" and {len(pages) - 10} more" * (len(pages) > 10)
    return f"{page_word(url)}{'s' * (len(pages) > 1)} {numbers}" if pages else "in part"


def _printable(url: str) -> str:
    return url.encode(errors="replace").decode()

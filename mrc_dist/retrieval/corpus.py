"""The user's documents, and the index that is kept up to date with them.

`look` is quick: it finds what has changed, and takes out what is gone. `read` is slow, and reads
the files that wait. Any threads may do either, and no search waits for them.
"""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from itertools import chain, takewhile
from typing import Self

from mrc_dist.documents.listing import Listing, is_there
from mrc_dist.documents.passages import Passage, page_word
from mrc_dist.documents.reading import DocumentReader
from mrc_dist.errors import UserError
from mrc_dist.formats.records import codec_for
from mrc_dist.retrieval.index import File, Index, ReadFile, id_of
from mrc_dist.retrieval.reading import Cluster, Outcome, printable, read_across, read_here
from mrc_dist.retrieval.view import View
from mrc_dist.store import storage
from mrc_dist.threads import usable_threads

ASKED = "it holds the questions"  # and so the answers that are sought
_WAITS = "it is still being read"
_STEP_CHARACTERS = 2_000_000  # that are committed together, and so the most that a kill loses

Doing = Callable[[str], None]  # is told how far the reading is


def silently(text: str) -> None:
    pass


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
        self.codec = codec_for(encoding)
        self._way = [self.codec, bool(find_spec("rapidocr"))]  # in which files are read
        self.index = Index()
        self._listing = Listing([])
        self._listed: dict[str, File] = {}  # what the index should hold, by URL
        self._before: dict[str, File] = {}  # likewise, at the look before
        self.waiting: list[str] = []  # to be read, from the end
        self._reading: set[str] = set()
        self._step: dict[str, ReadFile] = {}  # read, but not yet in the index
        self._characters = 0  # of that step
        self._faults: dict[str, str] = {}  # that may pass, so each look has the file tried again
        self._purges = False  # whether to look for other corpora's files that are gone
        self._lock, self._updating = threading.Lock(), threading.Lock()
        self.view: View  # from the first look on
        self.files = 0  # how many are indexed
        self.unread: dict[str, str] = {}  # why each other file is not, and what was missed in any

    @property
    def version(self) -> str:
        """It differs after an `update` that found any change."""
        return storage.fingerprint([*self._way, self._listing.stamps])

    def update(self, doing: Doing = silently, cluster: Cluster | None = None) -> None:
        with self._updating:
            self.look()
            count = len(self.waiting)

            def tell() -> None:
                done = count - len(self.waiting) - len(self._reading)
                doing(f"reading documents: {done:,} of {count:,} files")

            if cluster and count > usable_threads():
                self._read_across(cluster, tell)
            elif count:
                self._read_on_all_cores(tell)
            self.require_documents()

    def _read_across(self, cluster: Cluster, tell: Callable[[], None]) -> None:
        try:
            for file, outcome in read_across(cluster, self.codec, iter(self._next, None)):
                self._add(file.url, outcome)
                tell()
        finally:
            self._reading.clear()
        self._next()

    def _read_on_all_cores(self, tell: Callable[[], None]) -> None:
        count = min(usable_threads(), len(self.waiting))
        readers = [DocumentReader(self.codec) for _ in range(count)]
        with ThreadPoolExecutor(count) as threads:
            reading = [threads.submit(self.read, reader) for reader in readers]
            try:
                while wait(reading, timeout=0.5).not_done:
                    tell()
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

    def search(self, question: str, count: int, without: Collection[str] = ()) -> list[Passage]:
        """By words: the best first, and one of each set of copies.

        `without` names files, as `Passage.file` does, whose passages and their copies are left out.
        """
        view = self.view
        return [*view.search(view.weights(question), count, without).values()]

    def name_of(self, url: str) -> str:
        """Its path below what all the named paths have in common."""
        return url.removeprefix(self._root)

    @cached_property
    def _root(self) -> str:
        folders = (
            path if storage.is_folder(path) else path.rpartition("/")[0] for path in self._paths
        )
        levels = zip(*(folder.rstrip("/").split("/") for folder in folders), strict=False)
        return "".join(
            f"{names[0]}/" for names in takewhile(lambda names: len({*names}) == 1, levels)
        )

    def within(self, folders: Sequence[str]) -> Self:
        """Only those of its folders or files, as they are now. A name may be `name_of`'s."""
        view, part = self.view, copy(self)
        named = {
            one: tuple(f"{storage.resolve(url).rstrip('/')}/" for url in (one, self._root + one))
            for one in folders
        }
        for folder, starts in named.items():
            if ".." in folder.split("/") or not any(
                f"{url}/".startswith(starts) for url in (*view.files, *self.unread)
            ):
                raise UserError(f"There is no document in {folder!r}.")
        starts = tuple(chain(*named.values()))
        files = [file for url, file in view.files.items() if f"{url}/".startswith(starts)]
        part.view, part.files = View(view.snapshot, files), sum(not file.fault for file in files)
        part.unread = {url: why for url, why in self.unread.items() if f"{url}/".startswith(starts)}
        return part

    def look(self) -> None:
        listing = Listing(self._paths, self._left_out)
        with self._lock:
            has_changed = listing.stamps != self._listing.stamps or not self._listed
            self._listing, self._before = listing, self._listed
            if has_changed:
                self._listed = {
                    url: File(id_of([url, stamp, *self._way]), url, stamp)
                    for url, stamp in listing.stamps.items()
                }
            indexed = self.index.snapshot().files
            changed = {url for url, file in self._listed.items() if file.id not in indexed}
            self.waiting = sorted(changed - self._reading - self._step.keys(), reverse=True)
            self._purges |= has_changed
            self._take_step()
        if listing.missing:
            raise UserError(f"There is no {listing.missing[0]}.")

    def read(self, reader: DocumentReader | None = None) -> None:
        with closing(reader or DocumentReader(self.codec)) as reader:
            while file := self._next():
                try:
                    outcome = read_here(file, reader)
                except BaseException:
                    self._reading.remove(file.url)
                    raise
                self._add(file.url, outcome)

    def _next(self) -> File | None:
        """A file to read. After the last, all that was read is indexed."""
        with self._lock:
            if not self.waiting:
                self._take_step()
                return None
            self._reading.add(url := self.waiting.pop())
            return self._listed[url]

    def _add(self, url: str, outcome: Outcome) -> None:
        with self._lock:
            self._reading.remove(url)
            if isinstance(outcome, str):
                self._faults[url] = outcome
                self._before = {other: old for other, old in self._before.items() if other != url}
                return
            self._faults.pop(url, None)
            self._step[url] = outcome
            self._characters += sum(len(one.copy.passage.rejoined) for one in outcome.entries)
            if self._characters >= _STEP_CHARACTERS:
                self._take_step()

    def _take_step(self) -> None:
        step, self._step, self._characters = self._step, {}, 0
        listed, indexed = self._listed, self.index.snapshot().files
        added = [one for one in step.values() if listed.get(one.file.url, ())[:3] == one.file[:3]]
        ready = indexed.keys() | {one.file.id for one in added}
        # A changed file's old text may answer until the next look, and no longer.
        ids = {
            (one if one.id in ready else self._before.get(url, one)).id
            for url, one in listed.items()
        }
        others = (file for file in indexed.values() if file.id not in ids)
        removed = {
            file.id
            for file in others
            if (self._purges or file.url in listed) and self._is_stale(file)
        }
        with suppress(BlockingIOError):  # a later step removes them, and no view has them till then
            if added or removed:
                self.index.change(added, removed)
            self._purges = False
        if not (self.waiting or self._reading):  # till then, old vectors may be of use again
            self.index.erase()
        snapshot = self.index.snapshot()
        ids &= snapshot.files.keys()
        if not (self.files and self.view.snapshot is snapshot and self.view.ids == ids):
            self.view = View(snapshot, (snapshot.files[id] for id in ids))
        self._count_files()

    def _count_files(self) -> None:
        files = self.view.files
        unread = {url: self._faults.get(url, _WAITS) for url in self._listed if url not in files}
        for url, file in files.items():
            if file.fault:
                unread[url] = file.fault
            for cause, pages in file.missed.items():
                place = f"{url}, {_part(url, pages)}"
                unread[place] = f"{unread[place]}; {cause}" if place in unread else cause
        self.files = sum(not file.fault for file in files.values())
        self.unread = {printable(url): why for url, why in (unread | self._listing.unread).items()}

    def _is_stale(self, file: File) -> bool:
        """For a file of any corpus. No store is contacted that was not named."""
        if file.stamp == self._listing.stamps.get(file.url):
            return False
        if not storage.is_local(file.url):
            return any(f"{file.url}/".startswith(f"{path}/") for path in self._paths)
        with suppress(OSError):  # it is looked at again next time
            return not is_there(file.url) or file.stamp != storage.stamp(file.url)
        return False


def _part(url: str, pages: Sequence[int]) -> str:
    numbers = ", ".join(map(str, pages[:10])) + f" and {len(pages) - 10} more" * (len(pages) > 10)
    return f"{page_word(url)}{'s' * (len(pages) > 1)} {numbers}" if pages else "in part"

"""Keeps the index up to date in the background, so that no request looks at a file."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mrc_dist.errors import UserError
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.meaning import FusedSearch

_PAUSE, _LONGEST_PAUSE = 2.0, 30.0  # seconds between two looks
_IDLE = 20  # times as long as a look takes, so that many files slow the answers by only 5%
_READERS = 3  # each look starts another while files wait, so that a long PDF holds up no other

_log = logging.getLogger(__name__)


class WatchedCorpus:
    def __init__(self, corpus: Corpus, fused: FusedSearch | None) -> None:
        self.corpus, self._fused = corpus, fused
        self._embedding: threading.Thread | None = None
        self.fault: str | None = None  # why they cannot be used now
        self._readers: list[threading.Thread] = []

    @contextmanager
    def watched(self) -> Iterator[None]:
        stop = threading.Event()
        _in_background(lambda: self._watch(stop))
        try:
            yield
        finally:
            stop.set()

    def _watch(self, stop: threading.Event) -> None:
        seconds = last = 0.0
        # The quicker of two looks counts, because the other may have changed the index.
        while not stop.wait(min(max(_PAUSE, _IDLE * min(seconds, last)), _LONGEST_PAUSE)):
            started = time.monotonic()
            if self._succeeds(self._look):
                self.fault = None
            seconds, last = time.monotonic() - started, seconds

    def _look(self) -> None:
        self.corpus.look()
        self._readers = [reader for reader in self._readers if reader.is_alive()]
        if self.corpus.waiting and len(self._readers) < _READERS:
            self._readers.append(_in_background(lambda: self._succeeds(self.corpus.read)))
        fused, is_embedding = self._fused, self._embedding and self._embedding.is_alive()
        if fused and fused.is_behind and not is_embedding:
            self._embedding = _in_background(lambda: self._succeeds(fused.update))
        self.corpus.require_documents()

    def _succeeds(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:  # the next look may succeed
            if str(error) != self.fault:
                _log.error("%r", str(error), exc_info=not isinstance(error, UserError | OSError))
            self.fault = str(error)
            return False
        return True


def _in_background(action: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=action, name="documents", daemon=True)
    thread.start()
    return thread

"""Reads a file by its suffix.

A few bytes can unpack to gigabytes, or crash the library that reads them. So files are read by a
second process, with limited memory and time, which runs this module.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, TypeVar

from mrc_dist.documents.document import MOST_TEXT, PICTURES, Document, Unreadable
from mrc_dist.store import storage

T = TypeVar("T")

# A new type of file needs its suffix here, and its reader in `_reader`.
_MARKDOWN, _DELIMITED, _PAGES = (".md", ".markdown"), (".csv", ".tsv"), (".html", ".htm", ".xhtml")
_WITH_PICTURES = (".pdf", ".docx", ".pptx", ".xlsx", *_PAGES)
SUFFIXES = (".txt", *_MARKDOWN, *_DELIMITED, *_WITH_PICTURES)
SHEETS_AND_SLIDES = (*_DELIMITED, ".xlsx", ".pptx")
_MOST_BYTES = 200_000_000  # with pictures
_MEMORY, _SECONDS = 900_000_000, 120
_DAMAGED = "it is damaged, or is not what its suffix says"
_TOO_MUCH = f"it is damaged, or needs over {_MEMORY // 10**6} MB or {_SECONDS} seconds"
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_ENVIRONMENT["MALLOC_MMAP_THRESHOLD_"] = "1048576"  # or OCR's heap would grow with every page


def _reader(suffix: str) -> Callable[[bytes, str], Document]:
    """Only the second process imports these, and only those that it needs."""
    if suffix == ".pdf":
        from mrc_dist.documents.pdf.reader import read
    elif suffix in (".docx", ".pptx", ".doc", ".ppt", ".xls"):  # to say that the last are too old
        from mrc_dist.documents.office.reader import read
    elif suffix == ".xlsx":
        from mrc_dist.documents.sheets import read_workbook as read
    elif suffix in _DELIMITED:
        from mrc_dist.documents.sheets import read_delimited as read
    elif suffix in _PAGES:
        from mrc_dist.documents.html import read
    elif suffix in _MARKDOWN:
        from mrc_dist.documents.text import read_markdown as read
    else:
        from mrc_dist.documents.text import read_text as read
    return read


class DocumentReader:
    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, url: str, content: bytes, finish: Callable[[str, Document], T]) -> T:
        """`finish` is called in the second process too, so that several readers use several cores.

        Raises Unreadable for a fault of the file's, and OSError for one that may pass.
        """
        result = self._in_process(url, content, self._codec, finish)
        if isinstance(result, Exception):
            if str(result) in (_TOO_MUCH, _DAMAGED):  # what is left of it must not harm the next
                self.close()
            raise result
        return result

    def interrupt(self) -> None:
        """From any thread."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def _in_process(self, *arguments: object) -> Any:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            pickle.dump(arguments, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        status = process.wait()
        self.close()
        if status > 0 or -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            return OSError("the process that read it was stopped")
        return Unreadable(_TOO_MUCH)


def content_of(url: str, stamp: str) -> bytes:
    """As it was listed. Since then, a link or a pipe may have been put in the file's place."""
    most = _MOST_BYTES if url.lower().endswith(_WITH_PICTURES) else MOST_TEXT
    if storage.size(url) > most:
        raise Unreadable(f"it has more than {most:,} bytes")
    if not storage.is_local(url):
        return storage.read(url)
    with open(os.open(url, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if storage.local_stamp(os.fstat(file.fileno())) != stamp:
            raise OSError("it changed while the documents were being read")
        return file.read()


def _result(
    url: str, content: bytes, codec: str, finish: Callable[[str, Document], object]
) -> object:
    try:
        document = _reader(suffix := PurePath(url).suffix.lower())(content, codec)
        if suffix in _WITH_PICTURES and not document.text.strip():
            return Unreadable(
                "it holds no text" + ", only pictures" * (PICTURES in document.missed)
            )
        return finish(url, document)
    except ImportError as error:
        return OSError(f"it needs the library {error.name}, which is not installed")
    except Unreadable as cause:
        return cause
    except Exception as error:  # the libraries raise whatever a malformed file leads them to
        is_memory = isinstance(error, MemoryError) or "bad_alloc" in str(error)
        return Unreadable(_TOO_MUCH if is_memory else _DAMAGED)


def _serve() -> None:
    """Answers `DocumentReader._in_process`."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.setrecursionlimit(10_000)  # tags that are never closed nest deeply
    while True:  # until it is killed, or its input ends
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)  # of the processor; then the process ends
        pickle.dump(_result(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()

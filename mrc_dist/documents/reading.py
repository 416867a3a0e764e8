"""Reads a file by its suffix.

A few bytes of PDF, Word or HTML can unpack to gigabytes, or crash the library that reads them. So
those are read by a second process, with limited memory and time, which runs this module.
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

from mrc_dist.documents.document import Document, Unreadable
from mrc_dist.documents.text import read_text
from mrc_dist.formats.records import LONGEST_RECORD
from mrc_dist.store import storage

# A new type of file needs its suffix here, and its reader in `_reader`.
_READ_APART = (".pdf", ".docx", ".html", ".htm", ".xhtml")
SUFFIXES = (".txt", ".md", ".markdown", *_READ_APART)
_MOST_TEXT = 4 * LONGEST_RECORD
_MOST_BYTES = 200_000_000  # with pictures
_MEMORY, _SECONDS = 900_000_000, 120
_TOO_MUCH = f"it is damaged, or needs over {_MEMORY // 10**6} MB or {_SECONDS} seconds"


def _reader(suffix: str) -> Callable[[bytes, str], Document]:
    """Only the second process imports these, and only those that it needs."""
    if suffix == ".pdf":
        from mrc_dist.documents.pdf import read
    elif suffix == ".docx":
        from mrc_dist.documents.docx import read
    else:
        from mrc_dist.documents.html import read
    return read


class DocumentReader:
    def __init__(self, codec: str) -> None:
        self._codec = codec
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, url: str, stamp: str) -> Document:
        """Raises Unreadable for a fault of the file's, and OSError for one that may pass."""
        suffix = PurePath(url).suffix.lower()
        if storage.size(url) > (most := _MOST_BYTES if suffix in _READ_APART else _MOST_TEXT):
            raise Unreadable(f"it has more than {most:,} bytes")
        content = _as_listed(url, stamp) if storage.is_local(url) else storage.read(url)
        if suffix not in _READ_APART:
            return read_text(content, self._codec)
        result = self._in_process(suffix, content)
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    def _in_process(self, suffix: str, content: bytes) -> Document | Exception:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
            pickle.dump((suffix, content, self._codec), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        status = process.wait()
        self.close()
        if status > 0 or -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            return OSError("the process that read it was stopped")
        return Unreadable(_TOO_MUCH)


def _as_listed(path: str, stamp: str) -> bytes:
    """Since then, a link or a pipe may have been put in the file's place."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if storage.local_stamp(os.fstat(file.fileno())) != stamp:
            raise OSError("it changed while the documents were being read")
        return file.read()


def _result(suffix: str, content: bytes, codec: str) -> Document | Exception:
    try:
        read = _reader(suffix)
    except ImportError as error:
        return OSError(f"it needs the library {error.name}, which is not installed")
    try:
        document = read(content, codec)
    except Unreadable as cause:
        return cause
    except MemoryError:
        return Unreadable(_TOO_MUCH)
    except Exception:  # the libraries raise whatever a malformed file leads them to
        return Unreadable("it is damaged, or is not what its suffix says")
    if len(document.text) > _MOST_TEXT:
        return Unreadable(f"it has more than {_MOST_TEXT:,} characters")
    return document if document.text else Unreadable("it holds no text")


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

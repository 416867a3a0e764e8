"""Which files a corpus has."""

import errno
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mrc_dist.documents.reading import SUFFIXES
from mrc_dist.store import storage

_LOCK = "~$"  # begins the name of a file that Word keeps beside an open one
_Found = tuple[str, str, str]  # a file's path, its real path and its stamp
# Any other error, such as a lack of file descriptors, says nothing of what is there.
_LASTING = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENAMETOOLONG)
_LEADS_OUT = "it is a link to something hidden, or outside the named paths; name its target too"
_NO_FILE = "it is a pipe or a device, and not a file"


def is_there(path: str) -> bool:
    if not storage.is_local(path):
        return storage.exists(path)
    try:
        os.stat(path)
    except OSError as error:
        if error.errno not in _LASTING:
            raise
        return False
    return True


class Listing:
    """The visible files in these folders, and the files that are named, each once."""

    def __init__(self, paths: Iterable[str], left_out: Mapping[str, str] = {}) -> None:
        self.stamps: dict[str, str] = {}  # by file to read: a string that changes when it does
        self.unread: dict[str, str] = {}  # the cause, by file or folder
        self._seen: set[str] = set()  # real paths
        self._named = {path: os.path.realpath(path) for path in paths}
        self.missing = [path for path in self._named if not is_there(path)]
        causes = {
            os.path.realpath(url) if storage.is_local(url) else url: why
            for url, why in left_out.items()
        }
        for path in (path for path in self._named if path not in self.missing):
            for url, real, stamp in self._walk(path):
                if url != path and storage.name(url).startswith(_LOCK):
                    continue
                if url != path and not url.lower().endswith(SUFFIXES):
                    self.unread[url] = f"it is none of {', '.join(SUFFIXES)}"
                elif real in causes:
                    self.unread[url] = causes[real]
                elif self._is_new(real):
                    self.stamps[url] = stamp
        self.unread = {url: why for url, why in self.unread.items() if url not in self.stamps}

    def _is_new(self, real: str) -> bool:
        new = real not in self._seen
        self._seen.add(real)
        return new

    def _is_named(self, real: str) -> bool:
        """Kubernetes mounts files as links into a folder whose name begins with two dots."""
        named = self._named.values()
        below = (Path(real).relative_to(one) for one in named if Path(real).is_relative_to(one))
        return any(not re.search(r"/\.(?!\.)", f"/{'/'.join(path.parts)}") for path in below)

    def _walk(self, root: str) -> Iterator[_Found]:
        """Links come last, so that a file which is reached twice keeps its own name.

        This runs before every question, so each file costs one call, and only links are resolved.
        """
        if not storage.is_local(root):
            yield from ((url, url, stamp) for url, stamp in storage.stamps(root).items())
            return
        waiting = deque([(root, self._named[root])])
        while waiting:
            path, real = waiting.popleft()
            try:
                status = os.lstat(real)  # in case it has just become a link
                if stat.S_ISREG(status.st_mode):
                    yield path, real, storage.local_stamp(status)
                elif stat.S_ISLNK(status.st_mode):
                    self.unread[path] = os.strerror(errno.ELOOP)
                elif not stat.S_ISDIR(status.st_mode):
                    self.unread[path] = _NO_FILE
                elif path != root and _leads_back(path):
                    self.unread[path] = "it is a link to a folder that holds it"
                elif self._is_new(real):
                    for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
                        if entry.name.startswith("."):
                            continue
                        if not entry.is_symlink():
                            waiting.appendleft((entry.path, f"{real.rstrip('/')}/{entry.name}"))
                        elif self._is_named(target := os.path.realpath(entry.path)):
                            waiting.append((entry.path, target))
                        else:
                            self.unread[entry.path] = _LEADS_OUT
            except OSError as error:
                if error.errno not in _LASTING:
                    raise
                is_pipe = path == root and error.errno == errno.ENOENT  # as a shell's <(...) is
                self.unread[path] = _NO_FILE if is_pipe else str(error.strerror or error)


def _leads_back(path: str) -> bool:
    if not os.path.islink(path):
        return False
    target = Path(path).resolve()
    return any(parent.resolve().is_relative_to(target) for parent in Path(path).parents)

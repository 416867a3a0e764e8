"""Files by URL: local paths, s3://... and whatever else fsspec opens.

Every write is atomic. A call to a remote store is retried here, and by no library below.
"""

import errno
import hashlib
import io
import json
import os
import re
import shutil
import stat
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec

from mrc_dist.errors import UserError, is_disk_full

T = TypeVar("T")
Item = TypeVar("Item")
Info = Mapping[str, Any]  # what fsspec tells of a file

PARTIAL = ".partial"
TIMEOUT = 10.0  # seconds of silence that end one attempt
PATIENCE = 30.0  # seconds of failures and pauses, after which no attempt begins
_SLOWEST_UPLOAD = 50_000  # bytes a second
_NOT_RETRIED = (FileNotFoundError, FileExistsError, PermissionError, ValueError, TypeError)


def is_local(url: str) -> bool:
    return "://" not in url


def resolve(url: str | os.PathLike[str]) -> str:
    """The form of `url` that means the same in any process and working directory."""
    url = os.fspath(url).removeprefix("file://")
    return os.path.abspath(os.path.expanduser(url)) if is_local(url) else url.rstrip("/")


def name(url: str) -> str:
    return (url if is_local(url) else without_secrets(url)).rpartition("/")[2]


def without_secrets(text: str) -> str:
    """Leaves out each URL's user and password, and the query that signs one on the web."""
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", re.sub(r"://[^\s/]*@", "://", text))


def _filesystem(url: str) -> fsspec.AbstractFileSystem:
    if is_local(url):
        return fsspec.filesystem("file")
    protocol = url.partition("://")[0]
    # Other machines write here too, so a remembered listing would be stale.
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_s3 := protocol in ("s3", "s3a"):
        options["config_kwargs"] = {
            "connect_timeout": TIMEOUT,
            "read_timeout": TIMEOUT,
            "retries": {"total_max_attempts": 1},
        }
    try:
        filesystem = fsspec.filesystem(protocol, **options)
    except (ImportError, ValueError) as error:
        raise UserError(f"{url}: {error}") from error
    if is_s3:
        filesystem.retries = 1  # s3fs's count includes the first attempt
    return filesystem


def _url_like(url: str, path: str) -> str:
    """The URL of a path that was found under `url`, with the same scheme.

    fsspec would give its first name for the store: s3 for s3a, gs for gcs, abfs for az.
    """
    full = _filesystem(url).unstrip_protocol(path)
    return f"{url.partition('://')[0]}://{full.partition('://')[2]}"


def _call(url: str, action: Callable[[fsspec.AbstractFileSystem], T]) -> T:
    filesystem = _filesystem(url)
    if is_local(url):
        return action(filesystem)
    pause, left = 0.5, PATIENCE
    while True:
        began = time.monotonic()
        try:
            return action(filesystem)
        except PermissionError as error:
            raise PermissionError(f"{url}: {error}") from error
        except Exception as error:  # each store's client has exception classes of its own
            if isinstance(error, _NOT_RETRIED) or is_disk_full(error):
                raise
            left -= min(time.monotonic() - began, TIMEOUT)  # any more was spent on a transfer
            if left <= 0 or "Credentials" in type(error).__name__:
                raise OSError(f"{url}: {str(error) or 'The store does not answer.'}") from error
            time.sleep(min(pause, left))
            pause, left = 2 * pause, left - pause


def read_each(reader: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """`map` on threads: an output may have hundreds of runs, on a remote store."""
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(reader, items))


def kind(url: str) -> str | None:
    """`fs.exists` and `fs.isfile` would turn a failing store into "no such file"."""
    try:
        return _call(url, lambda fs: fs.info(url))["type"]
    except (FileNotFoundError, NotADirectoryError):
        return None


def exists(url: str) -> bool:
    return kind(url) is not None


def is_folder(url: str) -> bool:
    return bool(_call(url, lambda fs: fs.isdir(url)))


def is_stream(url: str) -> bool:
    """Whether it is a device, a pipe, or a name such as /dev/stdout for something that is open."""
    if not (is_local(url) and os.path.exists(url)):
        return False
    mode = os.stat(url).st_mode
    is_open = url.startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return not stat.S_ISDIR(mode) and (is_open or not stat.S_ISREG(mode))


def size(url: str) -> int:
    return int(_call(url, lambda fs: fs.size(url)))


def _without_markers(infos: Iterable[Info]) -> dict[str, Info]:
    """By path. S3's console marks a folder by an empty file `NAME/`, and other tools by `NAME`."""
    infos = list(infos)
    folders = {info["name"].rpartition("/")[0] for info in infos}
    folders |= {info["name"] for info in infos if info["type"] == "directory"}
    return {
        info["name"]: info
        for info in infos
        if info["type"] != "file" or info["size"] or info["name"].rstrip("/") not in folders
    }


def children(folder: str) -> dict[str, bool]:
    """By name, whether each is a folder."""
    try:
        infos = _without_markers(_call(folder, lambda fs: fs.ls(folder, detail=True)))
    except FileNotFoundError:
        return {}
    return {name(path.rstrip("/")): info["type"] == "directory" for path, info in infos.items()}


def _files_under(url: str) -> dict[str, Info]:
    """By URL. fsspec's own recursive calls would read a name such as `run[1]` as a glob."""
    infos = _without_markers(_call(url, lambda fs: fs.find(url, detail=True)).values())
    return {_url_like(url, path): info for path, info in infos.items()}


def names(folder: str) -> list[str]:
    """What `folder` holds, sorted; nothing if there is no such folder."""
    return sorted(child for child in children(folder) if not child.endswith(PARTIAL))


def stamp(url: str) -> str:
    """A string that changes when the file does."""
    if is_local(url):
        return local_stamp(os.stat(url))
    return _remote_stamp(_call(url, lambda fs: fs.info(url)))


def local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_ctime_ns}"


def _remote_stamp(info: Info) -> str:
    return f"{info['size']} {info.get('ETag', info.get('mtime'))}"


def stamps(url: str) -> dict[str, str]:
    """Those of a remote file, or of each visible file under a remote folder."""
    files = _files_under(url).items()
    return {file: _remote_stamp(info) for file, info in files if not name(file).startswith(".")}


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mrc-dist", kind)


class _RemoteFile(io.RawIOBase):
    """Each read may be a request, and so is retried."""

    def __init__(self, url: str) -> None:
        self._url, self._file = url, _call(url, lambda fs: fs.open(url, "rb"))

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        return _call(self._url, lambda _: self._file.readinto(buffer))


def open_binary(url: str) -> io.BufferedReader:
    if is_local(url):
        return _filesystem(url).open(url, "rb")
    return io.BufferedReader(_RemoteFile(url), 1 << 16)


def read(url: str, start: int | None = None, end: int | None = None) -> bytes:
    return _call(url, lambda fs: fs.cat_file(url, start=start, end=end))


def digest(url: str) -> str:
    with open_binary(url) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Draft:
    """A temporary file that `publish` moves into `folder`. Otherwise it is deleted."""

    def __init__(self, folder: str) -> None:
        local = folder if is_local(folder) else tempfile.gettempdir()
        os.makedirs(local, exist_ok=True)
        self.path = f"{local}/.{uuid.uuid4().hex}{PARTIAL}"
        weakref.finalize(self, Path(self.path).unlink, missing_ok=True)  # if it is abandoned

    @contextmanager
    def discarded_on_error(self, url: str) -> Iterator[None]:
        """Delete the draft on an error, and make an OSError name `url` instead of the draft."""
        try:
            yield
        except BaseException as error:
            Path(self.path).unlink(missing_ok=True)
            if isinstance(error, OSError) and error.errno and error.filename in (None, self.path):
                error.filename, error.filename2 = url, None
            raise

    def publish(self, url: str, *, exclusive: bool = False) -> None:
        with self.discarded_on_error(url):
            with open(self.path, "r+b") as file:
                os.fsync(file.fileno())
            if not is_local(url):
                mode = "create" if exclusive else "overwrite"
                _call(url, lambda fs: _put(fs, self.path, url, mode))
            elif exclusive:
                _link(self.path, url)
            else:
                os.replace(self.path, url)
        Path(self.path).unlink(missing_ok=True)


def _put(filesystem: fsspec.AbstractFileSystem, path: str, url: str, mode: str) -> None:
    """aiohttp's timeouts do not run while it sends, so an upload has a limit by its size."""
    seconds = os.path.getsize(path) / _SLOWEST_UPLOAD
    if seconds > 1:
        filesystem.exists(url)  # if the store hangs already, this fails long before that limit
    limit = {"timeout": TIMEOUT + seconds} if filesystem.async_impl else {}
    filesystem.put_file(path, url, mode=mode, **limit)


@contextmanager
def writing(url: str, *, exclusive: bool = False) -> Iterator[IO[bytes]]:
    """A file that appears at `url` whole when the block ends, and not at all if it raises.

    With `exclusive`, of several writers one succeeds and the others get FileExistsError.
    A stream is written to as the block goes.
    """
    if is_stream(url):
        with open(url, "ab") as file:
            yield file
        return
    draft = Draft(os.path.dirname(url) if is_local(url) else url)
    with draft.discarded_on_error(url), open(draft.path, "xb") as file:
        yield file
    draft.publish(url, exclusive=exclusive)


def _link(partial: str, url: str) -> None:
    try:
        os.link(partial, url)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        Path(url).touch(exist_ok=False)  # without hard links, the file is empty for a moment
        os.replace(partial, url)


def write(url: str, content: bytes, *, exclusive: bool = False) -> None:
    with writing(url, exclusive=exclusive) as file:
        file.write(content)


def remove(url: str) -> None:
    """Delete a file or a whole folder, if it is there."""
    path = Path(url)
    with suppress(FileNotFoundError):
        if not is_local(url):
            for file in _call(url, lambda fs: fs.find(url)):  # with the markers of folders
                _call(url, methodcaller("rm_file", _url_like(url, file)))
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_partial_files(folder: str) -> None:
    """Delete what killed writers left within `folder`."""
    if is_local(folder):
        for path in Path(folder).rglob(f".{'[0-9a-f]' * 32}{PARTIAL}"):
            path.unlink(missing_ok=True)


def upload(local: Path, url: str, *, exclusive: bool = False) -> None:
    """Copy a local file, or the files of a local folder, to `url`."""
    if local.is_dir():
        for path in sorted(local.iterdir()):
            upload(path, f"{url}/{path.name}", exclusive=exclusive)
    else:
        with local.open("rb") as source, writing(url, exclusive=exclusive) as target:
            shutil.copyfileobj(source, target)


def share(local: Path, url: str) -> None:
    """Like `upload` for a file that never changes. On the same disk it takes no more room."""
    if is_local(url):
        with suppress(OSError):  # another disk, or one without links
            os.link(local, (draft := Draft(os.path.dirname(url))).path)
            draft.publish(url)
            return
    upload(local, url)


@contextmanager
def local_copy(url: str) -> Iterator[Path]:
    """A file or folder as a local path, for reading."""
    if is_local(url):
        yield Path(url)
        return
    with scratch() as folder:
        copy = Path(folder, name(url))
        # Not `url` itself: a store's own paths may leave out its host, or add a slash.
        root = _url_like(url, _filesystem(url)._strip_protocol(url))
        for file in _files_under(url):
            target = copy / os.path.relpath(file, root)
            if not target.resolve().is_relative_to(copy.resolve()):
                raise UserError(f"{file} has a name that leads out of {url}.")
            target.parent.mkdir(parents=True, exist_ok=True)
            _call(url, methodcaller("get_file", file, str(target)))
        yield copy


def scratch(within: str | None = None) -> AbstractContextManager[str]:
    return tempfile.TemporaryDirectory(prefix="mrc-", dir=within, ignore_cleanup_errors=True)


def to_json(value: object, indent: int | None = None) -> bytes:
    # Scraped text holds half emoji; "backslashreplace" writes those as JSON escapes.
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return text.encode(errors="backslashreplace") + b"\n"


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class Mirror:
    """A folder for files that grow, such as logs. A remote one is written here, then synced."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._scratch = None if is_local(url) else tempfile.TemporaryDirectory(prefix="mrc-")
        self.path = Path(self._scratch.name if self._scratch else url)
        self.path.mkdir(parents=True, exist_ok=True)

    def sync(self) -> None:
        if self._scratch:
            upload(self.path, self._url)

"""Files to what the index takes, in this machine's readers or on a cluster's nodes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import Any, Protocol

from mrc_dist.documents.document import Unreadable
from mrc_dist.documents.reading import DocumentReader, content_of
from mrc_dist.retrieval.index import File, ReadFile, ready_to_index

_BATCH_BYTES, _BATCH_FILES = 2_000_000, 500  # each batch starts a reader, which takes a second

Outcome = ReadFile | str  # or a fault that may pass
_Fetched = tuple[File, bytes | Outcome]


class Cluster(Protocol):
    """A launcher with other nodes."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]: ...

    def workers(self, *models: Any) -> AbstractContextManager[Any]:
        """A `map` for work that needs those models."""


def printable(url: str) -> str:
    return url.encode(errors="replace").decode()


def read_here(file: File, reader: DocumentReader) -> Outcome:
    return _parsed(reader, *_fetched(file))


def read_across(
    cluster: Cluster, codec: str, files: Iterable[File]
) -> Iterator[tuple[File, Outcome]]:
    """The nodes are sent the files' bytes, so they need not see the user's folders."""
    for outcomes in cluster.map(partial(_read_batch, codec), _batches(map(_fetched, files))):
        yield from outcomes


def _fetched(file: File) -> _Fetched:
    if file.url != printable(file.url):
        return file, "its name is not UTF-8"
    try:
        return file, content_of(file.url, file.stamp)
    except (OSError, Unreadable) as error:
        return file, _failed(file, error)


def _parsed(reader: DocumentReader, file: File, content: bytes | Outcome) -> Outcome:
    if not isinstance(content, bytes):
        return content
    try:
        return reader.read(file.url, content, partial(ready_to_index, file))
    except (OSError, Unreadable) as error:
        return _failed(file, error)


def _failed(file: File, error: OSError | Unreadable) -> Outcome:
    if isinstance(error, OSError):
        return str(error.strerror or error)
    return ReadFile(file._replace(fault=str(error)), [])


def _batches(files: Iterable[_Fetched]) -> Iterator[list[_Fetched]]:
    batch, size = [], 0
    for file, content in files:
        batch.append((file, content))
        size += len(content)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_batch(codec: str, batch: list[_Fetched]) -> list[tuple[File, Outcome]]:
    with closing(DocumentReader(codec)) as reader:
        return [(file, _parsed(reader, file, content)) for file, content in batch]

"""What goes to Ray's workers and comes back: folders, results and errors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray

from mrc_dist.errors import Halted, UserError
from mrc_dist.store import checksums, storage

Pieces = dict[Path, list[Any]]  # references to each file's bytes, by its path within a folder

LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)
MAX_LOSSES = 3  # of workers, by one piece of work
_PIECE_BYTES = 64 << 20


def result(call: Any, timeout: float | None = None) -> Any:
    try:
        return ray.get(call, timeout=timeout)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | OSError | Halted):
            raise error.cause from None
        raise


def send(folders: Iterable[tuple[str, Path]]) -> Pieces:
    """Each under its name. Other nodes may see neither the driver's files nor the hub."""
    files: Pieces = {}
    for name, folder in folders:
        for path in checksums.files_in(folder):
            with (folder / path).open("rb") as file:
                pieces = iter(partial(file.read, _PIECE_BYTES), b"")
                files[Path(name, path)] = [*map(ray.put, pieces)]
    return files


@contextmanager
def received(files: Pieces) -> Iterator[Path]:
    with storage.scratch() as folder:
        for path, pieces in files.items():
            with storage.writing(f"{folder}/{path}") as file:
                file.writelines(map(ray.get, pieces))
        yield Path(folder)

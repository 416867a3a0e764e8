"""Tells whether a folder's files are as they were written."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from mrc_dist.store import storage
from mrc_dist.store.schemas import NO_CHECKSUM, Checksums


def of(folder: str, paths: Iterable[str]) -> Checksums:
    return {path: storage.digest(f"{folder}/{path}") for path in paths}


def files_in(folder: Path) -> list[str]:
    """Paths within a local folder, without the hidden files that file managers leave."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if not path.name.startswith("."))


def damaged(folder: str, expected: Mapping[str, str]) -> list[str]:
    """The paths of the files that are missing, or not as they were written.

    A file whose checksum is unknown need only be well formed.
    """

    def differs(path: str) -> bool:
        url = f"{folder}/{path}"
        try:
            if expected[path] == NO_CHECKSUM:
                return not _is_well_formed(url)
            return storage.digest(url) != expected[path]
        except (FileNotFoundError, NotADirectoryError):
            return True

    wrong = storage.read_each(differs, expected)
    return [path for path, is_wrong in zip(expected, wrong, strict=True) if is_wrong]


def _is_well_formed(url: str) -> bool:
    import numpy as np
    from safetensors import SafetensorError, safe_open

    with storage.local_copy(url) as file:
        file.stat()
        try:
            if file.suffix == ".safetensors":
                safe_open(file, "numpy")
            elif file.suffix == ".npy":
                np.load(file, mmap_mode="r")
            elif file.suffix in (".json", ".jsonl"):  # one value, or one a line
                json.loads(b"[%b]" % file.read_bytes().replace(b"}\n{", b"},{"))[0]
        except (ValueError, IndexError, EOFError, SafetensorError):
            return False
    return True

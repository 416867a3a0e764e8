"""Tells whether a folder's files are as they were written."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from mrc_dist.store import storage

Checksums = dict[str, str]  # by path within a folder


def of(folder: str, paths: Iterable[str]) -> Checksums:
    return {path: storage.digest(f"{folder}/{path}") for path in paths}


def files_in(folder: Path) -> list[str]:
    """Paths within a local folder, without the hidden files that file managers leave."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if not path.name.startswith("."))


def damaged(folder: str, expected: Mapping[str, str]) -> list[str]:
    """The paths of the files that are missing, or not as they were written."""

    def differs(path: str) -> bool:
        try:
            return storage.digest(f"{folder}/{path}") != expected[path]
        except (FileNotFoundError, NotADirectoryError):
            return True

    wrong = storage.read_each(differs, expected)
    return [path for path, is_wrong in zip(expected, wrong, strict=True) if is_wrong]


def unreadable(folder: str, paths: Iterable[str]) -> list[str]:
    """For the files of releases without checksums: those that are missing, or do not parse."""
    from safetensors import SafetensorError

    def fails(path: str) -> bool:
        try:
            with storage.local_copy(f"{folder}/{path}") as file:
                _parse(file)
        except (FileNotFoundError, ValueError, IndexError, EOFError, SafetensorError):
            return True
        return False

    return [path for path in dict.fromkeys(paths) if not path.startswith(".") and fails(path)]


def _parse(file: Path) -> None:
    import numpy as np
    from safetensors import safe_open

    file.stat()
    if file.suffix == ".safetensors":
        safe_open(file, "numpy")
    elif file.suffix == ".npy":
        np.load(file, mmap_mode="r")
    elif file.suffix in (".json", ".jsonl"):  # one value, or one a line
        json.loads(b"[%b]" % file.read_bytes().replace(b"}\n{", b"},{"))[0]

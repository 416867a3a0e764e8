"""The files that a path, a glob or a brace pattern names."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import fsspec
from braceexpand import braceexpand

from mrc_dist.errors import UserError
from mrc_dist.store import storage

_MOST_NAMES = 100_000  # of one brace pattern


def glob(pattern: str) -> list[str]:
    """The files that match, sorted. If a file is literally named `pattern`, only that one."""
    if storage.is_local(pattern):
        if os.path.isfile(pattern):
            return [pattern]
        infos = fsspec.filesystem("file").glob(pattern, detail=True)
        return sorted(path for path, info in infos.items() if info["type"] != "directory")
    try:
        if storage.kind(pattern) == "file":
            return [pattern]
    except PermissionError:  # S3's word for "absent", to those who may not list the whole bucket
        if not set(pattern) & set("*?[{"):
            raise
    wild = re.fullmatch(r"(.+?://[^*?[]*)/([^/]*[*?[].*)", pattern)
    return sorted(set(_remote_glob(wild[1], *wild[2].split("/")))) if wild else []


def _remote_glob(folder: str, part: str, *rest: str) -> Iterator[str]:
    """fsspec's would take a folder for empty if the request for its listing failed."""
    if part == "**" and rest:
        yield from _remote_glob(folder, *rest)
    for child, is_folder in storage.children(folder).items():
        below = (part, *rest) if part == "**" else rest
        if is_folder and below and fnmatchcase(child, part):
            yield from _remote_glob(f"{folder}/{child}", *below)
        elif not (is_folder or rest) and fnmatchcase(child, part):
            yield f"{folder}/{child}"


def matching(patterns: Iterable[str]) -> list[str]:
    """The files that the user's paths, globs and brace patterns name, each once."""
    files = []
    for pattern in map(storage.resolve, patterns):
        matches = glob(pattern)  # first, since real names may hold braces
        for part in [] if matches else _expanded(pattern):
            if part == pattern or not (found := glob(part)):
                hint = f" It is a folder; try {part}/*." if os.path.isdir(part) else ""
                within = "" if part == pattern else f", which is part of {pattern}"
                raise UserError(f"No file matches {part}{within}.{hint}")
            matches += found
        for path in map(Path, filter(storage.is_local, matches)):
            if path.is_fifo() or path.is_char_device():
                raise UserError(f"{path} is a pipe, which can be read only once. Save it first.")
        files += matches
    return list(dict.fromkeys(files))


def _expanded(pattern: str) -> list[str]:
    """What `{000..127}` and `{a,b}` stand for, by the library that webdataset uses."""
    too_many = UserError(f"{pattern} spans more than {_MOST_NAMES:,} files. Check its range.")
    # braceexpand spells out a whole range before it gives the first name.
    for first, last in re.findall(r"\{(-?\d+)\.\.(-?\d+)", pattern):
        if abs(float(last) - float(first)) >= _MOST_NAMES:
            raise too_many
    try:
        parts = list(islice(braceexpand(pattern, escape=False), _MOST_NAMES + 1))
    except ValueError:  # a brace is left open
        return [pattern]
    if len(parts) > _MOST_NAMES:
        raise too_many
    return parts

"""Passages' vectors, in 8 bits: stored once for each embedder, and all compared with a question's.

Comparing a million takes 20 ms, so there is no approximate index to build, update or filter. They
lie in small files that are named by their checksums, and so need no lock and survive any kill.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import simsimd

from mrc_dist.store import storage
from mrc_dist.threads import usable_threads

_FOLDER = "vectors"
_ROWS_A_THREAD = 100_000


def rounded(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and the scale of each row, which is never 0."""
    vectors = np.nan_to_num(vectors)
    scales = np.maximum(np.abs(vectors).max(1), 1e-12) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales.astype(np.float32)


def similarities(values: np.ndarray, scales: np.ndarray, question: np.ndarray) -> np.ndarray:
    """The product of a question's vector and each of those that `rounded` gave."""
    asked, (scale,) = rounded(question[None])
    threads = min(usable_threads(), 1 + len(values) // _ROWS_A_THREAD)
    products = simsimd.cdist(asked, values, "dot", threads=threads, out_dtype="float32")
    return np.asarray(products)[0] * (scales * scale)


def _row(width: int) -> np.dtype:
    return np.dtype([("key", "<i8"), ("scale", "<f4"), ("values", "i1", (width,))])


class Vectors:
    """Those of one embedder, by the keys of their texts."""

    def __init__(self, index: Path, embedder: str) -> None:
        self._folder = index / _FOLDER / storage.fingerprint(embedder)

    def add(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        rows = np.empty(len(keys), _row(vectors.shape[1]))
        rows["key"], (rows["values"], rows["scale"]) = keys, rounded(vectors)
        _write(self._folder, rows)

    def of(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `rounded` gives them. A scale is 0 where there is no vector."""
        order = keys.argsort()
        ordered, scales = keys[order], np.zeros(len(keys), np.float32)
        values = np.zeros((len(keys), 0), np.int8)
        for _, rows in _files(self._folder) if len(keys) else ():
            if not values.size:
                values = np.zeros((len(keys), rows["values"].shape[1]), np.int8)
            places = ordered.searchsorted(rows["key"]).clip(max=len(keys) - 1)
            is_wanted = ordered[places] == rows["key"]
            wanted = order[places[is_wanted]]
            values[wanted], scales[wanted] = rows["values"][is_wanted], rows["scale"][is_wanted]
        return values, scales


def keep_only(index: Path, keys: np.ndarray) -> None:
    """For every embedder, since a vector tells much of its text."""
    ordered = np.sort(np.append(keys, np.iinfo(np.int64).max))
    for folder in (index / _FOLDER).glob("*"):
        storage.remove_partial_files(str(folder))
        for path, rows in _files(folder):
            stays = ordered[ordered.searchsorted(rows["key"])] == rows["key"]
            if not stays.all():
                if stays.any():
                    _write(folder, rows[stays])
                path.unlink(missing_ok=True)


def _write(folder: Path, rows: np.ndarray) -> None:
    name = f"{hashlib.sha256(rows.data).hexdigest()}.{rows['values'].shape[1]}"
    with suppress(FileNotFoundError):  # its draft was erased; those passages are embedded again
        storage.write(str(folder / name), rows.tobytes())


def _files(folder: Path) -> Iterator[tuple[Path, np.ndarray]]:
    """A damaged one is deleted."""
    for path in sorted(folder.glob("[!.]*")):
        with suppress(FileNotFoundError):
            if hashlib.sha256(content := path.read_bytes()).hexdigest() == path.stem:
                yield path, np.frombuffer(content, _row(int(path.suffix[1:])))
            else:
                path.unlink()

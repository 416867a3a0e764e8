"""A dataset on disk: webdataset tars, an index of their examples, and a manifest written last.

An example is a dict of JSON values and numpy arrays. In a tar it is `KEY.json` and one
`KEY.NAME.npy` an array, under a generated key. Nothing is pickled.
"""

import io
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from tarfile import BLOCKSIZE
from typing import Any

import numpy as np

from mrc_dist.store.storage import to_json

INDEX_ROW = np.dtype(
    [("shard", "<u4"), ("offset", "<u8"), ("size", "<u4"), ("length", "<u4"), ("crc", "<u4")]
)


def to_npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def from_npy(content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)


def encode(example: Mapping[str, object]) -> dict[str, bytes]:
    arrays = {key: value for key, value in example.items() if isinstance(value, np.ndarray)}
    members = {f"{key}.npy": to_npy(array) for key, array in arrays.items()}
    members["json"] = to_json({key: value for key, value in example.items() if key not in arrays})
    return members


def decode(content: bytes) -> Iterator[Any]:
    """The examples in a tar, or in a slice of one that begins and ends with an example.

    webdataset's reader would give the same, but importing it imports torch. `tarfile` and
    `np.load` would take several times as long over the headers.
    """
    for _, members in groupby(_members(content), key=lambda member: member[0]):
        example = {}
        for _, name, data in members:
            if name == "json":
                example.update(json.loads(data))
            else:
                example[name.removesuffix(".npy")] = _array(data)
        yield example


def _members(content: bytes) -> Iterator[tuple[str, str, bytes]]:
    """Each one's key, the rest of its name, and its data. webdataset writes plain ustar."""
    offset = 0
    while name := content[offset : offset + 100].rstrip(b"\0"):
        size, start = int(content[offset + 124 : offset + 135], 8), offset + BLOCKSIZE
        key, _, rest = name.decode().partition(".")
        yield key, rest, content[start : start + size]
        offset = start + size + -size % BLOCKSIZE


def _array(npy: bytes) -> np.ndarray:
    start = npy.index(b"\n", 10) + 1  # the header's text follows 10 bytes, and ends its line
    shape, by_column, dtype = _header(npy[:start])
    flat = np.frombuffer(npy, dtype, offset=start).copy()
    return flat.reshape(shape, order="F" if by_column else "C")


@lru_cache(maxsize=4096)
def _header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file)

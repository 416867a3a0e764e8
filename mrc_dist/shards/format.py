"""A dataset on disk: webdataset tars, an index of their examples, and a manifest written last.

An example is a dict of JSON values and numpy arrays. In a tar it is `KEY.json` and one
`KEY.NAME.npy` an array, under a generated key. Nothing is pickled.
"""

import io
import json
import tarfile
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from mrc_dist.storage import to_json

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

    webdataset's reader would give the same, but importing it imports torch.
    """
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for _, members in groupby(tar, key=lambda member: member.name.partition(".")[0]):
            example = {}
            for member in members:
                name = member.name.partition(".")[2]
                data = content[member.offset_data : member.offset_data + member.size]
                if name == "json":
                    example.update(json.loads(data))
                else:
                    example[name.removesuffix(".npy")] = from_npy(data)
            yield example

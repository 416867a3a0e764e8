"""safetensors files, written and read a few megabytes at a time.

The safetensors library needs all tensors in memory to write, and maps the whole file to read.
"""

import json
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Protocol

import torch
from torch import Tensor

CHUNK_BYTES = 4 << 20

_HEADER_SIZE = struct.Struct("<Q")
_CODES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.complex64: "C64",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


class ChunkedTensor(Protocol):
    """A tensor that need not be in memory all at once."""

    @property
    def shape(self) -> torch.Size: ...

    @property
    def dtype(self) -> torch.dtype: ...

    def chunks(self) -> Iterator[Tensor]:
        """Its bytes on the host, one tensor for each of `chunk_bounds`."""


def byte_size(tensor: ChunkedTensor) -> int:
    return math.prod(tensor.shape) * tensor.dtype.itemsize


def chunk_bounds(tensor: ChunkedTensor) -> Iterator[tuple[int, int]]:
    size = byte_size(tensor)
    return ((start, min(start + CHUNK_BYTES, size)) for start in range(0, size, CHUNK_BYTES))


def write_tensors(file: IO[bytes], tensors: Mapping[str, ChunkedTensor]) -> None:
    """The tensors are read in the mapping's order."""
    # The widest types come first, so that a reader that maps the file finds every tensor aligned.
    header, offsets, end = {}, {}, 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize):
        offsets[name], end = end, end + byte_size(tensor)
        header[name] = {
            "dtype": _CODES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [offsets[name], end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(_HEADER_SIZE.pack(len(text)) + text)
    start = file.tell()
    for name, tensor in tensors.items():
        file.seek(start + offsets[name])
        for chunk in tensor.chunks():
            file.write(chunk.numpy().data)


@dataclass(frozen=True)
class Converted:
    """A tensor in another type, without a whole copy in that type."""

    tensor: Tensor
    dtype: torch.dtype

    @property
    def shape(self) -> torch.Size:
        return self.tensor.shape

    def chunks(self) -> Iterator[Tensor]:
        parts = self.tensor.detach().flatten().split(CHUNK_BYTES // self.dtype.itemsize)
        return (part.to(self.dtype).view(torch.uint8) for part in parts)


@dataclass(frozen=True)
class _InFile:
    file: IO[bytes]
    offset: int
    shape: torch.Size
    dtype: torch.dtype

    def chunks(self) -> Iterator[Tensor]:
        for start, stop in chunk_bounds(self):
            self.file.seek(self.offset + start)
            yield torch.frombuffer(bytearray(self.file.read(stop - start)), dtype=torch.uint8)


def open_tensors(file: IO[bytes]) -> dict[str, ChunkedTensor]:
    """The tensors can be read while `file` is open."""
    (size,) = _HEADER_SIZE.unpack(file.read(_HEADER_SIZE.size))
    header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    start, dtypes = file.tell(), {code: dtype for dtype, code in _CODES.items()}
    tensors: dict[str, ChunkedTensor] = {}
    for name, info in header.items():
        offset = start + info["data_offsets"][0]
        tensors[name] = _InFile(file, offset, torch.Size(info["shape"]), dtypes[info["dtype"]])
    return tensors

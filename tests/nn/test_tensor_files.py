"""Our reader and writer against the safetensors library."""

import pytest
import safetensors.torch
import torch

from mrc_dist.nn import tensor_files
from mrc_dist.training.fragments import Fragment, on_host

TENSORS = {
    "odd": torch.arange(3, dtype=torch.uint8),
    "matrix": torch.linspace(-1, 1, 35).view(5, 7),
    "计数": torch.tensor(7),
    "flags": torch.tensor([True, False, True]),
    "half": torch.ones(3, dtype=torch.bfloat16),
    "empty": torch.empty(0, 4),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(tensor_files, "CHUNK_BYTES", 24)


def test_the_library_reads_what_we_write(tmp_path):
    with open(tmp_path / "file", "wb") as file:
        tensor_files.write_tensors(file, {name: Fragment.whole(t) for name, t in TENSORS.items()})
    loaded = safetensors.torch.load_file(tmp_path / "file")
    torch.testing.assert_close(loaded, TENSORS, atol=0, rtol=0)


def test_we_read_what_the_library_writes(tmp_path):
    safetensors.torch.save_file(TENSORS, tmp_path / "file", metadata={"format": "pt"})
    with open(tmp_path / "file", "rb") as file:
        copies = on_host(tensor_files.open_tensors(file), reuse={})
    loaded = {name: copy.values.view(copy.shape) for name, copy in copies.items()}
    torch.testing.assert_close(loaded, TENSORS, atol=0, rtol=0)

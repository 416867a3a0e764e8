import json
import subprocess
import sys

import numpy as np
import pytest
import webdataset

from mrc_dist.errors import UserError
from mrc_dist.shards import plan
from mrc_dist.shards.cache import BlockCache
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.format import from_npy
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store import storage


def write(folder, sizes=(1, 7, 50)):
    writer = ShardWriter(str(folder))
    for size in sizes:
        for number in range(writer.count, writer.count + size):
            writer.add({"id": f"问.a/{number}", "length": number, "array": np.arange(number)})
        writer.close_shard()
    writer.finish()
    return Dataset(str(folder))


def test_examples_stream_back_in_the_batches_asked_for(tmp_path):
    batches = [np.array([57, 0, 8]), np.array([], int), np.array([7, 40, 0])]
    for batch, examples in zip(batches, write(tmp_path).stream(batches), strict=True):
        assert [example["id"] for example in examples] == [f"问.a/{n}" for n in batch]
        assert [example["array"].tolist() for example in examples] == [[*range(n)] for n in batch]


def test_any_array_comes_back_as_it_was_and_can_be_changed(tmp_path):
    table = np.arange(12, dtype=">i2").reshape(3, 4)
    arrays = [
        table,
        table.T,
        table[:0],
        np.array(True),
        np.array(["问\n"]),
        np.full(96, 10.0, "f4"),
    ]
    writer = ShardWriter(str(tmp_path))  # the last array's file ends exactly with a tar block
    for array in arrays:
        writer.add({"an.array": array, "text": "\n"})
    writer.finish()
    for example, array in zip(Dataset(str(tmp_path)), arrays, strict=True):
        np.testing.assert_array_equal(example["an.array"], array, strict=True)
        assert example["an.array"].flags.writeable


def test_equal_examples_give_equal_bytes(tmp_path):
    assert write(tmp_path / "a").manifest == write(tmp_path / "b").manifest


def test_webdatasets_own_reader_gets_the_same_examples(tmp_path):
    examples = list(write(tmp_path))
    shards = sorted(map(str, tmp_path.glob("*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    assert len(samples) == 58
    for sample, example in zip(samples, examples, strict=True):
        assert np.array_equal(from_npy(sample["array.npy"]), example.pop("array"))
        assert json.loads(sample["json"]) == example


def test_reading_shards_imports_no_torch(tmp_path):
    write(tmp_path)
    script = (
        "import sys; from mrc_dist.shards.dataset import Dataset\n"
        "print(len(list(Dataset(sys.argv[1]))), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).split() == [
        b"58",
        b"False",
    ]


def test_a_restart_in_the_second_epoch_reads_no_consumed_block(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "WINDOW", 2)
    dataset, reads, read = write(tmp_path, [64] * 4), [], storage.read
    monkeypatch.setattr(storage, "read", lambda *where: reads.append(where) or read(*where))
    rest = list(dataset.stream(plan.global_batches(dataset.bounds, 1, 32, 14, 16)))
    assert sum(map(len, rest)) == 64
    assert len(reads) == 2


def test_a_flipped_byte_is_found(tmp_path):
    dataset, shard = write(tmp_path), tmp_path / "shard-000002.tar"
    shard.write_bytes(shard.read_bytes().replace(b"a/20", b"a/21"))
    with pytest.raises(UserError, match=r"shard-000002\.tar is missing or damaged"):
        list(dataset)


def test_the_cache_keeps_to_its_size_and_refetches_what_is_damaged(tmp_path):
    cache, block = BlockCache(tmp_path, 1000), b"x" * 50
    for number in range(100):
        cache.get(str(number), lambda: block, block.__eq__)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1000
    assert cache.get("99", lambda: b"fetched", block.__eq__) == block
    (tmp_path / "99").write_bytes(b"damaged")
    assert cache.get("99", lambda: b"fetched", block.__eq__) == b"fetched"

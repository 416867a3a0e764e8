"""Reads the shards that mrc-dist prepared, with nothing but webdataset.

python read_shards.py runs/demo/prepared/train-*
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webdataset


def examples(folder: Path) -> Iterator[dict[str, Any]]:
    shards = sorted(map(str, folder.glob("shard-*.tar")))
    for sample in webdataset.WebDataset(shards, shardshuffle=False).decode():
        arrays = [name for name in sample if name.endswith(".npy")]
        yield sample["json"] | {name.removesuffix(".npy"): sample[name] for name in arrays}


if __name__ == "__main__":
    for example in examples(Path(sys.argv[1])):
        print(example["id"], example["length"], example["question_text"])

"""Writes the shards and assets that a cell needs, unless the cache has them.

Each split is keyed apart, by its files' content and the settings that matter to it, so a
sweep prepares what its cells share only once.
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.experiment.inputs import Files
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.settings import SPLITS, Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.format import MANIFEST
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.tasks import Task
from mrc_dist.tasks.conversion import Conversion
from mrc_dist.tasks.protocol import Map
from mrc_dist.training.run import Prepared

# Less than this is done before workers could have started.
_SMALL_BYTES = 1 << 20


def cache_of(config: Config) -> str:
    return storage.resolve(config.data.cache or f"{config.output}/prepared")


class Preparation:
    def __init__(self, config: Config, files: Files) -> None:
        self.config = config
        self.files = files
        self.preparer = Task(config.task).preparer(config)
        splits = {split: self._split_folder(split) for split in SPLITS if self.urls(split)}
        assets = self._folder("assets", self.preparer.asset_keys(), storage.name(splits["train"]))
        self.target = Prepared(assets, splits)

    def urls(self, split: str) -> list[str]:
        return [file.url for file in self.files[f"data.{split}"]]

    def _split_folder(self, split: str) -> str:
        training = split == "train"
        keys = ["data.encoding", "data.skip_bad_records", *self.preparer.example_keys(training)]
        content = [(f.sha256, self.preparer.origin(f.url)) for f in self.files[f"data.{split}"]]
        return self._folder("train" if training else "questions", keys, content)

    def _folder(self, kind: str, keys: Iterable[str], source: Any) -> str:
        flat = self.config.flat()
        flat |= {key: [file.sha256 for file in files] for key, files in self.files.items()}
        key = storage.fingerprint([self.config.task, {key: flat[key] for key in keys}, source])
        return f"{cache_of(self.config)}/{kind}-{key}"

    def conversion(self, split: str) -> Conversion:
        return Conversion(self.preparer, split == "train", self.config.data.skip_bad_records)

    def look_at_files(self) -> None:
        """Find a wrong format or encoding now, not after the splits before it."""
        for split, folder in self.target.splits.items():
            if not storage.exists(f"{folder}/{MANIFEST}"):
                for url in self.urls(split):
                    first = islice(self.preparer.records(url, self.config.data.encoding), 1)
                    list(self.conversion(split).of(first))

    def run(self, parallel: Map, watcher: Watcher) -> Prepared:
        for split, folder in self.target.splits.items():
            if not storage.exists(f"{folder}/{MANIFEST}"):
                small = sum(map(storage.size, self.urls(split))) < _SMALL_BYTES
                self._write_split(split, folder, map if small else parallel, watcher)
            manifest = Dataset(folder).manifest
            if split == "dev" and not manifest["labelled"]:
                raise UserError(
                    f"data.dev: no question in {', '.join(self.urls(split))} has an answer. "
                    "Files without answers belong in data.test."
                )
            watcher.prepared(split, folder, manifest)
        assets = self.target.assets
        if not storage.exists(f"{assets}/{MANIFEST}"):
            watcher.doing("preparing what the model needs of the training data")
            self._write_assets(parallel)
        watcher.prepared("assets", assets, storage.read_document(f"{assets}/{MANIFEST}") or {})
        return self.target

    def _write_split(self, split: str, folder: str, map: Map, watcher: Watcher) -> None:
        watcher.doing(f"preparing {split}")
        conversion, writer, labelled = self.conversion(split), ShardWriter(folder), 0
        for example in conversion.of_files(self.urls(split), self.config.data.encoding, map):
            writer.add(example)
            labelled += example.get("reference") is not None
            if writer.count % 100 == 0:
                watcher.doing(f"preparing {split}: {conversion.records:,} records")
        counts = dict(sorted(conversion.counts.items()))
        if not writer.count:
            reasons = "".join(f"\n  {count:,} {reason}" for reason, count in counts.items())
            files = ", ".join(self.urls(split))
            raise UserError(f"data.{split}: nothing in {files} can be used.{reasons}")
        writer.finish(
            records=conversion.records,
            labelled=labelled,
            skipped=conversion.skipped,
            first_skipped=conversion.first_skipped,
            counts=counts,
        )

    def _write_assets(self, map: Map) -> None:
        with storage.scratch() as folder:
            train = Dataset(self.target.splits["train"])
            notes = self.preparer.make_assets(train, Path(folder), map)
            storage.upload(Path(folder), self.target.assets)
        storage.write_document(f"{self.target.assets}/{MANIFEST}", {"notes": notes})

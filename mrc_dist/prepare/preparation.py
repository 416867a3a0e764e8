"""Writes the shards and assets that a run needs, unless the cache has them.

Each stage is keyed apart, by its files' content and the settings that matter to it, so a
sweep prepares what its runs share only once.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mrc_dist import storage
from mrc_dist.artifacts.warm_start import carry_over
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.formats import tables
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record, field_name
from mrc_dist.layout import MANIFEST, AssetsManifest, Prepared, model_folders
from mrc_dist.prepare.audit import Audit, shared_questions
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.prepare.files import File, Files
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.questions import with_passages
from mrc_dist.settings import SPLITS, Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.format import Example
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.tasks import Task
from mrc_dist.tasks.custom import copy_code
from mrc_dist.tasks.protocol import Map

# Less than this is done before workers could have started.
_SMALL_BYTES = 1 << 20
_READING_KEYS = [
    "data.encoding",
    "data.columns",
    "data.corpus",
    "data.text_encoding",
    "data.skip_bad_records",
]


def cache_of(config: Config) -> str:
    return storage.resolve(config.data.cache or f"{config.output}/prepared")


def _finished(folder: str) -> bool:
    return storage.exists(f"{folder}/{MANIFEST}")


class Preparation:
    """Training data goes from files to `read`, then perhaps to a sample, then to `refine`."""

    def __init__(self, config: Config, files: Files, seed: int) -> None:
        self.config = config
        self.preparer = Task(config.task).preparer(config)
        self._files = files
        self._seed = seed
        self._corpus = config.data.corpus and Corpus(
            [config.data.corpus], config.data.text_encoding
        )
        self._keys = config.flat() | {k: [f.sha256 for f in found] for k, found in files.items()}
        self._holds_out = not files["data.dev"]
        self._read = {
            split: self._split_folder(split)
            for split in SPLITS
            if split == "train" or self.urls(split)
        }
        train = self._read["train"]
        trains = config.needs_training_data
        if config.data.draws_sample and trains:
            train = self._folder("sample", ["data.shots"], [storage.name(train), seed])
        self._sample = train
        if self.preparer.refines and trains:
            train = self._folder("refined", self.preparer.refining_keys(), storage.name(train))
        self._keys["data.train"] = storage.name(train)
        keys, self._start = self.preparer.asset_keys(), None
        if config.train.init_from:  # the seeds take an ensemble's members in turn
            members = model_folders(storage.resolve(config.train.init_from))
            self._start = members[(seed - 1) % len(members)]
            keys = [*keys, "train.init_from", *(k for k in self._keys if k.startswith("model."))]
            if config.task != "opinion":  # only its released caches count this key
                keys.remove("model.gradient_checkpointing")
        assets = self._folder("assets", keys + ["model.code"] * config.model.custom, self._start)
        self.target = Prepared(assets, self._read | {"train": train})

    def _sources(self, split: str) -> list[File]:
        return self._files["data.train" if split == "dev" and self._holds_out else f"data.{split}"]

    def urls(self, split: str) -> list[str]:
        return [file.url for file in self._sources(split)]

    def _split_folder(self, split: str) -> str:
        training = split == "train"
        keys = [*_READING_KEYS, *self.preparer.example_keys(training)]
        keys += ["data.holdout"] * (self._holds_out and split != "test")
        content = [(file.sha256, self.preparer.origin(file.url)) for file in self._sources(split)]
        return self._folder("train" if training else "questions", keys, content)

    def _folder(self, kind: str, keys: Iterable[str], source: Any) -> str:
        key = storage.fingerprint([self.config.task, {k: self._keys[k] for k in keys}, source])
        return f"{cache_of(self.config)}/{kind}-{key}"

    def conversion(self, split: str) -> Conversion:
        conversion = Conversion(self.preparer, split == "train", self.config.data.skip_bad_records)
        if self._holds_out and split != "test":
            conversion.part = "kept" if split == "train" else "held out"
        return conversion

    def records(self, urls: list[str]) -> Iterator[Record]:
        data = self.config.data
        found = (record for url in urls for record in self.preparer.records(url, data.encoding))
        return with_passages(found, self.preparer, self._corpus) if self._corpus else found

    def hashes(self) -> dict[str, list[str]]:
        """Of each key's files. A corpus has one for all."""
        found = {
            key: [file.sha256 for file in files] for key, files in self._files.items() if files
        }
        return found | {k: [storage.fingerprint(v)] for k, v in found.items() if k == "data.corpus"}

    def look_at_files(self) -> None:
        """Find a wrong format or encoding now, not after the splits before it."""
        for split, folder in self._read.items():
            if not _finished(folder):
                for url in self.urls(split):
                    if split == "train" and self.config.data.columns:
                        self._check_columns(url)
                    list(self.conversion(split).of(islice(self.records([url]), 1)))

    def _check_columns(self, url: str) -> None:
        """A misspelt name of the labels would otherwise pass as data without labels."""
        data = self.config.data
        first = next(tables.records(url, data.encoding, data.columns))
        with suppress(BadRecord):
            for ours in map(field_name, data.columns):
                if ours not in {*fields_of(first), "question", "id"}:
                    raise UserError(f"data.columns: {url} has no column for {ours}.")

    def run(self, parallel: Map, watcher: Watcher) -> None:
        for split, folder in self._read.items():
            if not _finished(folder):
                small = sum(map(storage.size, self.urls(split))) < _SMALL_BYTES
                self._write_split(split, folder, map if small else parallel, watcher)
            manifest = Dataset(folder).manifest
            if split != "train":
                manifest["shared"] = shared_questions(folder, self._read["train"])
            if split == "dev" and not manifest["labelled"]:
                raise UserError(
                    f"data.dev: no question in {', '.join(self.urls(split))} has an answer. "
                    "Files without answers belong in data.test."
                )
            watcher.prepared(
                "dev, held out" if split == "dev" and self._holds_out else split, folder, manifest
            )
        if not _finished(self._sample):
            self._write_sample()
        train, assets = self.target.splits["train"], self.target.assets
        if not _finished(train):
            self._write_refined()
        if train != self._sample:
            watcher.prepared("refined", train, Dataset(train).manifest)
        if not _finished(assets):
            watcher.doing("preparing what the model needs of the training data")
            with storage.scratch() as folder:
                notes = self.preparer.make_assets(Dataset(train), Path(folder), parallel)
                if self._start:
                    notes |= carry_over(self._start, self.config, Path(folder))
                if self.config.model.custom:
                    copy_code(self.config.model, Path(folder))
                storage.upload(Path(folder), assets)
            storage.write_document(f"{assets}/{MANIFEST}", {"notes": notes})
        described = storage.read_document(f"{assets}/{MANIFEST}", AssetsManifest)
        watcher.prepared("assets", assets, described or {"notes": {}})

    def _write_split(self, split: str, folder: str, map: Map, watcher: Watcher) -> None:
        watcher.doing(f"preparing {split}")
        conversion, writer = self.conversion(split), ShardWriter(folder)
        audit = Audit(Task(self.config.task).scorer())
        for example in conversion.of(self.records(self.urls(split)), map):
            audit.add(example)
            writer.add(example)
            if writer.count % 100 == 0:
                watcher.doing(f"preparing {split}: {conversion.records:,} records")
        if not conversion.records and self._holds_out:
            raise UserError(
                f"data.holdout={self.config.data.holdout} leaves no question for {split}. "
                "Change it, add questions, or name data.dev."
            )
        if self._corpus and self._corpus.unread:
            conversion.counts["corpus: files that cannot be read"] = len(self._corpus.unread)
        urls = ", ".join(self.urls(split))
        _finish(
            writer,
            f"data.{split}: nothing in {urls} can be used." if urls else None,
            conversion.counts,
            records=conversion.records,
            **audit.finish(folder),
            skipped=conversion.skipped,
            first_skipped=conversion.first_skipped,
        )

    def _write_sample(self) -> None:
        """The questions whose hashes come first, so a seed's smaller samples lie in its larger."""
        train, shots = Dataset[Example](self._read["train"]), self.config.data.shots or 0
        ids = {str(example["id"]) for example in train}
        if len(ids) < shots:
            raise UserError(
                f"data.shots={shots}, but data.train has {len(ids):,} usable questions."
            )
        drawn = set(heapq.nsmallest(shots, ids, lambda one: storage.fingerprint([self._seed, one])))
        writer = ShardWriter(self._sample)
        for example in train:
            if str(example["id"]) in drawn:
                writer.add(example)
        writer.finish(sample=sorted(drawn))

    def _write_refined(self) -> None:
        source, counts = Dataset[Example](self._sample), Counter[str]()
        writer = ShardWriter(self.target.splits["train"])
        for example in self.preparer.refine(source, counts):
            writer.add(example)
        sample = source.manifest.get("sample")
        _finish(writer, "data.train gives no example.", counts, records=len(source), sample=sample)


def _finish(writer: ShardWriter, if_empty: str | None, counts: Counter[str], **notes: Any) -> None:
    listed = dict(sorted(counts.items()))
    if if_empty and not writer.count:
        raise UserError(if_empty + "".join(f"\n  {n:,} {reason}" for reason, n in listed.items()))
    writer.finish(counts=listed, **notes)

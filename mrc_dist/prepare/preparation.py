"""Writes the shards and assets that a run needs, unless the cache has them.

Each stage is keyed apart, by its files, the settings that matter to it and the code that reads
them, so a sweep prepares what its runs share only once.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, groupby, islice, product, starmap
from pathlib import Path

import numpy as np

from mrc_dist.confidence.counting import QuestionCount
from mrc_dist.confidence.unanswerable import withheld
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, as_files, field_name
from mrc_dist.formats.rows import peek, read_rows
from mrc_dist.prepare import identity
from mrc_dist.prepare.audit import Audit, shared_questions
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.prepare.identity import FilesByKey
from mrc_dist.prepare.teaching import Teach, TeacherPass
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.questions import with_passages
from mrc_dist.saved_models.folder import verify_model
from mrc_dist.saved_models.warm_start import extend_assets
from mrc_dist.settings import SPLITS, Config
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.tasks import task_named
from mrc_dist.tasks.custom import copy_code
from mrc_dist.tasks.schema import Compute, EvalExample, Example, Map, OnCores, on_one_thread
from mrc_dist.text.literacy import foreign_script

_SMALL_BYTES = 1 << 20  # less than this is converted before workers could have started
_LOOKED_AT = 20  # records, for their script
_READING_KEYS = [
    "data.encoding",
    "data.columns",
    "data.corpus",
    "data.text_encoding",
    "data.skip_bad_records",
]


class Listener:
    """Hears how preparation is going. This one ignores it."""

    def doing(self, text: str) -> None:
        """What the driver is busy with now."""

    def prepared(
        self, title: str, folder: str, manifest: schemas.Manifest | schemas.AssetsManifest
    ) -> None:
        pass


def cache_of(config: Config) -> str:
    return storage.resolve(config.data.cache or f"{config.output}/{layout.PREPARED}")


def _finished(folder: str) -> bool:
    return storage.exists(f"{folder}/{layout.MANIFEST}")


class Preparation:
    """Training data is converted, then perhaps sampled, then perhaps augmented.

    `earlier_code` lists versions of the reading code. What one of them has prepared is kept, so
    that runs finish with the data they began with. Only today's version is ever written.
    """

    def __init__(
        self, config: Config, files: FilesByKey, seed: int, earlier_code: Sequence[str] = ()
    ) -> None:
        self.config, self._files, self._seed = config, files, seed
        self._code = identity.reading_code(config.task)
        self._earlier_code = [code for code in earlier_code if code != self._code]
        self._kept: set[str] = set()  # the folders that one of them wrote
        self._inputs: dict[str, list[str]] = {}  # by folder, the config keys of the files it reads
        self.task = task_named(config.task)
        self.preparer = self.task.preparer(config, None)
        data = config.data
        self._corpus = Corpus([data.corpus], data.text_encoding) if data.corpus else None
        self._holds_out = not files["data.dev"]
        # What each config key contributes to a cache key. Files count by their identity.
        self._values: dict[str, object] = {**config.flat(), **identity.identities(files)}
        self._unlabelled = _unlabelled_urls(config, files)
        splits = (split for split in SPLITS if split == "train" or self.urls(split))
        self._converted = {split: self._split_folder(split) for split in splits}
        self._withheld = self._withheld_folder()
        train = self._converted["train"]
        if data.draws_sample and config.needs_training_data:
            train = self._folder("sample", ["data.shots"], [storage.name(train), seed])
        self._sample = train
        if self.preparer.augments and config.needs_training_data:
            train = self._folder("refined", [], storage.name(train))  # its released name
            self._inputs[train] = self._file_keys(self.preparer.example_keys(training=True))
        self._values["data.train"] = storage.name(train)
        self._start = None
        if config.train.init_from:  # the seeds take an ensemble's members in turn
            members = layout.model_folders(storage.resolve(config.train.init_from))
            self._start = members[(seed - 1) % len(members)]
        assets = self._folder("assets", self._asset_keys(), self._start)
        self._inputs[assets] = [key for key in self._inputs[assets] if key != "data.train"]
        withheld = {schemas.UNANSWERABLE: self._withheld} if self._withheld else {}
        self.target = schemas.Prepared(assets, self._converted | {"train": train} | withheld)

    @property
    def folders(self) -> list[str]:
        return list(self._inputs)

    @property
    def keeps_earlier_data(self) -> bool:
        return bool(self._kept)

    def _asset_keys(self) -> list[str]:
        keys, model = self.preparer.asset_keys(), self.config.model
        if model.custom:
            keys = [*keys, "model.code"]
        if self._start:
            model_keys = {key for key in self._values if key.startswith("model.")}
            model_keys -= {f"model.{key}" for key in model.keys_added_later}
            keys = [*keys, "train.init_from", *model_keys]
        return keys

    def _key_of(self, split: str) -> str:
        return "data.train" if split == "dev" and self._holds_out else f"data.{split}"

    def urls(self, split: str) -> list[str]:
        urls = [file.url for file in self._files[self._key_of(split)]]
        return urls + self._unlabelled if split == "train" else urls

    def _split_folder(self, split: str, kind: str | None = None) -> str:
        keys = [*_READING_KEYS, *self.preparer.example_keys(training=split == "train")]
        if self._holds_out and split != "test":
            keys.append("data.holdout")
        if split == "train" and self.config.distils:
            keys += ["train.teacher", "data.unlabelled"]
        content = [(file.sha256, file.read_as) for file in self._files[self._key_of(split)]]
        folder = self._folder(kind or ("train" if split == "train" else "questions"), keys, content)
        self._inputs[folder].append(self._key_of(split))
        return folder

    def _withheld_folder(self) -> str | None:
        """None without a corpus, or where dev is kept from a version that withheld nothing."""
        if not self._corpus:
            return None
        folder = self._split_folder("dev", schemas.UNANSWERABLE)
        if self._converted["dev"] in self._kept and folder not in self._kept:
            del self._inputs[folder]
            return None
        return folder

    def _folder(self, kind: str, keys: Sequence[str], source: object) -> str:
        values = {key: self._values[key] for key in keys}
        forms = [values]
        if self._corpus and "data.corpus" in keys:  # version 0.1 left out the documents' names
            forms.append(values | {"data.corpus": [f.sha256 for f in self._files["data.corpus"]]})

        def named(code: str, form: dict[str, object] = values) -> str:
            parts = [self.config.task, form, source]
            key = storage.fingerprint(parts if code == identity.UNRECORDED else [*parts, code])
            return f"{cache_of(self.config)}/{kind}-{key}"

        kept = next(filter(_finished, starmap(named, product(self._earlier_code, forms))), None)
        if kept:
            self._kept.add(kept)
        folder = kept or named(self._code)
        self._inputs[folder] = self._file_keys(keys)
        return folder

    def _file_keys(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key in self._files]

    def _require_inputs(self, folder: str) -> None:
        for key in self._inputs[folder]:
            # One missing shard leaves its whole range only remembered.
            if urls := [file.url for file in self._files[key] if file.stamp == identity.GONE]:
                url = next((url for url in urls if not storage.exists(url)), urls[0])
                raise UserError(f"{key}: {url} is gone, and is needed again. Restore it.")

    @contextmanager
    def _reading_for(self, folder: str) -> Iterator[None]:
        """Raises, and leaves no folder, unless the block read the very files that were hashed."""
        self._require_inputs(folder)
        yield
        try:
            for key in self._inputs[folder]:
                identity.require_unchanged(key, self._files[key], self.config)
        except UserError:
            if not _finished(folder):  # by another driver that shares the cache
                storage.remove(folder)
            raise

    def records(self, urls: list[str]) -> Iterator[Record]:
        data, files = self.config.data, self.task.files
        kinds = groupby(urls, self._unlabelled.__contains__)
        records: Iterator[Record] = (r for _, kind in kinds for r in files.all_records(kind, data))
        if self._corpus:
            records = with_passages(records, self._corpus, data.retrieved_passages, files)
        return (r._replace(unlabelled=True) if r.file in self._unlabelled else r for r in records)

    def convert(
        self, split: str, records: Iterable[Record], map: Map = map
    ) -> tuple[Iterator[Example], Conversion]:
        """The examples, and what counts them as they are read."""
        conversion = Conversion(self.preparer, self.config.data.skip_bad_records)
        if self._holds_out and split != "test":
            conversion.part = "kept" if split == "train" else "held out"
        examples = conversion.train_examples if split == "train" else conversion.eval_examples
        return examples(records, map), conversion

    def look_at_files(self) -> None:
        """Find a wrong format or encoding now, not after the splits before it."""
        if not _finished(self.target.assets):
            self._require_inputs(self.target.assets)
            for file in self._files.get("model.encoder", []):
                if storage.name(file.url) == layout.MODEL_SETTINGS:  # a model trained here
                    verify_model(file.url.rpartition("/")[0])
        for split, folder in self._converted.items():
            if not _finished(folder):
                self._require_inputs(folder)
                if split == "train" and self.config.data.columns:
                    for url in as_files(u for u in self.urls(split) if u not in self._unlabelled):
                        self._check_columns(url)
                for url in self.urls(split):
                    examples, _ = self.convert(split, islice(self.records([url]), 1))
                    list(examples)

    def require_readable(self) -> None:
        """A vocabulary of words is made of the data, but an encoder brings its own."""
        is_new = not (self._kept or identity.any_gone(self._files))
        if self.config.model.uses_encoder and is_new:
            for split in self._converted:
                for file in self._files[self._key_of(split)][:1]:
                    self._check_script(file.url)

    def _check_script(self, url: str) -> None:
        records, knows = islice(self.records([url]), _LOOKED_AT), self.preparer.inputs.knows()
        texts = (
            " ".join(self.preparer.passages(example)) or example["question_text"]
            for example in Conversion(self.preparer, skip_bad_records=True).eval_examples(records)
        )
        scripts = [foreign_script(text, knows) for text in texts]
        if len(scripts) == _LOOKED_AT and all(scripts):
            raise UserError(
                f"model.encoder cannot read {url}: its vocabulary lacks the {scripts[0]} "
                "script. Choose an encoder for that language."
            )

    def _check_columns(self, url: str) -> None:
        """A misspelt name of the labels would otherwise pass as data without labels."""
        data = self.config.data
        missing = set(map(field_name, data.columns)) - {"question", "id"}
        for row in read_rows(url, data.encoding, data.columns):  # any one may leave a field empty
            if not (missing := missing - peek(row).keys()):
                return
        raise UserError(f"data.columns: {url} has no column for {min(missing)}.")

    def run(
        self, parallel: Map, listener: Listener, teach: Teach, on_cores: OnCores = on_one_thread
    ) -> None:
        for split, folder in self._converted.items():
            if not _finished(folder):
                small = sum(map(storage.size, self.urls(split))) < _SMALL_BYTES
                self._write_split(split, folder, map if small else parallel, listener, teach)
            manifest = Dataset[Example](folder).manifest
            if split != "train":
                manifest["shared"] = shared_questions(folder, self._converted["train"])
            if split == "dev" and not manifest["labelled"]:
                raise UserError(
                    f"data.dev: no question in {', '.join(self.urls(split))} has an answer. "
                    "Files without answers belong in data.test."
                )
            title = "dev, held out" if split == "dev" and self._holds_out else split
            listener.prepared(title, folder, manifest)
        if self._withheld and not _finished(self._withheld):
            listener.doing("asking dev's questions without their own documents")
            self._write_withheld(self._withheld)
        if not _finished(self._sample):
            self._write_sample()
        train, assets = self.target.splits["train"], self.target.assets
        if not _finished(train):
            self._write_augmented()
        if train != self._sample:
            listener.prepared("augmented", train, Dataset[Example](train).manifest)
        if not _finished(assets):
            listener.doing("preparing what the model needs of the training data")
            self._write_assets(Compute(parallel, on_cores, listener.doing))
        if notes := storage.read_document(f"{assets}/{layout.MANIFEST}", schemas.AssetsManifest):
            listener.prepared("assets", assets, notes)

    def _taught(self, teach: Teach, listener: Listener) -> Iterator[Record]:
        key = storage.fingerprint([self._values["train.teacher"], self._code])
        teacher = TeacherPass(self.config, f"{cache_of(self.config)}/teacher-{key}")
        teacher.run(self.records(self.urls("train")), teach, listener.doing)
        return teacher.taught(self.records(self.urls("train")))

    def _write_split(
        self, split: str, folder: str, map: Map, listener: Listener, teach: Teach
    ) -> None:
        writer, audit = ShardWriter(folder), Audit(self.task.scorer)
        with self._reading_for(folder):
            taught = split == "train" and self.config.distils
            records = self._taught(teach, listener) if taught else self.records(self.urls(split))
            listener.doing(f"preparing {split}")
            examples, conversion = self.convert(split, records, map)
            for example in examples:
                audit.add(example)
                writer.add(example)
                if writer.count % 100 == 0:
                    listener.doing(f"preparing {split}: {conversion.records:,} records")
        if not conversion.records and self._holds_out:
            raise UserError(
                f"data.holdout={self.config.data.holdout} leaves no question for {split}. "
                "Change it, add questions, or name data.dev."
            )
        for cause in self._corpus.unread.values() if self._corpus else ():
            conversion.counts[f"corpus: a file is unread because {cause}"] += 1
        counts = dict(sorted(conversion.counts.items()))
        if not writer.count and (urls := ", ".join(self.urls(split))):
            raise UserError(f"data.{split}: nothing in {urls} can be used.{_listing(counts)}")
        summary = audit.finish(folder)
        summary |= {"counts": counts, "records": conversion.records}
        summary |= {"skipped": conversion.skipped, "first_skipped": conversion.first_skipped}
        writer.finish(**summary)

    def _write_withheld(self, folder: str) -> None:
        """As many as the calibration needs, and none if dev is too small for one."""
        assert self._corpus
        data, files, count = self.config.data, self.task.files, QuestionCount()
        for question in Dataset[EvalExample](self._converted["dev"]):
            if question["reference"] and "retrieved" in question:
                count.add(question["reference"])
        writer, audit = ShardWriter(folder), Audit(self.task.scorer)
        with self._reading_for(folder):
            records = files.all_records(self.urls("dev"), data)
            asked = withheld(
                records, count.to_ask_again(), self._corpus, data.retrieved_passages, files
            )
            examples, conversion = self.convert("dev", asked)
            for example in examples:
                audit.add(example)
                writer.add(example)
        writer.finish(**audit.finish(folder) | {"skipped": conversion.skipped})

    def _write_sample(self) -> None:
        """The questions whose hashes come first, so a seed's smaller samples lie in its larger.

        Only labelled ones count, and all others are kept.
        """
        train, shots = Dataset[Example](self._converted["train"]), self.config.data.shots or 0
        ids = {str(example["id"]) for example in train if not example.get("unlabelled")}
        if len(ids) < shots:
            raise UserError(
                f"data.shots={shots}, but data.train has {len(ids):,} usable questions."
            )
        drawn = set(heapq.nsmallest(shots, ids, lambda one: storage.fingerprint([self._seed, one])))
        writer = ShardWriter(self._sample)
        kept = np.array([str(one["id"]) in drawn or bool(one.get("unlabelled")) for one in train])
        for example in compress(train, kept):
            writer.add(example)
        asked = read_asked(self._converted["train"])[kept]
        writer.finish(sample=sorted(drawn), files=write_asked(self._sample, asked))

    def _write_augmented(self) -> None:
        source, counts = Dataset[Example](self._sample), Counter[str]()
        writer = ShardWriter(self.target.splits["train"])
        with self._reading_for(writer.folder):
            for example in self.preparer.augment(source, counts):
                writer.add(example)
        sample = source.manifest.get("sample")
        files = write_asked(writer.folder, read_asked(self._sample))
        counted = dict(sorted(counts.items()))
        writer.finish(counts=counted, records=len(source), sample=sample, files=files)

    def _write_assets(self, compute: Compute) -> None:
        train, assets = Dataset[Example](self.target.splits["train"]), self.target.assets
        stale = storage.exists(f"{assets}/{layout.VECTORS}")  # they may be what was damaged
        with storage.scratch() as scratch:
            folder = Path(scratch)
            with self._reading_for(assets):
                notes = self.preparer.make_assets(train, folder, compute)
                if self._start:
                    notes |= extend_assets(self._start, self.preparer, folder)
                if self.config.model.custom:
                    copy_code(self.config.model, folder)
            if not _finished(assets):  # by another driver that shares the cache
                manifest = schemas.AssetsManifest(
                    notes=notes, files=_publish(folder, assets, stale)
                )
                storage.write_document(f"{assets}/{layout.MANIFEST}", manifest)


def _publish(folder: Path, assets: str, replace_vectors: bool) -> checksums.Checksums:
    """Two drivers make the same files, but for Word2Vec's. Both then keep the first vectors."""
    files = checksums.of(str(folder), checksums.files_in(folder))
    for path in list(files):
        exclusive = path == layout.VECTORS and not replace_vectors
        try:
            storage.upload(folder / path, f"{assets}/{path}", exclusive=exclusive)
        except FileExistsError:
            files |= checksums.of(assets, [path])
    return files


def _unlabelled_urls(config: Config, files: FilesByKey) -> list[str]:
    """A file that is training data too keeps its labels."""
    labelled = {file.sha256 for file in files["data.train"]}
    unlabelled = files.get("data.unlabelled", []) if config.distils else []
    if config.data.draws_sample and (both := [f.url for f in unlabelled if f.sha256 in labelled]):
        raise UserError(
            f"data.unlabelled: {both[0]} is in data.train too, so the rows that data.shots leaves "
            "out would not be used. Put those into a file of their own."
        )
    return [file.url for file in unlabelled if file.sha256 not in labelled]


def _listing(counts: dict[str, int]) -> str:
    return "".join(f"\n  {count:,} {reason}" for reason, count in counts.items())

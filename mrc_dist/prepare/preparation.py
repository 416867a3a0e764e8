"""Writes the shards and assets that a run needs, unless the cache has them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress, groupby, islice
from pathlib import Path

import numpy as np

from mrc_dist.confidence.counting import QuestionCount
from mrc_dist.confidence.unanswerable import made_unanswerable
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, as_files, field_name
from mrc_dist.formats.rows import peek, read_rows
from mrc_dist.prepare import identity
from mrc_dist.prepare.audit import Audit, shared_questions
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.prepare.identity import FilesByKey
from mrc_dist.prepare.stages import Stages
from mrc_dist.prepare.teaching import Teach, taught
from mrc_dist.retrieval.corpus import ASKED, Corpus, Doing, readable_files, silently
from mrc_dist.retrieval.labels import Labeller
from mrc_dist.retrieval.reading import Cluster
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.retrieval.view import View
from mrc_dist.saved_models.folder import verify_model
from mrc_dist.saved_models.warm_start import extend_assets
from mrc_dist.settings import Config
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.store.folders import AssetsFolder, ModelFolder, is_written
from mrc_dist.store.schemas import UNANSWERABLE, Checksums
from mrc_dist.tasks import task_named
from mrc_dist.tasks.custom import copy_code
from mrc_dist.tasks.schema import Compute, EvalExample, Example, Map, OnCores, on_one_thread
from mrc_dist.text.literacy import foreign_script

_SMALL_BYTES = 1 << 20  # less than this is converted before workers could have started
_LOOKED_AT = 20  # records, for their script

OpenSearch = Callable[[Config, Corpus, Doing], Retriever]


class Listener:
    """Hears how preparation is going. This one ignores it."""

    def doing(self, text: str) -> None:
        """What the driver is busy with now."""

    def prepared(
        self, title: str, folder: str, manifest: schemas.Manifest | schemas.AssetsManifest
    ) -> None:
        pass


class Preparation:
    def __init__(
        self,
        config: Config,
        files: FilesByKey,
        seed: int,
        earlier: schemas.PreparedNames | None = None,
    ) -> None:
        self.config, self._files, self._seed = config, files, seed
        self.task = task_named(config.task)
        self.preparer = self.task.preparer(config, None)
        self.stages = Stages(self.preparer, files, seed, earlier or {})
        self.target, self._folders = self.stages.target, self.stages.folders
        data = config.data
        self._corpus = (
            _corpus_of(storage.resolve(data.corpus), config, files) if data.corpus else None
        )
        self._search: Retriever | None = None
        self._unlabelled = _unlabelled_urls(config, files)

    def urls(self, split: str) -> list[str]:
        urls = [file.url for file in self._files[self.stages.key_of(split)]]
        return urls + self._unlabelled if split == "train" else urls

    def _lacks(self, stage: str) -> bool:
        return stage in self._folders and not is_written(self._folders[stage])

    def _require_inputs(self, stage: str) -> None:
        for key in self.stages.inputs[stage]:
            # One missing shard leaves its whole range only remembered.
            if urls := [file.url for file in self._files[key] if file.stamp == identity.GONE]:
                url = next((url for url in urls if not storage.exists(url)), urls[0])
                raise UserError(f"{key}: {url} is gone, and is needed again. Restore it.")

    @contextmanager
    def _reading_for(self, stage: str) -> Iterator[None]:
        """Raises, and leaves no folder, unless the block read the very files that were hashed."""
        self._require_inputs(stage)
        yield
        try:
            for key in self.stages.inputs[stage]:
                identity.require_unchanged(key, self._files[key], self.config)
        except UserError:
            if self._lacks(stage):  # or another driver that shares the cache has finished it
                storage.remove(self._folders[stage])
            raise

    def _retriever(
        self, doing: Doing = silently, cluster: Cluster | None = None
    ) -> Retriever | None:
        """By words alone, until `run` opens the search that the config names."""
        if self._corpus and not self._search:
            self._corpus.update(doing, cluster)
            self._search = Retriever(self._corpus, self.config.data.retrieved_passages)
        return self._search

    def records(self, urls: list[str], training: bool = False) -> Iterator[Record]:
        data, files = self.config.data, self.task.files
        kinds = groupby(urls, self._unlabelled.__contains__)
        records: Iterator[Record] = (r for _, kind in kinds for r in files.all_records(kind, data))
        if retriever := self._retriever():
            records = retriever.with_passages(records, files)
            if files.trains_search:
                records = Labeller(retriever.corpus.view).labelled(records)
            elif training and files.answers_are_quoted:
                labeller = Labeller(retriever.corpus.view)
                records = (labeller.with_named_passage(record, files) for record in records)
        return (r._replace(unlabelled=True) if r.file in self._unlabelled else r for r in records)

    def convert(
        self, split: str, records: Iterable[Record], map: Map = map
    ) -> tuple[Iterator[Example], Conversion]:
        """The examples, and what counts them as they are read."""
        conversion = Conversion(self.preparer, self.config.data.skip_bad_records)
        if self.stages.holds_out and split != "test":
            conversion.part = "kept" if split == "train" else "held out"
        examples = conversion.train_examples if split == "train" else conversion.eval_examples
        return examples(records, map), conversion

    def look_at_files(self, doing: Doing = silently, cluster: Cluster | None = None) -> None:
        """Find a wrong format or encoding now, not after the splits before it."""
        if self._lacks("assets"):
            self._require_inputs("assets")
            for file in self._files.get("model.encoder", []):
                if storage.name(file.url) == layout.MODEL_SETTINGS:  # a model trained here
                    verify_model(ModelFolder(file.url.rpartition("/")[0]))
        for split in filter(self._lacks, self.stages.splits):
            self._require_inputs(split)
            self._retriever(doing, cluster)
            if split == "train" and self.config.data.columns:
                for url in as_files(u for u in self.urls(split) if u not in self._unlabelled):
                    self._check_columns(url)
            for url in self.urls(split):
                examples, _ = self.convert(split, islice(self.records([url]), 1))
                list(examples)

    def require_readable(self) -> None:
        """A vocabulary of words is made of the data, but an encoder brings its own."""
        is_new = not (self.stages.kept or identity.any_gone(self._files))
        if self.config.model.uses_encoder and is_new:
            for split in self.stages.splits:
                for file in self._files[self.stages.key_of(split)][:1]:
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
        self,
        parallel: Map,
        listener: Listener,
        teach: Teach,
        on_cores: OnCores = on_one_thread,
        open_search: OpenSearch | None = None,
    ) -> None:
        if stage := next(filter(self._lacks, [*self.stages.splits, UNANSWERABLE]), None):
            self._require_inputs(stage)
            if (words := self._retriever(listener.doing)) and open_search:
                self._search = open_search(self.config, words.corpus, listener.doing)
        for split in self.stages.splits:
            if self._lacks(split):
                small = sum(map(storage.size, self.urls(split))) < _SMALL_BYTES
                self._write_split(split, map if small else parallel, listener, teach)
            self._show_split(split, listener)
        if self._lacks(UNANSWERABLE):
            listener.doing("asking dev's questions without their own documents")
            self._write_unanswerable()
        if self._lacks("sample"):
            self._write_sample()
        if self._lacks("augmented"):
            self._write_augmented()
        if augmented := self._folders.get("augmented"):
            listener.prepared("augmented", augmented, Dataset[Example](augmented).manifest)
        if self._lacks("assets"):
            listener.doing("preparing what the model needs of the training data")
            self._write_assets(Compute(parallel, on_cores, listener.doing))
        if notes := AssetsFolder(self.target.assets).manifest.read():
            listener.prepared("assets", self.target.assets, notes)
        self._search = None  # its models would hold their memory while the runs train

    def _show_split(self, split: str, listener: Listener) -> None:
        manifest = Dataset[Example](folder := self._folders[split]).manifest
        if split != "train":
            manifest["shared"] = shared_questions(folder, self._folders["train"])
        if split == "dev" and not manifest["labelled"]:
            raise UserError(
                f"data.dev: no question in {', '.join(self.urls(split))} has an answer. "
                "Files without answers belong in data.test."
            )
        title = "dev, held out" if split == "dev" and self.stages.holds_out else split
        listener.prepared(title, folder, manifest)

    def _write_split(self, split: str, map: Map, listener: Listener, teach: Teach) -> None:
        writer, audit = ShardWriter(self._folders[split]), Audit(self.task.scorer)
        with self._reading_for(split):
            read = partial(self.records, self.urls(split), split == "train")
            if split == "train" and self.config.distils:
                records = taught(self.config, self.stages.teacher, read, teach, listener.doing)
            else:
                records = read()
            listener.doing(f"preparing {split}")
            examples, conversion = self.convert(split, records, map)
            for example in examples:
                audit.add(example)
                writer.add(example)
                if writer.count % 100 == 0:
                    listener.doing(f"preparing {split}: {conversion.records:,} records")
        if not conversion.records and self.stages.holds_out:
            raise UserError(
                f"data.holdout={self.config.data.holdout} leaves no question for {split}. "
                "Change it, add questions, or name data.dev."
            )
        for cause in self._corpus.unread.values() if self._corpus else ():
            conversion.counts[f"corpus: a file is unread because {cause}"] += 1
        counts = dict(sorted(conversion.counts.items()))
        if not writer.count and (urls := ", ".join(self.urls(split))):
            raise UserError(f"data.{split}: nothing in {urls} can be used.{_listing(counts)}")
        summary = audit.finish(writer.folder)
        summary |= {"counts": counts, "records": conversion.records}
        summary |= {"skipped": conversion.skipped, "first_skipped": conversion.first_skipped}
        if self._search:
            summary["retrieval"] = self._search.retrieval.model_dump()
        writer.finish(**summary)

    def _write_unanswerable(self) -> None:
        """As many as the calibration needs, and none if dev is too small for one."""
        folder, files, count = self._folders[UNANSWERABLE], self.task.files, QuestionCount()
        for question in Dataset[EvalExample](self._folders["dev"]):
            if question["reference"] and "retrieved" in question:
                count.add(question["reference"])
        writer, audit = ShardWriter(folder), Audit(self.task.scorer)
        with self._reading_for(UNANSWERABLE):
            retriever = self._retriever()
            assert retriever
            records = files.all_records(self.urls("dev"), self.config.data)
            asked = made_unanswerable(records, count.to_ask_again(), retriever, files)
            examples, conversion = self.convert("dev", asked)
            for example in examples:
                audit.add(example)
                writer.add(example)
        writer.finish(**audit.finish(folder) | {"skipped": conversion.skipped})

    def _write_sample(self) -> None:
        """The questions whose hashes come first, so a seed's smaller samples lie in its larger.

        Only labelled ones count, and all others are kept.
        """
        train, shots = Dataset[Example](self._folders["train"]), self.config.data.shots or 0
        ids = {str(example["id"]) for example in train if not example.get("unlabelled")}
        if len(ids) < shots:
            raise UserError(
                f"data.shots={shots}, but data.train has {len(ids):,} usable questions."
            )
        drawn = set(heapq.nsmallest(shots, ids, lambda one: storage.fingerprint([self._seed, one])))
        writer = ShardWriter(self._folders["sample"])
        kept = np.array([str(one["id"]) in drawn or bool(one.get("unlabelled")) for one in train])
        for example in compress(train, kept):
            writer.add(example)
        asked = read_asked(self._folders["train"])[kept]
        writer.finish(sample=sorted(drawn), files=write_asked(writer.folder, asked))

    def _write_augmented(self) -> None:
        source, counts = Dataset[Example](self.stages.unaugmented), Counter[str]()
        writer = ShardWriter(self.target.splits["train"])
        with self._reading_for("augmented"):
            for example in self.preparer.augment(source, counts):
                writer.add(example)
        sample = source.manifest.get("sample")
        files = write_asked(writer.folder, read_asked(source.folder))
        counted = dict(sorted(counts.items()))
        writer.finish(counts=counted, records=len(source), sample=sample, files=files)

    def _write_assets(self, compute: Compute) -> None:
        train, assets = Dataset[Example](self.target.splits["train"]), self.target.assets
        stale = storage.exists(f"{assets}/{layout.VECTORS}")  # they may be what was damaged
        with storage.scratch() as scratch:
            folder = Path(scratch)
            with self._reading_for("assets"):
                notes = self.preparer.make_assets(train, folder, compute)
                if self.preparer.searches_corpus and (retriever := self._retriever()):
                    _write_corpus(retriever.corpus.view, folder / layout.CORPUS)
                if self.stages.start:
                    notes |= extend_assets(self.stages.start, self.preparer, folder)
                if self.config.model.custom:
                    copy_code(self.config.model, folder)
            if self._lacks("assets"):  # or another driver that shares the cache has finished them
                files = _publish(folder, assets, stale)
                AssetsFolder(assets).manifest.write({"notes": notes, "files": files})


def _publish(folder: Path, assets: str, replace_vectors: bool) -> Checksums:
    """Two drivers make the same files, but for Word2Vec's. Both then keep the first vectors."""
    files = checksums.of(str(folder), checksums.files_in(folder))
    for path in list(files):
        exclusive = path == layout.VECTORS and not replace_vectors
        try:
            storage.upload(folder / path, f"{assets}/{path}", exclusive=exclusive)
        except FileExistsError:
            files |= checksums.of(assets, [path])
    return files


def _write_corpus(view: View, path: Path) -> None:
    passages = view.fetch(view.rows["entry"].tolist())
    path.write_bytes(storage.to_json([(entry, one.titled) for entry, one in passages.items()]))


def _corpus_of(path: str, config: Config, files: identity.FilesByKey) -> Corpus:
    asked = [file.url for key in identity.QUESTION_KEYS for file in files.get(key, [])]
    sheets = {url for url in readable_files(path) if identity.is_sheet_in(path, url)}
    later = sheets - {file.url for file in files["data.corpus"]}
    left_out = dict.fromkeys(later, "the output was begun without it")
    return Corpus([path], config.data.text_encoding, left_out | dict.fromkeys(asked, ASKED))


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

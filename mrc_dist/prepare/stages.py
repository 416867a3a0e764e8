"""Names the folder of each stage of a run's preparation.

A name is a hash of the stage's files, the settings that matter to it and the code that reads them,
so a sweep prepares what its runs share only once.
"""

from collections.abc import Iterable, Sequence

from mrc_dist.prepare import identity
from mrc_dist.prepare.files import has_files_by_seed
from mrc_dist.prepare.identity import FilesByKey
from mrc_dist.settings import SPLITS, Config
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import ModelFolder, is_written, model_folders
from mrc_dist.store.schemas import UNANSWERABLE
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Preparer

_READING_KEYS = [
    "data.encoding",
    "data.columns",
    "data.corpus",
    "data.embedder",
    "data.reranker",
    "data.text_encoding",
    "data.skip_bad_records",
]


def cache_of(config: Config) -> str:
    return storage.resolve(config.data.cache or f"{config.output}/{layout.PREPARED}")


class Stages:
    """Each split is converted. Training's is then perhaps sampled, and perhaps augmented.

    A stage keeps the first of its `earlier` folders that is still there, so that a cell's runs
    finish with the data that they began with, whichever code read it.
    """

    def __init__(
        self, preparer: Preparer, files: FilesByKey, seed: int, earlier: schemas.PreparedNames
    ) -> None:
        config = self._config = preparer.config
        self._preparer, self._files, self._seed, self._earlier = preparer, files, seed, earlier
        self._values: dict[str, object] = {**config.flat(), **identity.identities(files)}
        self.holds_out = not files["data.dev"]  # dev then comes from the training files
        self.folders: dict[str, str] = {}  # by stage
        self.inputs: dict[str, list[str]] = {}  # by stage, the config keys of the files it reads
        self.kept: set[str] = set()  # the stages whose folders other code wrote
        self._of_this_seed = {"sample", *(["train"] if has_files_by_seed(config) else [])}
        self.splits = [split for split in SPLITS if split != "test" or files["data.test"]]
        for split in self.splits:
            self._add_split(split, "train" if split == "train" else "questions", split)
        if config.data.corpus and not task_named(config.task).files.trains_search:
            self._add_split(UNANSWERABLE, UNANSWERABLE, "dev")
            if "dev" in self.kept and UNANSWERABLE not in self.kept:  # it would not fit that dev
                del self.folders[UNANSWERABLE]
        self.train = "train"  # the last stage of the training data
        if config.needs_training_data and config.data.draws_sample:
            self._add_to_train("sample", ["data.shots"], seed)
        self.unaugmented = self.folders[self.train]
        if config.needs_training_data and preparer.augments:
            self._add_to_train("augmented", [], None)
            self.inputs["augmented"] = self._file_keys(preparer.example_keys(training=True))
        self.start: ModelFolder | None = None  # for `train.init_from`
        self._add_assets()

    @property
    def target(self) -> schemas.Prepared:
        splits = (split for split in (*SPLITS, UNANSWERABLE) if split in self.folders)
        folders = {split: self.folders[split] for split in splits}
        return schemas.Prepared(
            self.folders["assets"], folders | {"train": self.folders[self.train]}
        )

    @property
    def teacher(self) -> str:
        """The folder of its pass, whose parts are named by the texts that it reads."""
        code = identity.reading_code(self._config.task, has_corpus=False)
        key = storage.fingerprint([self._values["train.teacher"], code])
        return f"{cache_of(self._config)}/teacher-{key}"

    def key_of(self, split: str) -> str:
        return "data.train" if split == "dev" and self.holds_out else f"data.{split}"

    def _add_split(self, stage: str, kind: str, split: str) -> None:
        keys = [*_READING_KEYS, *self._preparer.example_keys(training=split == "train")]
        if self.holds_out and split != "test":
            keys.append("data.holdout")
        if split == "train" and self._config.distils:
            keys += ["train.teacher", "data.unlabelled"]
        self._add(stage, kind, keys, [file.identity for file in self._files[self.key_of(split)]])
        self.inputs[stage].append(self.key_of(split))

    def _add_to_train(self, stage: str, keys: list[str], seed: int | None) -> None:
        if self.train in self._of_this_seed:
            self._of_this_seed.add(stage)
        self._add(stage, stage, keys, [storage.name(self.folders[self.train]), seed])
        self.train = stage

    def _add_assets(self) -> None:
        config, keys, member, corpus = self._config, self._preparer.asset_keys(), None, None
        if config.data.corpus and self._preparer.searches_corpus:
            keys = [*keys, "data.corpus", "data.text_encoding"]
            corpus = storage.name(self.folders["dev"])  # whose entries it must have
        if config.model.custom:
            keys = [*keys, "model.code"]
        if config.train.init_from:  # the seeds take an ensemble's members in turn
            members = model_folders(storage.resolve(config.train.init_from))
            member = (self._seed - 1) % len(members)
            self.start = members[member]
            keys = [*keys, "train.init_from", *(k for k in self._values if k.startswith("model."))]
        train = storage.name(self.folders[self.train]) if "data.train" in keys else None
        if self.start or (train and self.train in self._of_this_seed):
            self._of_this_seed.add("assets")
        keys = [key for key in keys if key != "data.train"]
        self._add("assets", "assets", keys, [train, member, corpus])

    def _add(self, stage: str, kind: str, keys: Sequence[str], source: object) -> None:
        config, cache = self._config, cache_of(self._config)
        code = identity.reading_code(config.task, bool(config.data.corpus))
        values = {key: self._values[key] for key in keys}
        fresh = f"{cache}/{kind}-{storage.fingerprint([config.task, values, source, code])}"
        seeds = [str(self._seed)] if stage in self._of_this_seed else self._earlier
        names = (name for seed in seeds for name in self._earlier.get(seed, {}).get(stage, []))
        earlier = (f"{cache}/{storage.name(name)}" for name in dict.fromkeys(names))
        self.folders[stage] = next(filter(is_written, earlier), fresh)
        self.inputs[stage] = self._file_keys(keys)
        if self.folders[stage] != fresh:
            self.kept.add(stage)

    def _file_keys(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key in self._files]

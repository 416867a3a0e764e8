"""The config keys that every task shares. docs/settings.md describes them."""

import ast
import codecs
import functools
import os
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo


def _listed(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    try:
        return float(value) if isinstance(value, str) else value  # so that 1e4 is a count
    except ValueError:
        return value


Listed = BeforeValidator(_listed)
Natural = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Width = Annotated[Count, Field(le=2**16)]
Depth = Annotated[Count, Field(le=1000)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Location = Annotated[str, Field(min_length=1)]
Patterns = Annotated[list[Location], Listed]
Flat = dict[str, JsonValue]  # settings under their dotted keys

SECTIONS = ("data", "model", "train", "resources")
SPLITS = ("train", "dev", "test")
SEED, SHOTS = "%seed%", "%shots%"
RETRIEVED_PASSAGES = 3
AUTO = "auto"


def is_auto(name: object) -> bool:
    """Whether a model's name leaves the choice to us. A folder of that name comes first."""
    return name == AUTO and not os.path.isdir(AUTO)


def dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """{"model": {"dropout": 0}} as {"model.dropout": 0}."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key in SECTIONS and isinstance(value, dict | None):
            flat |= {f"{key}.{name}": inner for name, inner in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    def unread(self) -> dict[str, str]:
        """The keys that the others leave without effect, each with the setting that it needs."""
        return {}


def needing(setting: str, keys: str, unmet: object) -> dict[str, str]:
    """For `unread`: if `unmet` is true, each of the space-separated `keys` needs `setting`."""
    return dict.fromkeys(keys.split() if unmet else [], setting)


class DataSettings(Settings):
    word_keys: ClassVar[tuple[str, ...]] = ()  # they have no effect on a model with an encoder

    train: Patterns = []
    dev: Patterns = []
    test: Patterns = []
    unlabelled: Patterns = []
    encoding: str = "utf-8"
    text_encoding: str = "utf-8"
    corpus: Location | None = None
    embedder: Location | None = None
    reranker: Location | None = None
    columns: dict[str, str] = {}
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.1
    shots: Count | None = None
    skip_bad_records: bool = False
    cache: Location | None = None

    @field_validator("encoding", "text_encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("is not a text encoding; try utf-8 or gb18030") from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _placeholders(self) -> Self:
        for key, patterns in self.files().items():
            if key != "train" and any(SEED in pattern for pattern in patterns):
                raise ValueError(f"only train may hold {SEED}: all seeds share {key}")
            if self.shots is None and any(SHOTS in pattern for pattern in patterns):
                raise ValueError(f"{key} holds {SHOTS}, so set data.shots")
        if not self.dev and any(SEED in pattern for pattern in self.train):
            raise ValueError(f"train holds {SEED}, so name data.dev, which all seeds share")
        if self.unlabelled and not (self.train or self.dev):
            raise ValueError("unlabelled cannot be scored, so name data.dev or data.train too")
        return self

    @property
    def draws_sample(self) -> bool:
        """Not if the files' names hold the number of shots: those are samples already."""
        return self.shots is not None and not any(SHOTS in pattern for pattern in self.train)

    @property
    def retrieved_passages(self) -> int:
        """How many a question gets from a corpus."""
        return RETRIEVED_PASSAGES

    def files(self) -> dict[str, list[str]]:
        corpus = {"corpus": [self.corpus]} if self.corpus else {}
        unlabelled = {"unlabelled": self.unlabelled} if self.unlabelled else {}
        return {split: getattr(self, split) for split in SPLITS} | corpus | unlabelled

    def unread(self) -> dict[str, str]:
        questions = (*SPLITS, "unlabelled")
        reads_text = any(files for key, files in self.files().items() if key not in questions)
        text = "a corpus, a dictionary or vectors (the questions' key is data.encoding)"
        return {
            **needing("data.dev=null", "holdout", self.dev),
            **needing("data.corpus", "embedder reranker", not self.corpus),
            **needing(text, "text_encoding", not reads_text),
        }


class ModelSettings(Settings):
    """Subclass this in a task's schema.py. `type` names a module in the models/ beside it."""

    weight_shape_keys: ClassVar[tuple[str, ...]] = ()  # `train.init_from` checks that they match

    type: str
    dropout: Share = 0.0
    options: dict[str, JsonValue] = {}  # for a model that has settings of its own

    @classmethod
    @functools.cache
    def built_in(cls) -> dict[str, list[str]]:
        """For each `type`, the `KEYS` of its module. Importing that would load torch."""
        folder = Path(sys.modules[cls.__module__].__file__ or "").with_name("models")
        return {
            path.stem: ast.literal_eval(statement.value).split()
            for path in sorted(folder.glob("*.py"))
            for statement in ast.parse(path.read_bytes()).body
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "KEYS"
        }

    @field_validator("type")
    @classmethod
    def _known_type(cls, value: str) -> str:
        module, _, name = value.partition(":")
        names_class = all(part.isidentifier() for part in [*module.split("."), name])
        if value not in cls.built_in() and not names_class:
            raise ValueError(
                f"should be one of {', '.join(cls.built_in())}, or name your own model, as in "
                "package.module:Class"
            )
        return value

    @property
    def declared_keys(self) -> list[str]:
        """The model's `KEYS`. A user's own class takes those of the task's default model."""
        default = self.__class__.model_fields["type"].default
        return self.built_in()[default if self.custom else self.type]

    @property
    def uses_encoder(self) -> bool:
        """Whether the model reads a pretrained encoder's tokens, rather than words."""
        return False

    @property
    def generates(self) -> bool:
        return self.type == "generative"

    @property
    def adapter_rank(self) -> int | None:
        """That of LoRA, where the model has adapters."""
        return None

    def reading_words(self) -> str:
        """The setting with which the task reads words, rather than an encoder's tokens."""
        if "embedding" in self.declared_keys:
            return "model.encoder=null"
        return self._type_that_reads("embedding")

    def unread(self) -> dict[str, str]:
        """A key that no model declares is the task's. A user's own class may read any key."""
        if self.custom:
            return {}
        keys = dict.fromkeys(chain(*self.built_in().values(), ["options"]))
        return {key: self._type_that_reads(key) for key in keys if key not in self.declared_keys}

    def _type_that_reads(self, key: str) -> str:
        kinds = [kind for kind, keys in self.built_in().items() if key in keys]
        return f"model.type={' or '.join(kinds) or 'package.module:Class'}, not {self.type}"

    def module(self) -> str:
        return f"{self.__module__.rpartition('.')[0]}.models.{self.type}"

    @property
    def custom(self) -> bool:
        return ":" in self.type

    def code(self) -> Path:
        """The module's file or its package's folder, found as `python -m` would find it."""
        package = self.type.partition(":")[0].partition(".")[0]
        spec = PathFinder.find_spec(package, [os.getcwd(), *sys.path])
        places = spec and [*(spec.submodule_search_locations or []), spec.origin]
        return Path(places[0] if places and places[0] else f"{package}.py").absolute()

    def files(self) -> dict[str, list[str]]:
        if not self.custom:
            return {}
        return {"code": [f"{self.code()}/**/*.py" if self.code().is_dir() else str(self.code())]}

    def on_hub(self) -> dict[str, str]:
        """The keys that name a model on the hub, with those names."""
        return {}


class TrainSettings(Settings):
    init_from: Location | None = None
    teacher: Location | None = None
    teacher_weight: Annotated[float, Field(gt=0, le=1)] = 0.5
    trust_code: bool = False
    epochs: Count = 7
    min_steps: Natural = 0
    max_steps: Natural | None = None
    batch_size: Count = 32
    lr: Positive = 1e-3
    schedule: Literal["constant", "linear"] = "constant"
    warmup: Share = 0.0
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    clip: Positive | None = None
    keep: Literal["best", "last"] = "best"
    score_start: bool = False
    save_model: bool = True
    eval_every: Literal["epoch", "end"] | Count = "epoch"
    eval_batch_size: Count = 32
    patience: Count | None = None
    log_every: Count = 10
    checkpoint_every: Count | None = None
    checkpoint_minutes: Literal["auto"] | Positive = "auto"
    keep_checkpoints: Count = 2

    def unread(self) -> dict[str, str]:
        selecting = "patience keep" if self.keep == "best" and not self.score_start else "patience"
        training = """epochs min_steps batch_size lr schedule warmup weight_decay clip keep patience
        score_start eval_every log_every checkpoint_every checkpoint_minutes keep_checkpoints
        teacher"""
        return {
            **needing("train.teacher", "teacher_weight trust_code", not self.teacher),
            **needing("train.eval_every=epoch or a number", selecting, self.eval_every == "end"),
            **needing("train.max_steps above 0", training, self.max_steps == 0),
        }


class Resources(Settings):
    workers: Count | tuple[Count, Count] = 1
    cpus_per_worker: Literal["auto"] | Count = "auto"
    gpus_per_worker: Literal["auto"] | Annotated[float, Field(ge=0, le=1)] = "auto"
    zero_stage: Literal["auto"] | Annotated[int, Field(ge=0, le=3)] = "auto"
    offload: bool = False
    accumulation: Annotated[Count, Field(le=2**16)] = 1
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    kernels: Literal["auto", "triton"] = "auto"
    retries: Natural = 3
    timeout: Annotated[Count, Field(le=9 * 10**9)] = 1800  # Python's timers hold no more
    cache_gb: Annotated[float, Field(ge=0)] = 10.0
    deepspeed: dict[str, JsonValue] = {}  # as config/deepspeed.py has read and checked it

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"deepspeed"}))

    def stage_on(self, workers: int) -> int:
        """With one worker there is nothing to split. Stage 2 offloads the gradient too."""
        if self.zero_stage == "auto":
            return 2 if self.offload else int(workers > 1)
        return self.zero_stage

    @property
    def worker_range(self) -> tuple[int, int]:
        return self.workers if isinstance(self.workers, tuple) else (self.workers, self.workers)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        fewest, most = self.worker_range
        if fewest > most:
            raise ValueError(f"workers is a range from fewest to most; use [{most}, {fewest}]")
        if self.offload and self.zero_stage == 0:
            raise ValueError("offload needs a zero_stage above 0")
        if most > 1 and self.gpus_per_worker not in ("auto", 0, 1):
            raise ValueError(
                "two workers of one run cannot share a GPU; set gpus_per_worker=1 or workers=1"
            )
        return self


class Config(Settings):
    """One cell of an experiment. Each task narrows `data`, `model` and `train`."""

    task: str
    output: Location = "runs/experiment"
    seeds: Annotated[list[Annotated[Natural, Field(lt=2**32)]], Listed, Field(min_length=1)] = [1]
    baseline: str | None = None
    select: Annotated[list[str], Listed] = []
    # They belong to the command, so they are in no stored config and not in `flat`.
    trackers: Annotated[list[Literal["mlflow"]], Listed, Field(exclude=True)] = []
    data: DataSettings = DataSettings()
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    resources: Resources = Resources()

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("holds a seed twice")
        return sorted(seeds)

    @property
    def chooses_on_dev(self) -> bool:
        """Whether dev picks among several weights, which flatters those that it picks."""
        train = self.train
        scores_often = self.needs_training_data and (train.eval_every != "end" or train.score_start)
        return bool(self.select or (train.keep == "best" and scores_often))

    @property
    def needs_training_data(self) -> bool:
        return not (self.train.max_steps == 0 and self.model.uses_encoder and self.data.dev)

    @property
    def distils(self) -> bool:
        return bool(self.train.teacher) and self.train.max_steps != 0

    def files(self) -> dict[str, list[str]]:
        """The keys that name input files. Their content, not their path, identifies a run."""
        sections = {"data": self.data.files(), "model": self.model.files()}
        models = {"init_from": self.train.init_from, "teacher": self.train.teacher}
        sections["train"] = {key: [model] for key, model in models.items() if model}
        search = {"embedder": self.data.embedder, "reranker": self.data.reranker}
        sections["data"] |= {key: [one] for key, one in search.items() if one and not is_auto(one)}
        if not self.needs_training_data:
            sections["data"]["train"] = []
        return dotted(sections)

    def unread(self) -> dict[str, str]:
        sections = {"data": self.data, "model": self.model, "train": self.train}
        unread = dotted({name: section.unread() for name, section in sections.items()})
        untrained = not self.needs_training_data
        unread |= needing("train.max_steps above 0", "data.train", untrained)
        unread |= needing("train.teacher", "data.unlabelled", not self.distils)
        unread |= needing("another model.type", "train.teacher_weight", self.model.generates)
        if self.data.reranker:
            unread.pop("train.trust_code", None)
        if self.model.uses_encoder:
            unread |= {f"data.{key}": self.model.reading_words() for key in self.data.word_keys}
        return unread

    def flat(self) -> Flat:
        """Every setting as a JSON value under its dotted key."""
        return dotted(self.model_dump(mode="json"))

    @classmethod
    def from_flat(cls, flat: Mapping[str, object]) -> Self:
        nested: dict[str, Any] = {}
        for key, value in flat.items():
            section, _, name = key.partition(".")
            if name:
                nested.setdefault(section, {})[name] = value
            else:
                nested[key] = value
        return cls.model_validate(nested)

    @classmethod
    def dotted_fields(cls) -> dict[str, FieldInfo]:
        fields: dict[str, FieldInfo] = {}
        for key, field in cls.model_fields.items():
            inner = getattr(field.annotation, "model_fields", None)
            fields |= {f"{key}.{name}": f for name, f in inner.items()} if inner else {key: field}
        return fields

"""A config and its overrides, as an experiment of checked cells. Nothing heavy is imported."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

import yaml
from pydantic import ValidationError

from mrc_dist.config import recipes, sweep
from mrc_dist.errors import UserError
from mrc_dist.settings import Config
from mrc_dist.tasks import TASKS, Task

# Keys that change where and how fast a run is trained, but not what is learned.
_INCIDENTAL = (
    "output",
    "seeds",
    "baseline",
    "resources.",
    "data.cache",
    "train.eval_batch_size",
    "train.log_every",
    "train.checkpoint_",
    "train.keep_checkpoints",
)


def identifies(key: str) -> bool:
    return not key.startswith(_INCIDENTAL)


@dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]  # its value on each axis of the sweep
    config: Config


@dataclass(frozen=True)
class Experiment:
    name: str
    cells: list[Cell]
    swept: frozenset[str]

    @property
    def config(self) -> Config:
        """For the keys that all cells share: task, output, seeds and resources."""
        return self.cells[0].config


def split_arguments(arguments: Iterable[str]) -> tuple[list[str], dict[str, Any]]:
    """The configs and the `key=value` overrides. Plain values stay text, for their key to type."""
    names, overrides = [], {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if equals and not Path(argument).is_file():
            overrides[key.strip()] = read_value(text)
        else:
            names.append(argument)
    if not names:
        raise UserError(f"Name a YAML file, or a recipe: {', '.join(recipes.recipe_names())}.")
    return names, overrides


def read_value(text: str) -> Any:
    if text == "null" or text[:1] in ("[", "{", '"'):
        with suppress(ValueError):
            return json.loads(text)
        with suppress(yaml.YAMLError):  # [a, b] needs no quotes; what fails here may be a glob
            return yaml.safe_load(text)
    return text


def load_experiments(names: Sequence[str], overrides: Mapping[str, Any]) -> list[Experiment]:
    """With several configs, `output` is their parent, and a key goes to those that have it."""
    overrides = recipes.dotted(dict(overrides))
    drafts = [_Draft(name, overrides) for name in names]
    for key, value in overrides.items():
        for draft in [draft for draft in drafts if draft.knows(key)] or drafts:
            nested = key == "output" and value and len(drafts) > 1
            draft.override(key, f"{value}/{draft.name}" if nested else value)
    experiments = [draft.finish() for draft in drafts]
    for label, values in (
        ("name", [experiment.name for experiment in experiments]),
        ("output", [experiment.config.output for experiment in experiments]),
    ):
        if len(set(values)) < len(values):
            raise UserError(f"Two of the configs have the same {label}: {', '.join(values)}.")
    return experiments


class _Draft:
    def __init__(self, name: str, overrides: Mapping[str, Any]) -> None:
        path = recipes.find(name)
        self.name = path.stem if Path(name).expanduser().is_file() else name.replace("/", "-")
        self.base = {"output": f"runs/{self.name}"} | recipes.read(path)
        task = overrides.get("task", self.base.get("task"))
        if task not in TASKS:
            raise UserError(f"task should be one of: {', '.join(TASKS)}. {path} gives {task}.")
        self.type = Task(task).config_type
        self.fields = self.type.dotted_fields()
        # Axes first, so that the other overrides narrow them wherever they stand.
        self.axes = sweep.read_axes(overrides.get("sweep", self.base.pop("sweep", None)))
        self.base.pop("sweep", None)
        for source in (self.base, overrides):
            added = {k[6:]: v for k, v in source.items() if k.startswith("sweep.")}
            self.axes |= sweep.read_axes(added)
        self.base = {k: v for k, v in self.base.items() if not k.startswith("sweep.")}
        self._whole_axes = dict(self.axes)
        for key, value in self.base.items():
            self._check_key(key, value, f" in {path}")
        for key in self._swept():
            self._check_key(key, None, " in the sweep")
            if key == "task" or not identifies(key):
                raise UserError(f"{key} cannot be swept: it is the same for all cells.")

    def _swept(self) -> frozenset[str]:
        return frozenset(k for points in self.axes.values() for p in points for k in p.settings)

    def knows(self, key: str) -> bool:
        return key in self.fields or key in self.axes

    def _check_key(self, key: str, value: Any, where: str = "") -> None:
        if key in self.fields:
            return
        if any(known.startswith(f"{key}.") for known in self.fields):
            raise UserError(f"{key}{where} is a section. Give its keys, as in {key}.KEY=VALUE.")
        if isinstance(value, dict) and value:  # a misspelt section
            key = f"{key}.{next(iter(value))}"
        known = [*self.fields, *self.axes.keys() - {key}, "sweep", "extends"]
        misplaced = [k for k in known if k.rpartition(".")[2] == key.rpartition(".")[2].lower()]
        nearest = difflib.get_close_matches(key.lower(), misplaced or known, n=1, cutoff=0)[0]
        raise UserError(f"{key}{where} is not a setting. Did you mean {nearest}?")

    def override(self, key: str, value: Any) -> None:
        if key.partition(".")[0] == "sweep":
            return
        if key in self.axes and key not in self.fields:
            sweep.select(self.axes, key, value)
            return
        self._check_key(key, value)
        several = key in self.axes and isinstance(value, list) and not self._is_list(key)
        sweep.narrow(
            self.axes, key, value if several else [value], lambda a, b: self._same(key, a, b)
        )
        if not several:
            self.base[key] = value

    def _is_list(self, key: str) -> bool:
        return get_origin(self.fields[key].annotation) is list

    def _same(self, key: str, one: Any, other: Any) -> bool:
        one, other = (self._config({key: value}).flat()[key] for value in (one, other))
        return bool(one == other)

    def finish(self) -> Experiment:
        if self.base.get("baseline") and self.axes:
            self.base["baseline"] = self._baseline(str(self.base["baseline"]))
        cells: dict[str, Cell] = {}
        for points in sweep.grid(self.axes):
            config = self._config({k: v for p in points.values() for k, v in p.settings.items()})
            flat = config.flat()
            settings = {axis: point.label or flat[axis] for axis, point in points.items()}
            cells.setdefault(json.dumps(flat), Cell(settings, config))
        return Experiment(self.name, list(cells.values()), self._swept())

    def _baseline(self, given: str) -> str:
        """As the tables spell it."""
        axis, _, value = given.partition("=")
        points = [*self._whole_axes.get(axis, []), *self.axes.get(axis, [])]
        if any(point.label == value for point in points):
            return given
        typed = read_value(value)
        if any(not p.label and self._same(axis, p.settings[axis], typed) for p in points):
            return f"{axis}={sweep.shown(self._config({axis: typed}).flat()[axis])}"
        raise UserError(f"baseline={given} is no AXIS=VALUE of the sweep ({', '.join(self.axes)}).")

    def _config(self, settings: dict[str, Any]) -> Config:
        try:
            return self.type.from_flat(self.base | settings)
        except ValidationError as error:
            raise UserError(self._explain(error)) from None

    def _explain(self, error: ValidationError) -> str:
        def key_of(fault: Any) -> str:
            key = ".".join(map(str, fault["loc"][:2]))
            return key if key in self.fields else "".join(fault["loc"][:1])

        faults = error.errors()
        key = key_of(faults[0])
        # A key of several possible types has a fault for each.
        said = dict.fromkeys(
            fault["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
            for fault in faults
            if key_of(fault) == key
        )
        if key not in self.fields:
            return f"{key}: {next(iter(said))}.".removeprefix(": ")
        return f"{key} cannot be {faults[0]['input']!r}: it {', or '.join(said)}."

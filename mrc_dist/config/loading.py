"""A config and its overrides, as an experiment of checked cells. Nothing heavy is imported."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_origin

import yaml
from pydantic import JsonValue, ValidationError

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
    """Whether runs that differ in this key are different runs."""
    return not key.startswith(_INCIDENTAL)


@dataclass(frozen=True)
class Cell:
    settings: dict[str, JsonValue]  # its value on each axis of the sweep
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


def split_arguments(arguments: Iterable[str]) -> tuple[list[str], dict[str, JsonValue]]:
    """The configs and the `key=value` overrides. Scalars stay text until their key types them."""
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


def read_value(text: str) -> JsonValue:
    if text == "null" or text[:1] in ("[", "{", '"'):
        with suppress(ValueError):
            return json.loads(text)
        with suppress(yaml.YAMLError):  # [a, b] needs no quotes; what fails here may be a glob
            return yaml.safe_load(text)
    return text


def load_experiments(names: Sequence[str], overrides: Mapping[str, JsonValue]) -> list[Experiment]:
    """With several configs, `output` is their parent, and a key goes to those that have it."""
    overrides = recipes.dotted(overrides)
    builders = [_Builder(name, overrides) for name in names]
    for key, value in overrides.items():
        for builder in [builder for builder in builders if builder.knows(key)] or builders:
            nested = key == "output" and value and len(builders) > 1
            builder.override(key, f"{value}/{builder.name}" if nested else value)
    experiments = [builder.finish() for builder in builders]
    for label, values in (
        ("name", [experiment.name for experiment in experiments]),
        ("output", [experiment.config.output for experiment in experiments]),
    ):
        if len(set(values)) < len(values):
            raise UserError(f"Two of the configs have the same {label}: {', '.join(values)}.")
    return experiments


class _Builder:
    """One config file, while overrides are applied to it."""

    def __init__(self, name: str, overrides: Mapping[str, JsonValue]) -> None:
        path = recipes.find(name)
        self.name = path.stem if Path(name).expanduser().is_file() else name.replace("/", "-")
        self.base: dict[str, JsonValue] = {"output": f"runs/{self.name}", **recipes.read(path)}
        task = overrides.get("task", self.base.get("task"))
        if task not in TASKS:
            raise UserError(f"task should be one of: {', '.join(TASKS)}. {path} gives {task}.")
        self.config_type = Task(str(task)).config_type
        self.fields = self.config_type.dotted_fields()
        # Read the axes first, so that the other overrides narrow them in whatever order.
        self.axes = sweep.read_axes(overrides.get("sweep", self.base.pop("sweep", None)))
        for source in (self.base, overrides):
            added = {k: v for k, v in source.items() if k.startswith("sweep.")}
            self.axes |= sweep.read_axes({k.removeprefix("sweep."): v for k, v in added.items()})
        self.base = {k: v for k, v in self.base.items() if not k.startswith("sweep.")}
        self._axes_before_overrides = dict(self.axes)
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

    def _check_key(self, key: str, value: JsonValue, where: str = "") -> None:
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

    def override(self, key: str, value: JsonValue) -> None:
        if key.partition(".")[0] == "sweep":
            return
        if key in self.axes and key not in self.fields:
            sweep.select(self.axes, key, value)
            return
        self._check_key(key, value)
        takes_list = get_origin(self.fields[key].annotation) is list
        if key in self.axes and isinstance(value, list) and not takes_list:  # new values to sweep
            sweep.narrow(self.axes, key, value, partial(self._typed, key))
        else:
            sweep.narrow(self.axes, key, [value], partial(self._typed, key))
            self.base[key] = value

    def _typed(self, key: str, value: JsonValue) -> JsonValue:
        return self._config({key: value}).flat()[key]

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
        """`given`, checked against the sweep and spelt as the tables spell it."""
        axis, _, value = given.partition("=")
        points = [*self._axes_before_overrides.get(axis, []), *self.axes.get(axis, [])]
        if any(point.label == value for point in points):
            return given
        swept = [self._typed(axis, point.settings[axis]) for point in points if not point.label]
        if swept and (typed := self._typed(axis, read_value(value))) in swept:
            return f"{axis}={sweep.shown(typed)}"
        raise UserError(f"baseline={given} is no AXIS=VALUE of the sweep ({', '.join(self.axes)}).")

    def _config(self, settings: dict[str, JsonValue]) -> Config:
        try:
            return self.config_type.from_flat(self.base | settings)
        except ValidationError as error:
            raise UserError(self._explain(error)) from None

    def _explain(self, error: ValidationError) -> str:
        def key_of(location: tuple[int | str, ...]) -> str:
            key = ".".join(map(str, location[:2]))
            return key if key in self.fields else key.partition(".")[0]

        errors = error.errors()
        key = key_of(errors[0]["loc"])
        # A key of several possible types has an error for each.
        messages = dict.fromkeys(
            detail["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
            for detail in errors
            if key_of(detail["loc"]) == key
        )
        if key not in self.fields:
            return f"{key}: {next(iter(messages))}.".removeprefix(": ")
        return f"{key} cannot be {errors[0]['input']!r}: it {', or '.join(messages)}."

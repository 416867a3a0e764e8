"""One config while overrides are applied to it, and the cells that it then spans."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, get_args, get_origin

from pydantic import JsonValue, ValidationError

from mrc_dist.config import deepspeed, hints, recipes, sweep
from mrc_dist.config.values import checked_size, read_value, resolved
from mrc_dist.errors import UserError
from mrc_dist.settings import Config, Flat
from mrc_dist.tasks import TASKS, config_type

MAX_RUNS = 10_000
_OVERRIDE = "the command line"
_MAX_CHARACTERS = 20_000_000  # of all cells' settings together

# Keys that change where and how fast a run is trained, but not what is learned.
_INCIDENTAL = (
    "output",
    "seeds",
    "baseline",
    "select",
    "trackers",
    "resources.",
    "data.cache",
    "train.trust_code",
    "train.eval_batch_size",
    "train.log_every",
    "train.checkpoint_",
    "train.keep_checkpoints",
)


def identifies(key: str) -> bool:
    """Whether runs that differ in this key are different runs."""
    return not key.startswith(_INCIDENTAL)


def _can_be_swept(key: str) -> bool:
    return key != "task" and identifies(key)


def _within(origin: str | None, preposition: str = "in") -> str:
    """What follows a key in a message. The user has just typed an override, so that needs none."""
    return "" if origin in (None, _OVERRIDE) else f" {preposition} {origin}"


@dataclass(frozen=True)
class Cell:
    settings: Flat  # its value on each axis of the sweep
    config: Config


def _is_text(annotation: object) -> bool:
    """Whether a key of this type holds only text, so that `010` and `no` stay as they are."""
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return _is_text(parts[0])
    return annotation in (str, type(None)) or (bool(parts) and all(map(_is_text, parts)))


class Builder:
    def __init__(self, name: str, overrides: Mapping[str, JsonValue]) -> None:
        path = recipes.find(name)
        is_file = os.path.isfile(os.path.expanduser(name))
        self.name = path.stem if is_file else name.replace("/", "-")
        read = recipes.read(path)
        self.base: Flat = {"output": f"runs/{self.name}", **read.settings}
        self._own = read.own  # the keys that the user set, as opposed to a recipe
        self._warnings = read.warnings
        self.origins = read.origins  # by key, and by "sweep.AXIS"
        self.origins |= {key: _OVERRIDE for key in overrides if recipes.is_sweep(key)}
        task = overrides.get("task", self.base.get("task"))
        if task not in TASKS:
            origin = _OVERRIDE if "task" in overrides else self.origins.get("task")
            given = f"It is {task} in {origin}" if origin else f"{path} gives none"
            raise UserError(f"task should be one of: {', '.join(TASKS)}. {given}.")
        self._task = str(task)
        self.config_type = config_type(self._task)
        self.fields = self.config_type.dotted_fields()
        self._text_keys = {key for key, field in self.fields.items() if _is_text(field.annotation)}
        # Read the axes first, so that the other overrides narrow them in whatever order.
        self.axes = sweep.read_axes(overrides.get("sweep", self.base.pop("sweep", None)))
        for axis in self.axes:
            self.origins.setdefault(f"sweep.{axis}", self.origins["sweep"])
        for source in (self.base, overrides):
            for key in filter(lambda key: key.startswith("sweep."), source):
                added = sweep.read_axes({key.removeprefix("sweep."): source[key]})
                self.origins |= {f"sweep.{axis}": self.origins[key] for axis in added}
                self.axes |= added
        self.base = {k: v for k, v in self.base.items() if not k.startswith("sweep.")}
        self._deepspeed = {k: self.base.pop(k) for k in list(self.base) if deepspeed.is_within(k)}
        self._axes_before_overrides = dict(self.axes)
        for key, value in self.base.items():
            self._check_key(key, value, _within(self.origins.get(key)))
        late = set() if any(map(recipes.is_sweep, overrides)) else read.late - overrides.keys()
        for axis, points in self.axes.items():
            where = " in the sweep" + _within(self.origins[f"sweep.{axis}"], "of")
            for key in dict.fromkeys(key for point in points for key in point.settings):
                self._check_key(key, None, where)
                if not _can_be_swept(key):
                    raise UserError(f"{key} cannot be swept: it is the same for all cells.")
            self._warnings += sweep.axis_warnings(axis, points, late)

    def swept(self) -> frozenset[str]:
        return frozenset(k for points in self.axes.values() for p in points for k in p.settings)

    def from_recipes(self) -> dict[str, str]:
        """For each key that the user left to a recipe, what to say if its path is missing."""
        notes = {
            key: f"That path is from {self.origins[key]}: set {key}=PATH."
            for key in (self.base.keys() & self.origins.keys()) - self._own - self.swept()
        }
        for axis, points in self.axes.items():
            if recipes.is_recipe(origin := self.origins[f"sweep.{axis}"]):
                keys = {key for point in points for key in point.settings} - self._own
                notes |= dict.fromkeys(keys, f"That path is from the sweep of {origin}.")
        return notes

    def knows(self, key: str) -> bool:
        return key in self.fields or key in self.axes

    def _check_key(self, key: str, value: JsonValue, where: str = "") -> None:
        if key in self.fields or deepspeed.is_within(key):
            return
        if key == "extends":
            raise UserError(
                "extends stands only in a file. Name that file or recipe as the config."
            )
        if any(known.startswith(f"{key}.") for known in self.fields):
            raise UserError(f"{key}{where} is a section. Give its keys, as in {key}.KEY=VALUE.")
        if isinstance(value, dict) and value:  # a misspelt section
            key = f"{key}.{next(iter(value))}"
        known = [*self.fields, *self.axes.keys() - {key}, "sweep", "extends"]
        raise UserError(hints.unknown_key(key, where, self._task, known))

    def override(self, key: str, value: JsonValue) -> None:
        if recipes.is_sweep(key):
            return
        if deepspeed.is_within(key):
            for part in [k for k in self._deepspeed if deepspeed.is_within(k, key)]:
                if self.origins[part] != _OVERRIDE:
                    del self._deepspeed[part]
            self._deepspeed[key], self.origins[key] = value, _OVERRIDE
            return
        if key in self.axes and key not in self.fields:
            sweep.select(self.axes, key, value)
            self.origins[f"sweep.{key}"] += f", narrowed on {_OVERRIDE}"
            return
        self._check_key(key, value)
        if key in self.axes:
            self.origins[f"sweep.{key}"] = _OVERRIDE
        if key in self.axes and isinstance(value, list) and not self._takes_list(key):
            sweep.narrow(self.axes, key, value, partial(self.typed, key))  # new values to sweep
            return
        before = dict(self.axes)
        sweep.narrow(self.axes, key, [value], partial(self.typed, key))
        self._warnings += sweep.narrowing_warnings(key, value, before, self.axes)
        for axis in self.axes.keys() - {key}:
            if self.axes[axis] != before[axis]:
                self.origins[f"sweep.{axis}"] += f", changed on {_OVERRIDE}"
        self.base[key], self.origins[key] = value, _OVERRIDE
        self._own.add(key)

    def _takes_list(self, key: str) -> bool:
        return get_origin(self.fields[key].annotation) is list

    def typed(self, key: str, value: JsonValue) -> JsonValue:
        try:
            return self._config({key: value}).flat()[key]
        except UserError:  # it may need a point's other keys; each cell is checked in the end
            return resolved(value, key in self._text_keys)

    def cells(self) -> list[Cell]:
        self._check_limits()
        if self.base.get("baseline") and self.axes:
            self.base["baseline"] = self._baseline(str(self.base["baseline"]))
        if self._deepspeed:  # what it may hold depends on the other settings
            configs = list(map(self._config_at, sweep.grid(self.axes)))
            self.base[deepspeed.KEY] = deepspeed.read(self._deepspeed, configs)
            origins = dict.fromkeys(self.origins[key] for key in self._deepspeed)
            self.origins[deepspeed.KEY] = " and ".join(origins)
        equal: dict[str, list[Cell]] = {}
        for points in sweep.grid(self.axes):
            config = self._config_at(points)
            flat = config.flat()
            settings = {axis: point.label or flat[axis] for axis, point in points.items()}
            equal.setdefault(json.dumps(flat), []).append(Cell(settings, config))
        merged = [[cell.settings for cell in same] for same in equal.values()]
        self._warnings += sweep.merging_warnings(merged)
        cells = [first for first, *_ in equal.values()]
        self._check_select(cells)
        return cells

    def _check_select(self, cells: list[Cell]) -> None:
        axes = cells[0].config.select
        for axis in axes:
            if axis not in self.axes:
                remedy = self._for_select(axis)
                raise UserError(f"select names {axis}, which is no axis of the sweep. {remedy}")
        dev_sets: dict[str, set[str]] = {}  # of the cells that compete
        for cell in cells if axes else []:
            data, rivals = cell.config.data, sweep.label(sweep.without(cell.settings, axes))
            dev_sets.setdefault(rivals, set()).add(repr(data.dev or (data.train, data.holdout)))
        if any(len(sets) > 1 for sets in dev_sets.values()):
            raise UserError(
                f"select cannot choose between values of {' and '.join(axes)}: they have "
                "different dev sets. Give them the same data.dev."
            )

    def _for_select(self, axis: str) -> str:
        if brackets := hints.for_several_values("select", axis, True, False):
            return brackets.strip()
        if axis in self.fields and _can_be_swept(axis):
            return f"Add 'sweep.{axis}=[A, B]'."
        if meant := hints.nearest(axis, self.axes):
            return f"Did you mean {meant}?"
        return f"The sweep has {', '.join(self.axes) or 'none'}."

    def _check_limits(self) -> None:
        cells, seeds = math.prod(map(len, self.axes.values())), self.base.get("seeds")
        if cells * (max(len(seeds), 1) if isinstance(seeds, list) else 1) > MAX_RUNS:
            raise UserError(
                f"{self.name}: sweep and seeds make more than the limit of {MAX_RUNS:,} runs. "
                "Narrow them with overrides, or split the experiment."
            )
        largest = checked_size(self.base, self.name)
        for points in self.axes.values():
            largest += max(checked_size(point.settings, self.name) for point in points)
        if cells * largest > _MAX_CHARACTERS:
            raise UserError(
                f"{self.name}: the cells' settings take more than the limit of "
                f"{_MAX_CHARACTERS:,} characters. Name files with globs, or narrow the sweep."
            )

    def warnings(self, unread: Mapping[str, str]) -> list[str]:
        """`unread` has the keys that no cell reads, each with what it needs."""
        chosen = self._own | self.swept()
        idle = {key: needs for key, needs in unread.items() if key in chosen}
        if "baseline" in self._own and self.base["baseline"] and not self.axes:
            idle["baseline"] = "a sweep"
        return self._warnings + [
            f"{key} has no effect: it is read only with {needs}. Set that, or remove the key."
            for key, needs in idle.items()
        ]

    def _baseline(self, given: str) -> str | None:
        """`given`, checked against the sweep and spelt as the tables spell it."""
        axis, _, value = given.partition("=")
        points = [*self._axes_before_overrides.get(axis, []), *self.axes.get(axis, [])]
        if any(point.label == value for point in points):
            return given
        swept = [self.typed(axis, point.settings[axis]) for point in points if not point.label]
        if swept and (typed := self.typed(axis, read_value(value))) in swept:
            return f"{axis}={sweep.shown(typed)}"
        if "baseline" not in self._own:  # the user has replaced the recipe's sweep
            return None
        raise UserError(f"baseline={given} is no AXIS=VALUE of the sweep ({', '.join(self.axes)}).")

    def _config_at(self, points: Mapping[str, sweep.AxisPoint]) -> Config:
        return self._config({k: v for point in points.values() for k, v in point.settings.items()})

    def _config(self, settings: Flat) -> Config:
        flat = {k: resolved(v, k in self._text_keys) for k, v in (self.base | settings).items()}
        try:
            return self.config_type.from_flat(flat)
        except ValidationError as error:
            raise UserError(self._explain(error, settings)) from None

    def _explain(self, error: ValidationError, swept: Flat) -> str:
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
        where = " in the sweep" if key in swept else _within(self.origins.get(key))
        given = (self.base | swept).get(key)
        can_be_swept = _can_be_swept(key) and not (key in swept and isinstance(given, list))
        hint = hints.for_several_values(key, given, self._takes_list(key), can_be_swept)
        fault = f"cannot be {errors[0]['input']!r:.200}: it {', or '.join(messages)}"
        return f"{key} {fault}.{f' It is set{where}.' if where else ''}{hint}"

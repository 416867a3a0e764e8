"""A sweep's axes, how overrides narrow them, and the grid that they span."""

import json
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import product

from pydantic import JsonValue

from mrc_dist.config.recipes import dotted
from mrc_dist.errors import UserError
from mrc_dist.settings import Flat


@dataclass(frozen=True)
class Point:
    """One value of an axis. `label` is None where the axis is a key, and its value the label."""

    label: str | None
    settings: Flat


Axes = dict[str, list[Point]]


def read_axes(sweep: JsonValue) -> Axes:
    if not isinstance(sweep, dict | None):
        raise UserError(
            "sweep should map keys to lists of values, as in {model.dropout: [0, 0.2]}."
        )
    return {axis: _points(axis, values) for axis, values in dotted(sweep or {}).items()}


def _points(axis: str, given: JsonValue) -> list[Point]:
    values = given if isinstance(given, list) else [given]
    if not values:
        raise UserError(f"sweep.{axis} has no value.")
    entries = [dotted(value) for value in values if isinstance(value, dict)]
    if "." in axis or not entries:
        return [Point(None, {axis: value}) for value in values]
    if len(entries) < len(values) or not all(entry.get("name", "") != "" for entry in entries):
        raise UserError(f"Each entry of sweep.{axis} needs a name, as in {{name: a, train.lr: 1}}.")
    return [Point(str(entry.pop("name")), entry) for entry in entries]


def select(axes: Axes, axis: str, names: JsonValue) -> None:
    """Keep the named entries of an axis that sets several keys."""
    known = {point.label: point for point in axes[axis]}
    given = names if isinstance(names, list) else [names]
    wanted = [str(name) if str(name) in known else shown(name) for name in given]
    if not wanted or any(name not in known for name in wanted):
        raise UserError(f"{axis} should be one or more of: {', '.join(map(str, known))}.")
    axes[axis] = [known[name] for name in wanted]


def narrow(
    axes: Axes, key: str, values: list[JsonValue], typed: Callable[[JsonValue], JsonValue]
) -> None:
    """Overriding a swept key keeps the points that have that value, or else gives it to all.

    Where only some points set the key, as in an ablation, those keep their own value.
    `typed` converts a value to the key's type, so that "1e-3" equals 0.001.
    """
    for axis, points in axes.items():
        if axis == key:
            axes[axis] = _points(axis, values)
            continue
        setting_it = [point for point in points if key in point.settings]
        wanted = list(map(typed, values)) if setting_it else []
        matching = [point for point in setting_it if typed(point.settings[key]) in wanted]
        if matching:
            axes[axis] = matching
        elif len(setting_it) == len(points):
            axes[axis] = [Point(p.label, p.settings | {key: values[0]}) for p in points]


def shown(value: JsonValue) -> str:
    if isinstance(value, list):
        return "+".join(map(shown, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value)


def label(settings: Flat) -> str:
    return ",".join(f"{axis}={shown(value)}" for axis, value in settings.items())


def without(settings: Flat, axes: Collection[str]) -> Flat:
    return {axis: value for axis, value in settings.items() if axis not in axes}


def size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def grid(axes: Axes) -> Iterator[dict[str, Point]]:
    for points in product(*axes.values()):
        yield dict(zip(axes, points, strict=True))

"""A sweep's axes, how overrides narrow them, and the grid that they span."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from mrc_dist.config.recipes import dotted
from mrc_dist.errors import UserError


@dataclass(frozen=True)
class Point:
    """One value of an axis. `label` is None where the axis is a key, and its value the label."""

    label: str | None
    settings: dict[str, Any]


Axes = dict[str, list[Point]]


def read_axes(sweep: Any) -> Axes:
    if not isinstance(sweep, dict | None):
        raise UserError(
            "sweep should map keys to lists of values, as in {model.dropout: [0, 0.2]}."
        )
    return {axis: _points(axis, values) for axis, values in dotted(sweep or {}).items()}


def _points(axis: str, values: Any) -> list[Point]:
    values = values if isinstance(values, list) else [values]
    if not values:
        raise UserError(f"sweep.{axis} has no value.")
    if "." in axis or not any(isinstance(value, dict) for value in values):
        return [Point(None, {axis: value}) for value in values]
    if not all(isinstance(value, dict) and "name" in value for value in values):
        raise UserError(f"Each entry of sweep.{axis} needs a name, as in {{name: a, train.lr: 1}}.")
    entries = [dotted(value) for value in values]
    return [Point(str(entry.pop("name")), entry) for entry in entries]


def select(axes: Axes, axis: str, names: Any) -> None:
    """Keep the named entries of an axis that sets several keys."""
    known = {point.label: point for point in axes[axis]}
    wanted = [str(name) for name in (names if isinstance(names, list) else [names])]
    if not wanted or any(name not in known for name in wanted):
        raise UserError(f"{axis} should be one or more of: {', '.join(map(str, known))}.")
    axes[axis] = [known[name] for name in wanted]


def narrow(axes: Axes, key: str, values: list[Any], same: Callable[[Any, Any], bool]) -> None:
    """Overriding a swept key keeps the points that have that value, or else gives it to all.

    Where only some points set the key, it is what they stand for, and they keep their own.
    """
    for axis, points in axes.items():
        if axis == key:
            axes[axis] = _points(axis, values)
        elif any(key in point.settings for point in points):
            having = [
                point
                for point in points
                if key in point.settings and any(same(point.settings[key], v) for v in values)
            ]
            if having:
                axes[axis] = having
            elif all(key in point.settings for point in points):
                axes[axis] = [Point(p.label, p.settings | {key: values[0]}) for p in points]


def shown(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(shown, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value)


def label(settings: dict[str, Any]) -> str:
    return ",".join(f"{axis}={shown(value)}" for axis, value in settings.items())


def grid(axes: Axes) -> Iterator[dict[str, Point]]:
    for points in product(*axes.values()):
        yield dict(zip(axes, points, strict=True))

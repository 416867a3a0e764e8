"""A sweep's axes, how overrides narrow them, the grid that they span, and their warnings."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from itertools import product
from typing import NamedTuple

from pydantic import JsonValue

from mrc_dist.errors import UserError
from mrc_dist.settings import Flat, dotted


class AxisPoint(NamedTuple):
    """One value of an axis. `label` is None where the axis is a key, and its value the label."""

    label: str | None
    settings: Flat


Axes = dict[str, list[AxisPoint]]


def read_axes(sweep: JsonValue) -> Axes:
    if not isinstance(sweep, dict | None):
        raise UserError(
            "sweep should map keys to lists of values, as in {model.dropout: [0, 0.2]}."
        )
    return {axis: _points(axis, values) for axis, values in dotted(sweep or {}).items()}


def _points(axis: str, given: JsonValue) -> list[AxisPoint]:
    values = given if isinstance(given, list) else [given]
    if not values:
        raise UserError(f"sweep.{axis} has no value.")
    entries = [dotted(value) for value in values if isinstance(value, dict)]
    if "." in axis or not entries:
        return [AxisPoint(None, {axis: value}) for value in values]
    if len(entries) < len(values) or not all(entry.get("name", "") != "" for entry in entries):
        raise UserError(f"Each entry of sweep.{axis} needs a name, as in {{name: a, train.lr: 1}}.")
    return [AxisPoint(str(entry.pop("name")), entry) for entry in entries]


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
            axes[axis] = [AxisPoint(p.label, p.settings | {key: values[0]}) for p in points]


def shown(value: JsonValue) -> str:
    if isinstance(value, list):
        return "+".join(map(shown, value)) or "none"
    return value if isinstance(value, str) else json.dumps(value)


def label(settings: Flat) -> str:
    return ",".join(f"{axis}={shown(value)}" for axis, value in settings.items())


def without(settings: Flat, axes: Collection[str]) -> Flat:
    return {axis: value for axis, value in settings.items() if axis not in axes}


def grid(axes: Axes) -> Iterator[dict[str, AxisPoint]]:
    for points in product(*axes.values()):
        yield dict(zip(axes, points, strict=True))


def axis_warnings(axis: str, points: Sequence[AxisPoint], late: Set[str]) -> Iterator[str]:
    """`late` are the keys that the user's file sets on top of the sweep that it extends."""
    for key in points[0].settings:
        if key in late and all(key in point.settings for point in points):
            yield (
                f"{key} has no effect outside the sweep, which sets it in every cell. Remove it "
                f"from your file, or narrow the sweep with the override {key}=VALUE."
            )
    for name, count in Counter(point.label for point in points if point.label).items():
        if count > 1:
            yield f"sweep.{axis} has {count} entries named {name}. Give each a name of its own."


def narrowing_warnings(key: str, value: JsonValue, before: Axes, after: Axes) -> Iterator[str]:
    """An override of a key drops the points that lack its value, which is easily overlooked."""
    for axis, points in after.items():
        if len(points) < len(before[axis]):
            kept = ", ".join(point.label or shown(value) for point in points)
            yield (
                f"{key}={shown(value)} narrows the sweep: of the {len(before[axis])} values of "
                f"{axis}, it keeps only {kept}. To train them all, leave that override out."
            )


def merging_warnings(equal: Sequence[Sequence[Flat]]) -> Iterator[str]:
    """`equal` has, for each cell that is trained, the points of the grid that it stands for."""
    if merged := [same for same in equal if len(same) > 1]:
        kept, dropped = map(label, merged[0][:2])
        yield (
            f"Cells with equal settings are trained once, so the sweep's {sum(map(len, equal)):,} "
            f"cells become {len(equal):,}: {dropped} is reported as {kept}. "
            "Make their settings differ, or remove one."
        )

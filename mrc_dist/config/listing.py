"""`mrc config`: an experiment's settings as one YAML file, with where each came from."""

from collections.abc import Iterator, Mapping

import yaml
from pydantic import JsonValue

from mrc_dist.config.loading import Experiment
from mrc_dist.config.sweep import label

_COMMENTS_AT = 44


def listing(experiment: Experiment) -> Iterator[str]:
    """Its lines. Running them gives the same cells, in the same output."""
    builder, section = experiment.builder, ""
    for key, value, comment, is_used in _settings(experiment):
        first, dot, name = key.partition(".")
        if dot and first != section:
            yield f"{first}:"
        section, indent = first, "  " if dot else ""
        yield _line(
            f"{indent}{'' if is_used else '# '}{_flow({name or key: value})[1:-1]}", comment
        )
    if builder.axes:
        yield "sweep:"
    for axis, points in builder.axes.items():
        typed = [{k: builder.typed(k, v) for k, v in point.settings.items()} for point in points]
        origin = builder.origins[f"sweep.{axis}"]
        if points[0].label is None:
            yield _line(f"  {_flow({axis: [settings[axis] for settings in typed]})[1:-1]}", origin)
            continue
        yield _line(f"  {_flow([axis])[1:-1]}:", origin)
        for point, settings in zip(points, typed, strict=True):
            yield f"    - {_flow({'name': point.label, **settings})}"


def _settings(experiment: Experiment) -> Iterator[tuple[str, JsonValue, str, bool]]:
    """Each key that the sweep leaves open, with its value, its origin, and whether it counts.

    A default that does not count is written as a comment, or it would draw a warning.
    """
    builder = experiment.builder
    configs = [cell.config for cell in experiment.cells]
    flat = configs[0].flat()
    flat["trackers"] = [*configs[0].trackers]
    unread = set.intersection(*(set(config.unread()) for config in configs))
    always_swept = {
        key
        for points in builder.axes.values()
        for key in set.intersection(*(set(point.settings) for point in points))
    }
    for key, field in builder.fields.items():
        if key in always_swept:
            continue
        value = flat[key]
        if key in experiment.swept:  # the first cell may have a value of its own
            value = builder.typed(key, builder.base[key]) if key in builder.base else field.default
        origin = builder.origins.get(key, "default")
        if key == "baseline" and value and not _has_cell(experiment, str(value)):
            yield key, value, f"{origin}; no cell has that value", False
            continue
        comment = f"{origin}; it has no effect here" if key in unread else origin
        yield key, value, comment, key in builder.base or key not in unread


def _has_cell(experiment: Experiment, setting: str) -> bool:
    settings = (item for cell in experiment.cells for item in cell.settings.items())
    return any(label({axis: value}) == setting for axis, value in settings)


class _OneLine(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """Only double quotes escape line breaks and control characters."""
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, None if text.isprintable() else '"'
        )


_OneLine.add_representer(str, _OneLine.represent_text)


def _flow(value: Mapping[str, object] | list[str]) -> str:
    options = {"allow_unicode": True, "sort_keys": False, "width": float("inf")}
    return yaml.dump(value, Dumper=_OneLine, default_flow_style=True, **options).strip()  # type: ignore[call-overload]


def _line(text: str, comment: str) -> str:
    return f"{text:<{_COMMENTS_AT - 2}}  # {' '.join(comment.split())}"

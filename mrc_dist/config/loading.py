"""A config and its overrides, as an experiment of checked cells. Nothing heavy is imported."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from pydantic import JsonValue

from mrc_dist.config.builder import Builder, Cell
from mrc_dist.config.values import checked_size, read_value
from mrc_dist.errors import UserError
from mrc_dist.settings import SPLITS, Config, Flat, dotted

_FILE_KEYS = {f"data.{key}" for key in (*SPLITS, "unlabelled")}


@dataclass(frozen=True)
class Experiment:
    name: str
    cells: list[Cell]
    swept: frozenset[str]
    from_recipes: Mapping[str, str]  # by key: what to add where a recipe's path is missing
    warnings: tuple[str, ...]  # about settings that do nothing, or not what they seem to
    builder: Builder  # which knows the axes, and where each setting came from

    @property
    def config(self) -> Config:
        """For the keys that all cells share: task, output, seeds and resources."""
        return self.cells[0].config


def split_arguments(arguments: Iterable[str]) -> tuple[list[str], Flat]:
    """The configs and the `key=value` overrides. Scalars stay text until their key types them."""
    names, pairs = [], []
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if equals and not os.path.isfile(argument):
            pairs.append((key.strip(), read_value(text, key)))
        else:
            names.append(argument)
    overrides: Flat = {}
    for key, repeats in groupby(pairs, itemgetter(0)):
        values = [value for _, value in repeats]
        # A shell turns `data.train=part-{0..9}.tar` into ten arguments.
        is_range = key in _FILE_KEYS and len(values) > 1 and all(type(v) is str for v in values)
        overrides[key] = values if is_range else values[-1]
    if not names:
        raise UserError("Name a YAML file or a recipe. `mrc recipes` lists the recipes.")
    return names, overrides


def load_experiments(names: Sequence[str], overrides: Mapping[str, JsonValue]) -> list[Experiment]:
    """With several configs, `output` is their parent, and a key goes to those that have it."""
    for key, value in overrides.items():
        checked_size(value, key)
    overrides = dotted(overrides)
    builders = [Builder(name, overrides) for name in names]
    for key, value in overrides.items():
        for builder in [builder for builder in builders if builder.knows(key)] or builders:
            nested = key == "output" and value and len(builders) > 1
            builder.override(key, f"{value}/{builder.name}" if nested else value)
    grids = [builder.cells() for builder in builders]
    unread = [_unread_in_all(cells) for cells in grids]
    for key in overrides:  # it is enough that one of the configs reads an override
        if any(b.knows(key) and key not in keys for b, keys in zip(builders, unread, strict=True)):
            for keys in unread:
                keys.pop(key, None)
    experiments = []
    for builder, cells, keys in zip(builders, grids, unread, strict=True):
        prefix = f"{builder.name}: " if len(builders) > 1 else ""
        warnings = tuple(prefix + text for text in builder.warnings(keys))
        swept, from_recipes = builder.swept(), builder.from_recipes()
        experiments.append(Experiment(builder.name, cells, swept, from_recipes, warnings, builder))
    for label, values in (
        ("name", [experiment.name for experiment in experiments]),
        ("output", [experiment.config.output for experiment in experiments]),
    ):
        if len(set(values)) < len(values):
            raise UserError(f"Two of the configs have the same {label}: {', '.join(values)}.")
    return experiments


def _unread_in_all(cells: Sequence[Cell]) -> dict[str, str]:
    """The keys that no cell reads, each with what it needs. An empty key asks for nothing."""
    unread = cells[0].config.unread()
    for cell in cells[1:]:
        unread = {key: unread[key] for key in cell.config.unread() if key in unread}
    filled = {k for cell in cells for k, v in cell.config.flat().items() if v not in (None, [], {})}
    return {key: needs for key, needs in unread.items() if key in filled}

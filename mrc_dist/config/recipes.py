"""Finds a config, by file or by recipe name, and reads it together with what it extends."""

import difflib
import os
from pathlib import Path
from typing import NamedTuple

from mrc_dist.config import values
from mrc_dist.errors import UserError
from mrc_dist.settings import SECTIONS, Flat, dotted

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
RECIPES = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_RECIPE = "the recipe "  # begins an origin


def recipe_names() -> list[str]:
    paths = RECIPES.rglob("*.yaml")
    return sorted(str(path.relative_to(RECIPES).with_suffix("")) for path in paths)


def purpose(name: str) -> str:
    """A recipe's first line, which is a comment."""
    text = (RECIPES / f"{name}.yaml").read_text("utf-8")
    return text.partition("\n")[0].removeprefix("# ")


def find(name: str, beside: Path = Path()) -> Path:
    file = beside / os.path.expanduser(name)
    if os.path.isfile(file):  # pathlib would raise for a name that is too long for a file
        return file
    if name in recipe_names():
        return RECIPES / f"{name}.yaml"
    near = difflib.get_close_matches(name, recipe_names(), n=1)
    hint = f"Did you mean {near[0]}?" if near else "`mrc recipes` lists the recipes."
    raise UserError(f"{name} is neither a file nor a recipe. {hint}")


def is_recipe(origin: str) -> bool:
    return origin.startswith(_RECIPE)


def is_sweep(key: str) -> bool:
    return key.partition(".")[0] == "sweep"


class Read(NamedTuple):
    settings: Flat  # under dotted keys
    own: set[str]  # the keys whose values come from the user's files, not from a recipe
    late: set[str]  # those of them that were set on top of an inherited sweep
    warnings: list[str]
    origins: dict[str, str]  # by key: "the recipe NAME", or a file's path


def read(path: Path, extended_by: tuple[Path, ...] = ()) -> Read:
    """All but `output` is inherited through `extends`."""
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself.")
    if len(extended_by) > values.MAX_DEPTH:
        raise UserError(f"{extended_by[0]} extends a chain of more than {values.MAX_DEPTH} files.")
    with path.open("rb") as file:
        settings = values.read_yaml(file.read(values.MAX_SIZE + 1), str(path))
    if not isinstance(settings, dict):
        raise UserError(f"{path}, line 1: a config is a YAML mapping, such as `task: multidoc`.")
    flat, inherited = dotted(settings), Read({}, set(), set(), [], {})
    if base := values.resolved(flat.pop("extends", None), as_text=True):
        inherited = read(find(str(base), path.parent), (*extended_by, path.resolve()))
        inherited.settings.pop("output", None)
        inherited.origins.pop("output", None)
    own, origin = set(flat), str(path)
    if path.resolve().is_relative_to(RECIPES.resolve()):
        name = path.resolve().relative_to(RECIPES.resolve()).with_suffix("")
        own, origin = set(), f"{_RECIPE}{name}"
    late = set() if any(map(is_sweep, flat)) else inherited.late | own
    in_sections = dotted({key: settings[key] for key in SECTIONS if key in settings})
    warnings = inherited.warnings + [
        f"{key} is given both in its section and with a dot. The later counts; remove the other."
        for key in in_sections
        if key in settings and key not in SECTIONS
    ]
    origins = inherited.origins | dict.fromkeys(flat, origin)
    return Read(inherited.settings | flat, inherited.own | own, late, warnings, origins)

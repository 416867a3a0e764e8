"""Finds a config, by file or by recipe name, and reads it together with what it extends."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import JsonValue

from mrc_dist.errors import UserError

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
RECIPES = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_SECTIONS = ("data", "model", "train", "resources")


def recipe_names() -> list[str]:
    paths = RECIPES.rglob("*.yaml")
    return sorted(str(path.relative_to(RECIPES).with_suffix("")) for path in paths)


def find(name: str, beside: Path = Path()) -> Path:
    file = beside / Path(name).expanduser()
    if file.is_file():
        return file
    if name in recipe_names():
        return RECIPES / f"{name}.yaml"
    near = difflib.get_close_matches(name, recipe_names(), n=1)
    hint = f"Did you mean {near[0]}?" if near else f"The recipes: {', '.join(recipe_names())}."
    raise UserError(f"{name} is neither a file nor a recipe. {hint}")


def dotted(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """{"model": {"dropout": 0}} as {"model.dropout": 0}."""
    flat: dict[str, JsonValue] = {}
    for key, value in settings.items():
        if key in _SECTIONS and isinstance(value, dict | None):
            flat |= {f"{key}.{name}": inner for name, inner in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would let a second `train:` silently replace the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, JsonValue]:
    """Settings under dotted keys. All but `output` are inherited through `extends`."""
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself.")
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not YAML text in UTF-8.") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path}, line 1: a config is a YAML mapping, such as `task: multidoc`.")
    flat = dotted(settings)
    if base := flat.pop("extends", None):
        inherited = read(find(str(base), path.parent), (*extended_by, path.resolve()))
        inherited.pop("output", None)
        flat = inherited | flat
    return flat

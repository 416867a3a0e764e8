"""Hashes of this package's own code, since a job may run a checkout that has no version."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from mrc_dist.store import storage

_PACKAGE = Path(__file__).parent


@cache
def of_package() -> str:
    return storage.fingerprint([storage.digest(str(p)) for p in sorted(_PACKAGE.rglob("*.py"))])


def of_modules(modules: Iterable[str], left_out: Iterable[str]) -> str:
    """With all that they import, except by way of the packages `left_out`. Comments do not count.

    Names are within this package, as in `formats.tables`.
    """
    hashes, waiting = dict[str, str](), list(modules)
    skipped = tuple(f"{package}." for package in left_out)
    while waiting:
        module = waiting.pop()
        if module not in hashes and not f"{module}.".startswith(skipped):
            hashes[module], imported = _parsed(module)
            waiting += imported
    return storage.fingerprint(hashes)


def _file_of(module: str) -> Path:
    path = _PACKAGE.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _parsed(module: str) -> tuple[str, list[str]]:
    """A hash of its statements, and the modules that it imports."""
    tree, named = ast.parse(_file_of(module).read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(__package__):
            named += [str(node.module), *(f"{node.module}.{one.name}" for one in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = node.body[1:] if ast.get_docstring(node) else node.body
    within = (name.partition(".")[2] for name in named)
    imported = [name for name in within if name and _file_of(name).exists()]
    return storage.fingerprint(ast.dump(tree)), imported

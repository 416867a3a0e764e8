"""`model.type: package.module:Class`. The package's source travels in the assets and the model."""

import importlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mrc_dist.errors import UserError
from mrc_dist.settings import ModelSettings
from mrc_dist.store import storage

if TYPE_CHECKING:
    from torch import nn

_CODE = "code"
_loaded: dict[str, str] = {}  # for each package, the fingerprint of the copy that is imported


def copy_code(settings: ModelSettings, folder: Path) -> None:
    source = settings.code()
    for path in [source] if source.is_file() else source.rglob("*.py"):
        target = folder / _CODE / path.relative_to(source.parent)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)


def import_class(settings: ModelSettings, assets: Path) -> "Callable[..., nn.Module]":
    module, _, name = settings.type.partition(":")
    package, folder = module.partition(".")[0], assets / _CODE
    version = storage.fingerprint([storage.digest(str(p)) for p in sorted(folder.rglob("*.py"))])
    if _loaded.get(package) != version:  # a warm worker may hold another experiment's copy
        for stale in [key for key in sys.modules if key.partition(".")[0] == package]:
            del sys.modules[stale]
    sys.path.insert(0, str(folder))
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        importlib.invalidate_caches()
        model_class = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UserError(f"model.type: {settings.type} cannot be imported: {error}") from error
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writes
    _loaded[package] = version
    return model_class

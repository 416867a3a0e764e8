"""The tasks. Each is a folder with the same modules, which `Task` imports only when needed.

So checking a config loads no numpy, and preparing or scoring loads no model code.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from mrc_dist.settings import Config
    from mrc_dist.tasks.protocol import Decoder, Preparer, Reader, Scorer

TASKS = ("opinion", "selection", "extractive", "multidoc")


@dataclass(frozen=True)
class Task:
    name: str

    @property
    def config_type(self) -> type[Config]:
        return self._part("settings", "TaskConfig")

    def preparer(self, config: Config, assets: Path | None = None) -> Preparer:
        return self._part("preparation", "TaskPreparer")(config, assets)

    def reader(self, config: Config, assets: Path) -> Reader:
        return self._part("models", "TaskReader")(config, assets)

    def decoder(self, config: Config, assets: Path) -> Decoder:
        return self._part("decoding", "TaskDecoder")(config, assets)

    def scorer(self) -> Scorer:
        return self._part("metrics", "TaskScorer")()

    def _part(self, module: str, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.name}.{module}"), name)

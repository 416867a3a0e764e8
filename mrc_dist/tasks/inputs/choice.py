from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mrc_dist.settings import Config
from mrc_dist.tasks.inputs.tokens import TokenInputs
from mrc_dist.tasks.inputs.words import WordInputs

C = TypeVar("C", bound=Config)
Assets = TypeVar("Assets", bound=Path | None)
T = TypeVar("T")


def by_input(
    words: Callable[[C, Assets], T], tokens: Callable[[C, Assets], T]
) -> Callable[[C, Assets], T]:
    """For a part of a task that has one class for each kind of input."""
    return lambda config, assets: (tokens if config.model.uses_encoder else words)(config, assets)


inputs_for: Callable[[Config, Path | None], WordInputs | TokenInputs]
inputs_for = by_input(WordInputs, TokenInputs)

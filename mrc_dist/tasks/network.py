"""The part of a task that needs torch: it builds the model, and computes losses and outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Generic, cast

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from mrc_dist.errors import UserError
from mrc_dist.nn.devices import to_device
from mrc_dist.tasks.custom import import_class
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.interface import C, Forward
from mrc_dist.tasks.schema import Batch

TrainBatch = TypeVar("TrainBatch", bound=Batch, default=Batch)
EvalBatch = TypeVar("EvalBatch", bound=Batch, default=TrainBatch)


class Network(ABC, Generic[C, TrainBatch, EvalBatch]):
    def __init__(self, config: C, assets: Path) -> None:
        self.config = config
        self.assets = assets

    @abstractmethod
    def losses(self, model: nn.Module, batch: TrainBatch, epoch: int) -> dict[str, Tensor]:
        """Sums over the examples, by keys that never vary. "loss" is minimised; all are logged."""

    @abstractmethod
    def outputs(self, model: nn.Module, batch: EvalBatch) -> Tensor:
        """What the collator turns into probabilities."""

    def build(self, pretrained: bool, lazy: bool = False) -> nn.Module:
        """A model to start training from or, without `pretrained`, to load weights into.

        `lazy` leaves it to the engine to load a large one, a part on each rank.
        """
        settings = self.config.model
        layers = InputLayers(self.assets, pretrained, lazy)
        if settings.custom:
            return self.build_class(import_class(settings, self.assets), layers)
        module = import_module(settings.module())
        if hasattr(module, "build"):
            return module.build(settings, layers)
        classes = {name.lower(): one for name, one in vars(module).items() if isinstance(one, type)}
        return self.build_class(classes[settings.type.lower().replace("_", "")], layers)

    def build_class(self, model_class: Callable[..., nn.Module], layers: InputLayers) -> nn.Module:
        """A user's own class, as docs/extending.md describes it, or one named like its module."""
        raise UserError(f"model.type: {self.config.task} takes only its built-in models.")

    def forward_on(self, model: nn.Module, device: torch.device) -> Forward:
        @torch.no_grad()
        def forward(batch: Batch) -> np.ndarray:
            return self.outputs(model, cast(EvalBatch, to_device(batch, device))).cpu().numpy()

        return forward

"""A model with its torch modules at hand, whether it is one of ours or a pretrained one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from mrc_dist.nn.adapters import remove_adapters
from mrc_dist.nn.devices import tune_products
from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.weights import Weights, frozen_weights, set_weights, weights_of
from mrc_dist.saved_models.folder import finish_model, trusted_copy, unchanging
from mrc_dist.saved_models.origins import Origin
from mrc_dist.saved_models.pretrained import convert
from mrc_dist.saved_models.roles import Role
from mrc_dist.settings import Config
from mrc_dist.store import layout, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks import network_for
from mrc_dist.tasks.interface import Forward
from mrc_dist.tasks.schema import Batch

Shared = dict[str, Weights]  # by the checksum of their file


class Opened(NamedTuple):
    config: Config
    assets: Path
    model: nn.Module

    def forward_on(self, device: torch.device, shared: Shared | None = None) -> Forward:
        """Models that are given the same `shared` hold one copy of the weights that they froze."""
        if (frozen := frozen_weights(self.model)) and shared is not None:
            files = ModelFolder(self.assets).settings.read_if_intact()
            assert files, "it was verified when it was opened"
            held = shared.setdefault(files["files"][layout.FROZEN_WEIGHTS], {})
            for name, weight in frozen.items():
                if name not in held:
                    held[name] = weight.data.to(device)
                weight.data = held[name]
        model = self.model.to(device)
        forward = network_for(self.config, self.assets).forward_on(model, device)

        def tuned(batch: Batch) -> np.ndarray:
            tune_products(model)  # each time, since an ensemble's members may differ in size
            return forward(batch)

        return tuned

    def without_adapters(self, merge: bool = True) -> "Opened":
        """The same model, changed in place. Without `merge`, it is the one beneath them."""
        if not self.config.model.adapter_rank:
            return self
        remove_adapters(self.model, merge)
        for module in self.model.modules():
            if isinstance(module, Encoder):
                module.frozen = {}
        plain = self.config.flat() | {"model.lora": None, "model.frozen_bf16": "auto"}
        return self._replace(config=self.config.from_flat(plain))


@contextmanager
def opened(origin: Origin, trust_code: bool = False, role: Role | None = None) -> Iterator[Opened]:
    """The assets may be temporary files. Without a `role`, a pretrained model's head tells it."""
    if origin.is_pretrained:
        with unchanging(Path(origin.location)), storage.scratch() as folder:
            config, model = convert(origin.location, role, Path(folder))
            yield Opened(config, Path(folder), model.eval())
    else:
        with trusted_copy(origin.folder, trust_code) as (config, assets):
            with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
                model = network_for(config, assets).build(pretrained=False)
            set_weights(model, load_file(assets / layout.WEIGHTS))
            yield Opened(config, assets, model.eval())


def save_pretrained(origin: Origin, url: ModelFolder, role: Role | None = None) -> None:
    """As a model of ours."""
    with opened(origin, role=role) as (config, assets, model):
        save_file(weights_of(model), path := assets / layout.WEIGHTS)
        storage.upload(path, f"{url}/{layout.WEIGHTS}")
        finish_model(url, config, assets, {layout.WEIGHTS: storage.digest(str(path))})

"""The part of a model's folder that needs torch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from mrc_dist.errors import RunError
from mrc_dist.nn.devices import tune_products
from mrc_dist.nn.tensor_files import ChunkedTensor, write_tensors
from mrc_dist.nn.weights import set_weights, weights_of
from mrc_dist.saved_models.folder import finish_model, save_questions
from mrc_dist.settings import Config
from mrc_dist.store import layout, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.store.schemas import Checksums
from mrc_dist.tasks import network_for
from mrc_dist.tasks.interface import Forward
from mrc_dist.tasks.schema import Batch


def save_model(
    url: ModelFolder,
    config: Config,
    assets: Path,
    splits: dict[str, str],
    weights: Mapping[str, ChunkedTensor],
) -> Checksums:
    with storage.writing(f"{url}/{layout.WEIGHTS}") as file:
        write_tensors(file, weights)
        file.flush()
        sha256 = storage.digest(file.name)
    saved = {layout.WEIGHTS: sha256} | save_questions(url, config, splits, assets)
    return finish_model(url, config, assets, saved)


def load_model(folder: Path, config: Config) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
        model = network_for(config, folder).build(pretrained=False)
    set_weights(model, load_file(folder / layout.WEIGHTS))
    return model.eval()


def load_forward(folder: Path, config: Config, device: torch.device) -> Forward:
    return forward_of(load_model(folder, config), folder, config, device)


def forward_of(model: nn.Module, assets: Path, config: Config, device: torch.device) -> Forward:
    forward = network_for(config, assets).forward_on(model.to(device).eval(), device)

    def tuned(batch: Batch) -> np.ndarray:
        tune_products(model)  # each time, since an ensemble's members may differ in size
        return forward(batch)

    return tuned


def start_from(assets: Path, model: nn.Module) -> None:
    """For `train.init_from`. New words keep their random rows, scaled like the trained ones."""
    start, initial = load_file(assets / layout.START_WEIGHTS), weights_of(model)
    for name in start.keys() & initial.keys():
        module = model.get_submodule(name.rpartition(".")[0])
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            scale = start[name].square().mean().sqrt() / initial[name].square().mean().sqrt()
            start[name] = torch.cat([start[name], scale * initial[name][len(start[name]) :]])
    try:
        set_weights(model, start)
    except ValueError as error:
        raise RunError(f"train.init_from: {error}. Use that model's `model` settings.") from None

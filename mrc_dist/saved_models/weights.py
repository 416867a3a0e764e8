"""What training does with a model's weights: it may start from some, and it saves its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from mrc_dist.errors import RunError
from mrc_dist.nn.tensor_files import ChunkedTensor, write_tensors
from mrc_dist.nn.weights import set_weights, weights_of
from mrc_dist.saved_models.folder import finish_model, save_questions
from mrc_dist.settings import Config
from mrc_dist.store import layout, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.store.schemas import Checksums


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


def start_from(assets: Path, model: nn.Module) -> None:
    """For `train.init_from`. New words keep their random rows, scaled like the trained ones."""
    start, initial = load_file(assets / layout.START_WEIGHTS), weights_of(model)
    for name in start.keys() & initial.keys():
        module = model.get_submodule(name.rpartition(".")[0])
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            scale = start[name].square().mean().sqrt() / initial[name].square().mean().sqrt()
            start[name] = torch.cat([start[name], scale * initial[name][len(start[name]) :]])
    with fitting_start():
        set_weights(model, start)


@contextmanager
def fitting_start() -> Iterator[None]:
    """For a block that sets a model's weights to those of `train.init_from`."""
    try:
        yield
    except ValueError as error:
        raise RunError(f"train.init_from: {error}. Use that model's `model` settings.") from None

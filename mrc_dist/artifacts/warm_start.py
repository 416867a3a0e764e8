"""`train.init_from`: assets and first weights that carry a trained model on to new data."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mrc_dist import storage
from mrc_dist.errors import RunError, UserError
from mrc_dist.layout import INITIAL
from mrc_dist.settings import Config
from mrc_dist.tasks.words import VECTORS
from mrc_dist.text.vocabulary import VOCABULARIES, Vocabulary

if TYPE_CHECKING:
    from torch import nn

_START = f"{INITIAL}/start.safetensors"
_SHAPING = (
    "type",
    "embedding",
    "hidden",
    "layers",
    "tokens",
    "features",
    "gates",
    "blocks",
    "heads",
)
# What is learned beside the weights stays, where the new data teaches nothing of it.
_LEARNED = {
    "yesno.json": lambda found: not found["weights"],
    "abstains.json": lambda found: not found,
}


def carry_over(source: str, config: Config, folder: Path) -> dict[str, str]:
    """Make fresh assets in `folder` extend the model's: its words keep their numbers."""
    from mrc_dist.artifacts.model_folder import WEIGHTS, read_config

    with storage.local_copy(source) as old:
        was, now = read_config(old).flat(), config.flat()
        for key in ("task", "data.segmenter", *(f"model.{name}" for name in _SHAPING)):
            if was.get(key) != now.get(key):
                raise UserError(
                    f"train.init_from: {source} has {key}={was.get(key)}. Set the same."
                )
        pieces = [path.read_bytes() for f in (old, folder) for path in f.glob("tokenizer.json")]
        if len(pieces) == 1 or len(set(pieces)) > 1:
            raise UserError(f"train.init_from: {source} has another model.encoder. Set the same.")
        if len({path.read_bytes() for f in (old, folder) for path in f.glob("dictionary.txt")}) > 1:
            raise UserError(f"train.init_from: {source} has another data.dictionary. Set the same.")
        for name, empty in _LEARNED.items():
            both = (old / name).exists() and (folder / name).exists()
            if both and empty(json.loads((folder / name).read_bytes())):
                shutil.copyfile(old / name, folder / name)
        (folder / INITIAL).mkdir(exist_ok=True)
        shutil.copyfile(old / WEIGHTS, folder / _START)
        added = [_extend(old, folder, name) for name in VOCABULARIES if (old / name).exists()]
    return {"starting from": source + (f", with {added[0]:,} new words" if added else "")}


def _extend(old: Path, folder: Path, name: str) -> int:
    known, fresh = Vocabulary.load(old, name), Vocabulary.load(folder, name)
    merged = Vocabulary(list(known.ids | fresh.ids))
    merged.save(folder, name)
    if name == VOCABULARIES[0] and (folder / VECTORS).exists():
        np.save(folder / VECTORS, np.load(folder / VECTORS)[fresh.encode(["", *merged.ids])])
    return len(merged) - len(known)


def start_from(assets: Path, model: nn.Module) -> None:
    """Rows for new words keep their initial values, scaled to the spread of the trained ones."""
    import safetensors.torch
    import torch

    from mrc_dist.nn.weights import set_weights, weights_of

    old, weights = safetensors.torch.load_file(assets / _START), weights_of(model)
    for name in old.keys() & weights.keys():
        module = model.get_submodule(name.rpartition(".")[0])
        if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag):
            scale = old[name].square().mean().sqrt() / weights[name].square().mean().sqrt()
            old[name] = torch.cat([old[name], scale * weights[name][len(old[name]) :]])
    try:
        set_weights(model, old)
    except ValueError as error:
        raise RunError(f"train.init_from: {error}. Use that model's `model` settings.") from None

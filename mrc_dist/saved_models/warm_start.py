"""`train.init_from`: assets that extend a trained model's, so that it goes on with new data."""

import filecmp
import shutil
from pathlib import Path

import numpy as np

from mrc_dist.errors import UserError
from mrc_dist.saved_models.folder import is_onnx, verified_copy
from mrc_dist.shards.asked import read_asked, write_asked
from mrc_dist.store import layout
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks.interface import Preparer
from mrc_dist.text.vocabulary import VOCABULARIES, WORDS, Vocabulary


def extend_assets(source: ModelFolder, preparer: Preparer, folder: Path) -> dict[str, str]:
    """Change the fresh assets in `folder` so that the model's words keep their ids."""
    config = preparer.config
    if is_onnx(source):
        raise UserError(f"train.init_from: {source} {layout.UNTRAINABLE}")
    with verified_copy(source) as (trained, model):
        old, new = trained.flat(), config.flat()
        shaping = (f"model.{key}" for key in ("type", *config.model.weight_shape_keys))
        for key in ("task", "data.segmenter", *shaping):
            if old.get(key) != new.get(key):
                raise UserError(
                    f"train.init_from: {source} has {key}={old.get(key)}. Set the same."
                )
        if trained.model.adapter_rank != config.model.adapter_rank:
            rank = trained.model.adapter_rank or "null"
            raise UserError(f"train.init_from: {source} has model.lora={rank}. Set the same.")
        frozen = model / layout.FROZEN_WEIGHTS
        if frozen.exists() and not filecmp.cmp(frozen, folder / frozen.name, shallow=False):
            raise UserError(
                f"train.init_from: {source} has other frozen weights. Set the same model.encoder "
                "and model.frozen_bf16."
            )
        tokenizers = _contents(layout.TOKENIZER, model, folder)
        if len(tokenizers) == 1 or len(set(tokenizers)) > 1:
            raise UserError(f"train.init_from: {source} has another model.encoder. Set the same.")
        if len(set(_contents(layout.DICTIONARY, model, folder))) > 1:
            raise UserError(f"train.init_from: {source} has another data.dictionary. Set the same.")
        preparer.inherit_assets(model, folder)
        (folder / layout.INITIAL).mkdir(exist_ok=True)
        shutil.copyfile(model / layout.WEIGHTS, folder / layout.START_WEIGHTS)
        write_asked(str(folder / layout.INITIAL), read_asked(str(model)))
        added = [_extend(model, folder, name) for name in VOCABULARIES if (model / name).exists()]
    return {"starting from": source + (f", with {added[0]:,} new words" if added else "")}


def _contents(name: str, *folders: Path) -> list[bytes]:
    return [(folder / name).read_bytes() for folder in folders if (folder / name).exists()]


def _extend(model: Path, folder: Path, name: str) -> int:
    """Returns how many words are new."""
    known, fresh = Vocabulary.load(model, name), Vocabulary.load(folder, name)
    merged = Vocabulary(list(known.ids | fresh.ids))
    merged.save(folder, name)
    if name == WORDS and (vectors := folder / layout.VECTORS).exists():
        np.save(vectors, np.load(vectors)[fresh.encode(["", *merged.ids])])
    return len(merged) - len(known)

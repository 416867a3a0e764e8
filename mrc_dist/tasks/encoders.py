"""The assets of the models that stand on a pretrained encoder, and those models' inputs.

The driver fetches the encoder once, into the prepared data. No worker contacts the hub.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mrc_dist.layout import INITIAL
from mrc_dist.tasks.encoder_settings import EncoderSettings
from mrc_dist.tasks.protocol import Batch
from mrc_dist.text import hub
from mrc_dist.text.tokenizer import Input, Tokenizer, auto_tokenizer

if TYPE_CHECKING:
    from mrc_dist.nn.encoder import Classifier, Encoder
    from mrc_dist.nn.weights import Weights

_HEAD = f"{INITIAL}/head.safetensors"
_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")
_HEAD_DROPOUTS = ("classifier_dropout", "seq_classif_dropout")


def pieces_for(settings: EncoderSettings, assets: Path | None) -> Tokenizer:
    return Tokenizer(assets or settings.source)


def make_assets(settings: EncoderSettings, folder: Path) -> dict[str, str]:
    import torch
    from safetensors.torch import save_file

    with hub.opened(settings.source()) as path, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # for any weight that the checkpoint lacks
        network, head = _ours(Path(path)) if Path(path, "model.json").exists() else _theirs(path)
        hub.save(network, folder / INITIAL)
        network.config.save_pretrained(folder)
        save_file(head, folder / _HEAD)
        auto_tokenizer(path).save_pretrained(folder)
    millions = network.base_model.num_parameters() / 1e6
    return {"encoder": f"{settings.encoder}, {millions:,.1f} million weights"}


def _under(weights: Weights, *prefixes: str) -> Weights:
    found = ((name, prefix) for name in weights for prefix in prefixes if name.startswith(prefix))
    return {name.removeprefix(prefix): weights[name] for name, prefix in found}


def _theirs(path: str) -> tuple[Any, Weights]:
    """The checkpoint in its own class, so that it keeps its head; and its QA head apart."""
    library = hub.transformers()
    config = library.AutoConfig.from_pretrained(path, trust_remote_code=False)
    kind = getattr(library, (config.architectures or ["AutoModel"])[0], library.AutoModel)
    network = kind.from_pretrained(path, dtype="float32", trust_remote_code=False)
    return network, _under(network.state_dict(), "qa_outputs.", "splinter_qass.")


def _ours(folder: Path) -> tuple[Any, Weights]:
    """A model that this package trained."""
    from safetensors.torch import load_file

    weights = load_file(folder / "model.safetensors")
    library = hub.transformers()
    network = library.AutoModel.from_config(library.AutoConfig.from_pretrained(folder))
    own = _under(weights, "encoder.network.", f"network.{network.base_model_prefix}.")
    if not own or network.load_state_dict(own, strict=False).unexpected_keys:
        raise ValueError("Its weights are not those of an encoder.")
    return network, _under(weights, "head.")


def own_head(assets: Path) -> Weights:
    from safetensors.torch import load_file

    return load_file(assets / _HEAD)


def _config(assets: Path, dropout: float) -> Any:
    config = hub.transformers().AutoConfig.from_pretrained(assets, trust_remote_code=False)
    config.update({key: dropout for key in _DROPOUTS + _HEAD_DROPOUTS if hasattr(config, key)})
    return config


def encoder(assets: Path, pretrained: bool, settings: EncoderSettings) -> Encoder:
    import torch

    from mrc_dist.nn.encoder import Encoder

    kind, config = hub.transformers().AutoModel, _config(assets, settings.dropout)
    if pretrained:
        with torch.random.fork_rng(devices=[]):  # a missing pooler must not shift the head's start
            mapped = kind.from_pretrained(assets / INITIAL, config=config, trust_remote_code=False)
        network = copy.deepcopy(mapped)  # so that no weight stays mapped to the file
    else:
        network = kind.from_config(config)
    network.pooler = None  # it would get no gradient
    return Encoder(network, settings.gradient_checkpointing)


def classifier(
    assets: Path, pretrained: bool, settings: EncoderSettings, classes: int
) -> Classifier:
    """A checkpoint's own head is kept if it has as many classes."""
    from mrc_dist.nn.encoder import Classifier

    kind = hub.transformers().AutoModelForSequenceClassification
    config = _config(assets, settings.dropout)
    config.num_labels = classes
    if pretrained:
        options = {"config": config, "ignore_mismatched_sizes": True, "trust_remote_code": False}
        network = copy.deepcopy(kind.from_pretrained(assets / INITIAL, **options))
    else:
        network = kind.from_config(config)
    return Classifier(network, settings.gradient_checkpointing)


def collate(inputs: Sequence[Input]) -> Batch:
    """`pieces` is (pieces of the whole batch, 3): id, segment, and whether it is attended to."""
    import torch

    ids = np.concatenate([one.ids for one in inputs]).astype(np.int64)
    segments = np.concatenate([np.arange(len(one.ids)) >= one.second for one in inputs])
    return {
        "tokens": torch.from_numpy(np.stack([ids, segments, np.ones_like(ids)], axis=1)),
        "token_lengths": np.array([len(one.ids) for one in inputs]),
    }

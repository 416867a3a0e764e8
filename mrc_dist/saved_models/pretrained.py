"""A pretrained model for transformers as one of ours, with its own head and without training."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import nn

from mrc_dist.errors import UserError
from mrc_dist.nn.weights import Weights, set_weights, weights_of
from mrc_dist.saved_models.origins import as_subject
from mrc_dist.saved_models.roles import EMBEDDER, READER, RERANKER, Role
from mrc_dist.settings import Config, Flat
from mrc_dist.tasks import config_type, network_for
from mrc_dist.text import hub
from mrc_dist.text.embedding import embedding_of, has_modules
from mrc_dist.text.tokenizer import Tokenizer, save_tokenizer


def convert(source: str, role: Role | None, assets: Path) -> tuple[Config, nn.Module]:
    """Writes the assets. The weights go from the checkpoint straight to memory."""
    fetched = hub.opened(source, as_subject(source))
    with fetched as pretrained, hub.quiet(), torch.random.fork_rng(devices=[]):
        role = role or _role_of(pretrained)
        longest = _save_assets(source, pretrained, assets).longest
        settings: Flat = {}
        if role is EMBEDDER:
            if _head_of(pretrained):
                raise UserError(f"{source} has no {role.needs}.")
            (embedding := embedding_of(pretrained)).save(assets)
            longest = min(embedding.longest or longest, longest) - 2  # without the special tokens
            settings["model.word_weight"] = embedding.word_weight
        name = f"{pretrained.path}@{pretrained.commit}" if pretrained.commit else source
        settings |= {"task": role.task, "model.encoder": name} | role.settings(longest)
        config = config_type(role.task).from_flat(settings)
        weights = _trained_weights(pretrained, role)
        with hub.uninitialised():
            model = network_for(config, assets).build(pretrained=False)
        try:
            set_weights(model, {n: weights[n] for n in weights.keys() & weights_of(model)})
        except ValueError:
            raise UserError(f"{source} has no {role.needs}.") from None
    return config, model


def _role_of(pretrained: hub.Pretrained) -> Role:
    return _head_of(pretrained) or (EMBEDDER if has_modules(pretrained) else READER)


def _head_of(pretrained: hub.Pretrained) -> Role | None:
    names = " ".join(pretrained.load(hub.transformers().AutoConfig).architectures or [])
    if "SequenceClassification" in names:
        return RERANKER
    return READER if "QuestionAnswering" in names else None


def _save_assets(source: str, pretrained: hub.Pretrained, assets: Path) -> Tokenizer:
    config = pretrained.load(hub.transformers().AutoConfig)
    config.dtype = "float32"
    config.save_pretrained(assets)
    save_tokenizer(pretrained, assets)
    try:
        return Tokenizer(assets)
    except UserError:
        raise UserError(f"{source} is not an encoder of BERT's kind.") from None


def _trained_weights(pretrained: hub.Pretrained, role: Role) -> Weights:
    """None at all, if transformers had to make any up."""
    auto_class = getattr(hub.transformers(), role.auto_class)
    try:
        network, report = pretrained.load(auto_class, dtype="float32", output_loading_info=True)
    except (SafetensorError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise ValueError("Its weights are damaged, or do not fit its config.json.") from error
    lacks = any(not name.startswith("pooler.") for name in report["missing_keys"])  # it is unread
    return {} if lacks else role.weights(network)

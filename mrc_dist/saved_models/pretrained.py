"""A pretrained model for transformers as one of ours, with its own head and without training."""

from pathlib import Path

import torch
from torch import nn

from mrc_dist.errors import UserError
from mrc_dist.nn.weights import Weights, set_weights, weights_of
from mrc_dist.saved_models.origins import as_subject
from mrc_dist.saved_models.roles import EMBEDDER, READER, RERANKER, Role
from mrc_dist.settings import Config, Flat
from mrc_dist.tasks import config_type, network_for
from mrc_dist.tasks.inputs.copying import load_generator
from mrc_dist.tasks.inputs.prompts import Prompter
from mrc_dist.text import hub
from mrc_dist.text.embedding import embedding_of, has_modules
from mrc_dist.text.framing import generates
from mrc_dist.text.tokenizer import Tokenizer, save_tokenizer

_LONGEST_QUOTE = 50  # tokens


def convert(source: str, role: Role | None, assets: Path) -> tuple[Config, nn.Module]:
    """Writes the assets. The weights go from the checkpoint straight to memory."""
    fetched = hub.opened(source, as_subject(source))
    with fetched as pretrained, hub.quiet(), torch.random.fork_rng(devices=[]):
        role = role or _role_of(pretrained)
        name = f"{pretrained.path}@{pretrained.commit}" if pretrained.commit else source
        if role is READER and _only_generates(pretrained):
            return _as_quoter(name, pretrained, assets)
        longest = _save_assets(source, pretrained, assets).longest
        settings: Flat = {}
        if role is EMBEDDER:
            if _head_of(pretrained):
                raise UserError(f"{source} has no {role.needs}.")
            (embedding := embedding_of(pretrained)).save(assets)
            longest = min(embedding.longest or longest, longest) - 2  # without the special tokens
            settings["model.word_weight"] = embedding.word_weight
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


def _only_generates(pretrained: hub.Pretrained) -> bool:
    config = pretrained.load(hub.transformers().AutoConfig)
    return generates(config.to_dict()) and not _head_of(pretrained)


def _as_quoter(name: str, pretrained: hub.Pretrained, assets: Path) -> tuple[Config, nn.Module]:
    weights = load_generator(pretrained, assets).state_dict(prefix="encoder.network.")
    tokenizer = Tokenizer(assets, generative=True)
    answer = min(_LONGEST_QUOTE, tokenizer.longest // 8)
    settings = READER.settings(Prompter(tokenizer, assets, None, answer).room)
    settings |= {
        "model.type": "generative",
        "model.own_head": "auto",
        "model.answer_pieces": answer,
    }
    config = config_type(READER.task).from_flat(
        settings | {"task": READER.task, "model.encoder": name}
    )
    model = network_for(config, assets).build(pretrained=False)
    set_weights(model, {name: weights[name] for name in weights_of(model)})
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
    network, report = pretrained.weights(getattr(hub.transformers(), role.auto_class))
    lacks = any(not name.startswith("pooler.") for name in report["missing_keys"])  # it is unread
    return {} if lacks else role.weights(network)

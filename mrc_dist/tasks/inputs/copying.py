"""Puts a pretrained checkpoint among the assets, so that no worker contacts the hub."""

import copy
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file

from mrc_dist.errors import UserError
from mrc_dist.nn.adapters import narrowable
from mrc_dist.nn.tensor_files import Converted, write_tensors
from mrc_dist.nn.weights import Weights, weights_of
from mrc_dist.store import layout
from mrc_dist.tasks.inputs.layers import CLASSIFIER_HEAD, generative_class
from mrc_dist.tasks.inputs.settings import EncoderModel
from mrc_dist.text import hub
from mrc_dist.text.framing import frame_of
from mrc_dist.text.tokenizer import Tokenizer, save_tokenizer


def copy_checkpoint(settings: EncoderModel, folder: Path, with_weights: bool = True) -> int:
    """Returns its number of weights."""
    with hub.opened(settings.source()) as pretrained, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # for any weight that the checkpoint lacks
        path = Path(pretrained.path)
        is_ours = not pretrained.commit and (path / layout.MODEL_SETTINGS).exists()
        if is_ours and any(
            (path / name).exists() for name in (layout.FRAME, layout.FROZEN_WEIGHTS)
        ):
            raise UserError(
                f"model.encoder: {settings.encoder} is generative or has adapters. Name it as "
                "train.init_from, or convert it with `mrc export --format transformers`."
            )
        if not settings.generates:
            return _copy_encoder(pretrained, folder, settings, is_ours)
        if not with_weights:
            save_generator_assets(pretrained, folder, settings.frozen_bf16)
            return 0
        network = load_generator(pretrained, folder, settings.frozen_bf16)
        if settings.lora:
            _save_weights(network, folder / layout.FROZEN_WEIGHTS, network.config.frozen_bf16)
        else:
            _save_weights(network, folder / layout.PRETRAINED_WEIGHTS, in_bf16=False)
        return network.num_parameters()


def save_generator_assets(source: hub.Pretrained, folder: Path, bf16: object = "auto") -> Any:
    """All but its weights. Returns its config."""
    library = hub.transformers()
    config = _with_frozen_type(source.load(library.AutoConfig), source, bf16)
    config.dtype = "float32"
    config.save_pretrained(folder)
    save_tokenizer(source, folder)
    Tokenizer(folder, generative=True, name=source.path)  # it refuses any other kind
    frame_of(config, source.load(library.AutoTokenizer)).save(folder)
    return config


def load_generator(source: hub.Pretrained, folder: Path, bf16: object = "auto") -> Any:
    """Saves all but its weights, which transformers maps from their file, in their own type."""
    config = save_generator_assets(source, folder, bf16)
    network, report = source.weights(generative_class(config), dtype="auto")
    if missing := set(report["missing_keys"]) & dict(network.named_parameters()).keys():
        raise ValueError(f"It lacks the weight {min(missing)}, and so cannot generate.")
    # Only the weights tell: Flan-T5's config says that the two are tied, as T5's does.
    head, tokens = network.get_output_embeddings(), network.get_input_embeddings()
    config.unties_head, network.config.frozen_bf16 = (
        head.weight is not tokens.weight,
        config.frozen_bf16,
    )
    config.save_pretrained(folder)
    return network


def _with_frozen_type(config: Any, source: hub.Pretrained, bf16: object) -> Any:
    """By default, frozen weights are in bf16 where that loses nothing."""
    stored = source.load(hub.transformers().AutoConfig).dtype
    config.frozen_bf16 = stored == torch.bfloat16 if bf16 == "auto" else bf16
    return config


def _save_weights(network: Any, path: Path, in_bf16: bool) -> None:
    narrow = narrowable(network) if in_bf16 else set()
    tensors = {}
    for name, weight in weights_of(network).items():
        wide = torch.float32 if weight.is_floating_point() else weight.dtype
        tensors[name] = Converted(weight, torch.bfloat16 if weight in narrow else wide)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        write_tensors(file, tensors)


def _copy_encoder(
    pretrained: hub.Pretrained, folder: Path, settings: EncoderModel, is_ours: bool
) -> int:
    """Its heads are kept apart."""
    path = Path(pretrained.path)
    network, head, classifier = _load_our_model(path) if is_ours else _load_pretrained(pretrained)
    if settings.encoder_layers:
        network = _first_layers(network, settings.encoder_layers)
    hub.save(network, folder / layout.INITIAL)
    if settings.adapter_rank:
        in_bf16 = _with_frozen_type(network.config, pretrained, settings.frozen_bf16).frozen_bf16
        _save_weights(network.base_model, folder / layout.FROZEN_WEIGHTS, in_bf16)
    network.config.save_pretrained(folder)
    save_file(head, folder / layout.PRETRAINED_HEAD)
    save_file(classifier, folder / CLASSIFIER_HEAD)
    save_tokenizer(pretrained, folder)
    if is_ours and (path / layout.QUESTION_HASHES).exists():
        shutil.copy(path / layout.QUESTION_HASHES, folder / layout.INITIAL)
    return network.base_model.num_parameters()


def _first_layers(network: Any, layers: int) -> Any:
    config = copy.deepcopy(network.config)
    if layers > config.num_hidden_layers:
        raise UserError(f"model.encoder_layers: the encoder has only {config.num_hidden_layers}.")
    config.num_hidden_layers = layers
    if getattr(config, "layer_types", None):  # ModernBERT's layers are of two kinds
        config.layer_types = config.layer_types[:layers]
    shallow = type(network)(config)
    shallow.load_state_dict(network.state_dict(), strict=False)
    return shallow


class _WithHeads(NamedTuple):
    network: Any
    qa_head: Weights
    classifier: Weights  # what a classifier takes from the checkpoint, but `network` lacks


def _load_pretrained(source: hub.Pretrained) -> _WithHeads:
    """In its own class, so that it keeps its head.

    Its file may hold more than that class takes: bert-base-chinese's has no place for its pooler.
    """
    library = hub.transformers()
    config = source.load(library.AutoConfig)
    model_class = getattr(library, (config.architectures or ["AutoModel"])[0], library.AutoModel)
    network, report = _with_report(model_class, source)
    own = network.state_dict()
    if 2 * len(report["missing_keys"]) > len(own):
        raise ValueError(f"Its weights are not those of a {config.model_type} model.")

    def left_over(classes: Mapping[type, Any]) -> Weights:
        if not report["unexpected_keys"] or type(config) not in classes:
            return {}
        other, other_report = _with_report(
            classes[type(config)], source, ignore_mismatched_sizes=True
        )
        made_up = {
            *other_report["missing_keys"],
            *(key for key, *_ in other_report["mismatched_keys"]),
        }
        return {
            name: weight.clone()
            for name, weight in other.state_dict().items()
            if name not in made_up
            and name not in own
            and name.removeprefix(f"{other.base_model_prefix}.") not in own
        }

    for_qa = own | left_over(library.MODEL_FOR_QUESTION_ANSWERING_MAPPING)
    classifier = left_over(library.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING)
    return _WithHeads(network, _under(for_qa, "qa_outputs.", "splinter_qass."), classifier)


def _with_report(kind: Any, source: hub.Pretrained, **options: bool) -> tuple[Any, dict[str, Any]]:
    """The report is of the weights that did not match."""
    return source.load(kind, dtype="float32", output_loading_info=True, **options)


def _load_our_model(folder: Path) -> _WithHeads:
    if (folder / layout.ENCODER_GRAPH).exists():
        raise UserError(f"model.encoder {layout.UNTRAINABLE}")
    weights, library = load_file(folder / layout.WEIGHTS), hub.transformers()
    network = library.AutoModel.from_config(library.AutoConfig.from_pretrained(folder))
    base = f"{network.base_model_prefix}."
    encoder = _under(weights, "encoder.network.", f"network.{base}")
    if not encoder or network.load_state_dict(encoder, strict=False).unexpected_keys:
        raise ValueError("Its weights are not those of an encoder.")
    above = {
        name: w for name, w in _under(weights, "network.").items() if not name.startswith(base)
    }
    return _WithHeads(network, _under(weights, "head."), above)


def _under(weights: Weights, *prefixes: str) -> Weights:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in weights.items()
        for prefix in prefixes
        if name.startswith(prefix)
    }

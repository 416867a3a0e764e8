"""A model's first layer, made from the assets: a word embedding or a pretrained encoder."""

import copy
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mrc_dist.errors import UserError
from mrc_dist.nn.embedding import word_embedding
from mrc_dist.nn.encoder import Classifier, Encoder
from mrc_dist.nn.weights import Weights
from mrc_dist.store import layout
from mrc_dist.tasks.inputs.settings import EncoderModel, WordModel
from mrc_dist.tasks.schema import TextBatch
from mrc_dist.text import hub
from mrc_dist.text.tokenizer import save_tokenizer
from mrc_dist.text.vocabulary import Vocabulary

_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")
_HEAD_DROPOUTS = ("classifier_dropout", "seq_classif_dropout")
_CLASSIFIER = f"{layout.INITIAL}/classifier.safetensors"
_ENCODER_DROPOUT = 0.1  # at most, where model.dropout is meant for the layers above


@dataclass(frozen=True)
class InputLayers:
    """Without `pretrained` the weights are random, to be replaced by stored ones."""

    assets: Path
    pretrained: bool

    def embedding(self, settings: WordModel) -> nn.Embedding:
        path = self.assets / layout.VECTORS
        vectors = np.load(path) if self.pretrained and path.exists() else None
        words = len(Vocabulary.load(self.assets))
        return word_embedding(words, settings.embedding, vectors, settings.freeze_embedding)

    def encoder(self, settings: EncoderModel, dropout: float | None = None) -> Encoder:
        network = self._without_pooler(settings.dropout if dropout is None else dropout)
        return Encoder(network, settings.gradient_checkpointing)

    def frozen_encoder(self) -> Encoder:
        return Encoder(self._without_pooler(dropout=0.0)).requires_grad_(False)

    def classifier(self, settings: EncoderModel, classes: int) -> Classifier:
        """A checkpoint's own head is kept if it has as many classes."""
        config = self._config(settings.dropout)
        config.num_labels = classes
        auto_class = hub.transformers().AutoModelForSequenceClassification
        network = self._network(auto_class, config, ignore_mismatched_sizes=True)
        if self.pretrained and (self.assets / _CLASSIFIER).exists():
            shapes = {name: weight.shape for name, weight in network.state_dict().items()}
            stored = load_file(self.assets / _CLASSIFIER)
            fitting = {name: w for name, w in stored.items() if shapes.get(name) == w.shape}
            network.load_state_dict(fitting, strict=False)
        return Classifier(network, settings.gradient_checkpointing)

    def embedding_or_encoder(self, settings: WordModel) -> tuple[nn.Module, int]:
        """For a model that takes both kinds of input: the layer to `embed` with, and its width."""
        if not settings.uses_encoder:
            return self.embedding(settings), settings.embedding
        encoder = self.encoder(settings, min(settings.dropout, _ENCODER_DROPOUT))
        return encoder, encoder.width

    def _without_pooler(self, dropout: float) -> Any:
        # Making up a missing pooler must not change the initial weights of the layers above.
        with torch.random.fork_rng(devices=[], enabled=self.pretrained):
            network = self._network(hub.transformers().AutoModel, self._config(dropout))
        network.pooler = None  # it would get no gradient
        return network

    def _config(self, dropout: float) -> Any:
        config = hub.transformers().AutoConfig.from_pretrained(self.assets, trust_remote_code=False)
        config.update({key: dropout for key in _DROPOUTS + _HEAD_DROPOUTS if hasattr(config, key)})
        return config

    def _network(self, auto_class: Any, config: Any, **options: bool) -> Any:
        if not self.pretrained:
            return auto_class.from_config(config)
        path = self.assets / layout.INITIAL
        mapped = auto_class.from_pretrained(path, config=config, trust_remote_code=False, **options)
        return copy.deepcopy(mapped)  # so that no weight stays mapped to the file


def embed(layer: nn.Module, batch: TextBatch[Tensor]) -> Tensor:
    """(tokens, width)."""
    return layer(batch) if isinstance(layer, Encoder) else layer(batch["tokens"])


def copy_encoder(source: str, folder: Path, layers: int | None = None) -> int:
    """Put a checkpoint among the assets, with its heads apart. Returns its number of weights."""
    with hub.opened(source) as pretrained, torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # for any weight that the checkpoint lacks
        path = Path(pretrained.path)
        is_ours = not pretrained.commit and (path / layout.MODEL_SETTINGS).exists()
        network, head, classifier = (
            _load_our_model(path) if is_ours else _load_pretrained(pretrained)
        )
        if layers:
            network = _first_layers(network, layers)
        hub.save(network, folder / layout.INITIAL)
        network.config.save_pretrained(folder)
        save_file(head, folder / layout.PRETRAINED_HEAD)
        save_file(classifier, folder / _CLASSIFIER)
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

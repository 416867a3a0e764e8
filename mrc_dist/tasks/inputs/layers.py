"""A model's first layer, made from the assets: a word embedding or a pretrained encoder."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mrc_dist.nn import adapters
from mrc_dist.nn.embedding import word_embedding
from mrc_dist.nn.encoder import Classifier, Encoder, Unloaded
from mrc_dist.nn.generator import Generator
from mrc_dist.nn.weights import load_whole, weights_of
from mrc_dist.store import layout
from mrc_dist.tasks.inputs.settings import EncoderModel, WordModel
from mrc_dist.tasks.schema import TextBatch
from mrc_dist.text import hub
from mrc_dist.text.vocabulary import Vocabulary

Wrapper = TypeVar("Wrapper", bound=Encoder)

_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")
_HEAD_DROPOUTS = ("classifier_dropout", "seq_classif_dropout")
CLASSIFIER_HEAD = f"{layout.INITIAL}/classifier.safetensors"
_ENCODER_DROPOUT = 0.1  # at most, where model.dropout is meant for the layers above


@dataclass(frozen=True)
class InputLayers:
    """Without `pretrained` the weights are random, to be replaced by stored ones.

    With `lazy`, a generative model's weights stay on the meta device, and in `Encoder.unloaded`.
    """

    assets: Path
    pretrained: bool
    lazy: bool = False

    def embedding(self, settings: WordModel) -> nn.Embedding:
        path = self.assets / layout.VECTORS
        vectors = np.load(path) if self.pretrained and path.exists() else None
        words = len(Vocabulary.load(self.assets))
        return word_embedding(words, settings.embedding, vectors, settings.freeze_embedding)

    def encoder(self, settings: EncoderModel, dropout: float | None = None) -> Encoder:
        network = self._without_pooler(settings.dropout if dropout is None else dropout)
        return self._loaded(Encoder, network, settings)

    def frozen_encoder(self) -> Encoder:
        return Encoder(self._without_pooler(dropout=0.0)).requires_grad_(False)

    def classifier(self, settings: EncoderModel, classes: int) -> Classifier:
        """A checkpoint's own head is kept if it has as many classes."""
        config = self._config(settings.dropout)
        config.num_labels = classes
        auto_class = hub.transformers().AutoModelForSequenceClassification
        network = self._network(auto_class, config, ignore_mismatched_sizes=True)
        if self.pretrained and (self.assets / CLASSIFIER_HEAD).exists():
            shapes = {name: weight.shape for name, weight in network.state_dict().items()}
            stored = load_file(self.assets / CLASSIFIER_HEAD)
            fitting = {name: w for name, w in stored.items() if shapes.get(name) == w.shape}
            network.load_state_dict(fitting, strict=False)
        return self._loaded(Classifier, network, settings)

    def generator(self, settings: EncoderModel) -> Generator:
        from accelerate import init_empty_weights

        config = hub.transformers().AutoConfig.from_pretrained(self.assets, trust_remote_code=False)
        # Only the dropouts that it was trained with are used. Skipping layers would defeat ZeRO.
        rates = (key for key, rate in vars(config).items() if "drop" in key and type(rate) is float)
        used = dict.fromkeys((key for key in rates if getattr(config, key)), settings.dropout)
        config.update(used | {key: 0.0 for key in used if "layerdrop" in key})
        with init_empty_weights(include_buffers=False):
            network = generative_class(config).from_config(config)
        network.tie_weights()
        if getattr(config, "unties_head", False):
            head = network.get_output_embeddings()
            head.weight = nn.Parameter(head.weight.detach().clone())
        return self._loaded(Generator, network, settings)

    def _loaded(self, kind: type[Wrapper], network: Any, settings: EncoderModel) -> Wrapper:
        """With adapters if the settings ask for them, and the weights that have their own file."""
        if settings.adapter_rank:
            adapters.add_adapters(network, settings.adapter_rank)
            if network.config.frozen_bf16:
                adapters.hold_in_bf16(network)
        encoder = kind(network, settings.gradient_checkpointing)
        if settings.adapter_rank:
            stored = (network if kind is Generator else network.base_model).named_parameters()
            frozen = {adapters.pretrained_name(n): w for n, w in stored if not w.requires_grad}
            encoder.frozen = frozen
            encoder.unloaded = Unloaded(self.assets / layout.FROZEN_WEIGHTS, frozen)
        elif kind is Generator and self.pretrained:
            encoder.unloaded = Unloaded(
                self.assets / layout.PRETRAINED_WEIGHTS, weights_of(network)
            )
        if not self.lazy:
            load_whole(encoder)
        return encoder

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


def generative_class(config: Any) -> Any:
    library = hub.transformers()
    return (
        library.AutoModelForSeq2SeqLM if config.is_encoder_decoder else library.AutoModelForCausalLM
    )

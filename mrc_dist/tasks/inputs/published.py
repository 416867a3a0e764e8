"""A model in one of transformers' own classes. A module of models/ that fits one has `publish`."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mrc_dist.nn.encoder import Classifier, Encoder, Tokens
from mrc_dist.nn.generator import Generator
from mrc_dist.text import hub
from mrc_dist.text.embedding import Embedding

QA_CLASS = "AutoModelForQuestionAnswering"
CLASSIFIER = "AutoModelForSequenceClassification"
EMBEDDER = "AutoModel"
CAUSAL, SEQ2SEQ = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"


class Published(NamedTuple):
    auto_class: str
    network: Any
    logits: Callable[[Tokens], Tensor]  # ours, which the network must equal
    usage: str  # for the model card: what it reads, and how its logits are used
    embedding: Embedding | None = None  # then the logits are its tokens' states

    @property
    def generates(self) -> bool:
        return self.auto_class in (CAUSAL, SEQ2SEQ)


def as_reader(encoder: Encoder, head: nn.Linear, usage: str) -> Published:
    """`head` scores each token as a start and as an end. Raises ValueError if it has no place."""
    config = copy.deepcopy(encoder.network.config)
    config.num_labels = 2
    network = getattr(hub.transformers(), QA_CLASS).from_config(config)
    if not isinstance(getattr(network, "qa_outputs", None), nn.Linear):
        raise ValueError(f"its {type(network).__name__} has another kind of head")
    bias = torch.zeros(2) if head.bias is None else head.bias
    weights = encoder.network.state_dict(prefix=f"{network.base_model_prefix}.")
    weights |= {"qa_outputs.weight": head.weight, "qa_outputs.bias": bias}
    missing = network.load_state_dict(weights, strict=False).missing_keys
    if any(".pooler." not in name for name in missing):  # a pooler is not read
        raise ValueError(f"its {type(network).__name__} has layers that this model lacks")
    return Published(QA_CLASS, network, lambda batch: head(encoder(batch)), usage)


def as_embedder(encoder: Encoder, embedding: Embedding) -> Published:
    network = hub.transformers().AutoModel.from_config(copy.deepcopy(encoder.network.config))
    network.load_state_dict(encoder.network.state_dict(), strict=False)  # a pooler is not read
    usage = (
        "That gives each token's state. For a text's vector, use `SentenceTransformer(folder)`, "
        "with `encode_query` for questions and `encode_document` for passages."
    )
    return Published(EMBEDDER, network, encoder, usage, embedding)


def as_generator(generator: Generator) -> Published:
    network = generator.network
    usage = (
        "It was trained to answer its prompt with a quote, or with `unanswerable`. The prompt is "
        "`model.prompt` below or, without one, mrc-dist's default for this kind of model. "
        "transformers does not hold it to quoting."
    )

    def logits(batch: Tokens) -> Tensor:
        return network(**generator_inputs(network, batch["tokens"][None, :, 0])).logits

    return Published(
        SEQ2SEQ if network.config.is_encoder_decoder else CAUSAL, network, logits, usage
    )


def generator_inputs(network: Any, ids: Tensor) -> dict[str, Tensor]:
    return {"input_ids": ids} | (
        {"decoder_input_ids": ids} if network.config.is_encoder_decoder else {}
    )


def as_classifier(model: Classifier, labels: Sequence[str], usage: str) -> Published:
    config = model.network.config
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: number for number, label in enumerate(labels)}
    # CrossEncoder would otherwise put a single score through a sigmoid.
    config.sentence_transformers = {"activation_fn": "torch.nn.modules.linear.Identity"}
    return Published(CLASSIFIER, model.network, model, usage)

"""What a transformers checkpoint can be used as."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from mrc_dist.settings import Flat

if TYPE_CHECKING:
    from mrc_dist.nn.weights import Weights


class Role(NamedTuple):
    task: str
    settings: Callable[[int], Flat]  # given how many tokens the encoder reads
    auto_class: str
    weights: Callable[[Any], "Weights"]  # under our model's names
    needs: str


def _reader_settings(longest: int) -> Flat:
    window = min(384, longest)
    return {
        "model.type": "span",
        "model.own_head": True,
        "model.abstain": True,
        "model.answer_pieces": 100,
        "data.window_pieces": window,
        "data.window_advance": min(128, window // 3),
        "data.question_pieces": min(64, window // 2),
    }


def _reader_weights(network: Any) -> "Weights":
    head = network.qa_outputs.state_dict(prefix="head.") if hasattr(network, "qa_outputs") else {}
    return network.base_model.state_dict(prefix="encoder.network.") | head


def _reranker_settings(longest: int) -> Flat:
    return {
        "model.type": "cross_encoder",
        "model.question_length": 64,
        "model.answer_length": longest,
    }


def _embedder_settings(longest: int) -> Flat:
    return {
        "model.type": "embedder",
        "model.question_length": longest,
        "model.answer_length": longest,
    }


READER = Role(
    "extractive",
    _reader_settings,
    "AutoModelForQuestionAnswering",
    _reader_weights,
    "head for question answering of BERT's kind. Name a checkpoint that has one, such as "
    "deepset/roberta-base-squad2, or train this one as a config's model.encoder",
)
RERANKER = Role(
    "selection",
    _reranker_settings,
    "AutoModelForSequenceClassification",
    lambda network: network.state_dict(prefix="network."),
    "head that gives a passage one score. Name a cross-encoder, such as "
    "cross-encoder/ms-marco-MiniLM-L6-v2",
)
EMBEDDER = Role(
    "selection",
    _embedder_settings,
    "AutoModel",
    lambda network: network.state_dict(prefix="encoder.network."),
    "encoder that was trained to embed texts. Name a checkpoint of sentence-transformers, such as "
    "intfloat/e5-small-v2",
)

"""Every model of every task, with the variants that run other code."""

import functools
from pathlib import Path

from mrc_dist.nn.weights import frozen_weights
from mrc_dist.tasks.multidoc.models.frozen import Frozen
from scripts.gpu_check.encoders import save_generator
from scripts.reader import ALL_LOSSES, other_models
from tests.support import ROOT

ENCODER = {"model.encoder": ...}
SORTED = {"data.train_passages": "sorted", "data.dev_passages": "sorted"}
FEATURES = ["in_question", "in_documents", "edit", "jaccard"]
BEST = ALL_LOSSES | {"model.decode": "expected"}
MODELS = {
    "mixed": ("multidoc", {"model.type": "mixed", "model.features": FEATURES}),
    "bidaf": ("multidoc", {"model.type": "bidaf"}),
    "match_lstm": ("multidoc", {"model.type": "match_lstm"} | SORTED),
    "qanet": ("multidoc", {"model.type": "qanet", "model.blocks": 1, "model.heads": 2}),
    "reader": ("multidoc", {"model.type": "transformer"} | ENCODER),
    "best": ("multidoc", {"model.features": ["layout", "topic", "type"]} | BEST),
    "best_reader": ("multidoc", {"model.type": "transformer"} | BEST | ENCODER),
    "frozen": (
        "multidoc",
        {"model.type": "frozen", "model.features": ["in_question", "layout"]} | BEST | ENCODER,
    ),
    "stacked": ("opinion", {"model.type": "stacked"}),
    "residual": ("opinion", {"model.residual": True, "model.joint": False}),
    "opinion_qanet": ("opinion", {"model.type": "qanet", "model.blocks": 1, "model.heads": 2}),
    "characters": ("opinion", {"model.tokens": "character"}),
    "word_pos": ("opinion", {"model.tokens": "word_character_pos"}),
    "classifier": ("opinion", {"model.type": "transformer"} | ENCODER),
    "span": ("extractive", {"model.type": "span"}),
    "qass": ("extractive", {"model.type": "qass"}),
    "one_gate": ("extractive", {"model.gates": 1, "model.kl": "none"}),
    "two_gates": ("extractive", {"model.type": "calibrated"}),
    "three_gates": ("extractive", {"model.gates": 3, "model.kl": "dropout"}),
    "adapted": ("extractive", {"model.type": "span", "model.lora": 8}),
    "bart": ("extractive", {"model.type": "generative"}),
    "llama": ("multidoc", {"model.type": "generative", "model.answer_words": 40}),
    "bert_lstm": ("selection", {"model.type": "siamese"} | ENCODER),
    "words": ("selection", {"model.hardest": True}),
    "pooling": ("selection", {"model.lstm": False, "model.attention": False} | ENCODER),
    "cross_encoder": ("selection", {"model.type": "cross_encoder"} | ENCODER),
}
# Every other built-in model is checked too, with the settings of its task's demo.
_LISTED = {(task, own.get("model.type")) for task, own in MODELS.values()}
for task, kind, needs_encoder in other_models(_LISTED):
    MODELS[f"{task}_{kind}"] = (task, {"model.type": kind} | (ENCODER if needs_encoder else {}))


@functools.cache
def generator_beside(encoder, family):
    return save_generator(Path(f"{encoder}-{family}"), family)


def settings_of(name, small, encoder):
    """The recipe and its overrides, from the fixtures of those names."""
    task, own = MODELS[name]
    recipe, settings = small(task)
    if own.get("model.type") == "generative":  # it is named by its family
        own = own | {"model.encoder": generator_beside(encoder, name)}
    return recipe, settings | {k: encoder if value is ... else value for k, value in own.items()}


def trained_weights(model):
    """All of them, but for those beneath adapters, and the one model's that freezes its encoder."""
    frozen = set(model.encoder.parameters() if isinstance(model, Frozen) else ())
    beneath = [name for name, _ in model.named_parameters() if ".lora_" not in name]
    if frozen_weights(model):
        frozen = {model.get_parameter(name) for name in beneath if name.startswith("encoder.")}
    assert not any(weight.requires_grad for weight in frozen)
    return {name: weight for name, weight in model.named_parameters() if weight not in frozen}


def built_in_types():
    """Each task with each module of its models/."""
    paths = (ROOT / "mrc_dist/tasks").glob("*/models/[!_]*.py")
    return {(path.parents[1].name, path.stem) for path in paths}

"""Every model of every task, with the variants that run other code."""

from typing import get_args

from mrc_dist.tasks import TASKS, Task

ENCODER = {"model.encoder": ...}
SORTED = {"data.train_passages": "sorted", "data.dev_passages": "sorted"}
MODELS = {
    "mixed": ("multidoc", {"model.features": ["in_question", "in_documents", "edit", "jaccard"]}),
    "bidaf": ("multidoc", {"model.type": "bidaf"}),
    "match_lstm": ("multidoc", {"model.type": "match_lstm"} | SORTED),
    "qanet": ("multidoc", {"model.type": "qanet", "model.blocks": 1, "model.heads": 2}),
    "reader": ("multidoc", {"model.type": "transformer"} | ENCODER),
    "stacked": ("opinion", {}),
    "residual": ("opinion", {"model.residual": True, "model.joint": False}),
    "characters": ("opinion", {"model.tokens": "character"}),
    "word_pos": ("opinion", {"model.tokens": "word_character_pos"}),
    "classifier": ("opinion", {"model.type": "transformer"} | ENCODER),
    "span": ("extractive", {"model.type": "span"}),
    "qass": ("extractive", {"model.type": "qass"}),
    "one_gate": ("extractive", {"model.gates": 1, "model.kl": "none"}),
    "two_gates": ("extractive", {}),
    "three_gates": ("extractive", {"model.gates": 3, "model.kl": "dropout"}),
    "bert_lstm": ("selection", ENCODER),
    "words": ("selection", {"model.hardest": True}),
    "pooling": ("selection", {"model.lstm": False, "model.attention": False} | ENCODER),
    "cross_encoder": ("selection", {"model.type": "cross_encoder"} | ENCODER),
}


def built_in_types():
    """Each task with each value of its model.type."""
    found = set()
    for task in TASKS:
        literal, _custom = get_args(Task(task).config_type.dotted_fields()["model.type"].annotation)
        found |= {(task, kind) for kind in get_args(literal)}
    return found


def settings_of(name, small, encoder):
    """The recipe and its overrides, from the fixtures of those names."""
    task, own = MODELS[name]
    recipe, settings = small(task)
    return recipe, settings | {k: encoder if value is ... else value for k, value in own.items()}

"""A pretrained encoder that classifies the statement and the passage as one pair."""

from torch import nn

from mrc_dist.nn.encoder import Classifier
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.published import Published, as_classifier
from mrc_dist.tasks.opinion.schema import OpinionModel
from mrc_dist.tasks.opinion.statements import CLASSES

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout"


def build(settings: OpinionModel, layers: InputLayers) -> nn.Module:
    return layers.classifier(settings, len(CLASSES))


def publish(model: Classifier) -> Published:
    usage = (
        "`first` is the question, turned into a statement, and `second` the passage. The logits "
        "say whether the passage makes the statement true, false or neither. mrc-dist's rules for "
        "making statements, and for matching the classes to a question's options, are not included."
    )
    return as_classifier(model, CLASSES, usage)

"""A pretrained encoder that scores the question and the answer as one pair."""

from torch import nn

from mrc_dist.nn.encoder import Classifier
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.inputs.published import Published, as_classifier
from mrc_dist.tasks.selection.schema import SelectionModel

KEYS = "encoder encoder_layers lora frozen_bf16 gradient_checkpointing dropout"


def build(settings: SelectionModel, layers: InputLayers) -> nn.Module:
    return layers.classifier(settings, classes=1)


def publish(model: Classifier) -> Published:
    usage = (
        "`first` is the question and `second` a candidate answer. The higher the one logit, the "
        "better the candidate. sentence-transformers gives the same with "
        "`CrossEncoder(folder).predict([(first, second)])`. mrc-dist cuts the texts to "
        "`model.question_length` and `model.answer_length` tokens."
    )
    return as_classifier(model, ["score"], usage)

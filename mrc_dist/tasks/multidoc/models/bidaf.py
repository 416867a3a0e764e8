"""BiDAF (Seo et al., 2017), which is the Mixed model without its self-attention."""

from torch import nn

from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.multidoc.models.mixed import Mixed
from mrc_dist.tasks.multidoc.schema import MultidocModel

KEYS = "embedding freeze_embedding features dropout hidden"


def build(settings: MultidocModel, layers: InputLayers) -> nn.Module:
    return Mixed(settings, layers.embedding(settings), attends=False)

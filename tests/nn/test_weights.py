import pytest
from torch import nn

from mrc_dist.nn.weights import set_weights, weights_of


def tied():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3))
    model[1].weight = model[0].weight
    model[1].bias.requires_grad_(False)
    return model


def test_tied_and_frozen_weights_survive():
    source, target = tied(), tied()
    set_weights(target, weights_of(source))
    assert target[1].weight is target[0].weight
    assert target[1].weight.equal(source[0].weight)
    assert target[1].bias.equal(source[1].bias)


def test_weights_of_another_model_are_refused():
    with pytest.raises(ValueError, match="does not fit"):
        set_weights(nn.Linear(2, 2), weights_of(nn.Linear(2, 1)))

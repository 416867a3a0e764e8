import numpy as np
import pytest
import torch

from mrc_dist.nn import devices
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.matcher import Matcher
from mrc_dist.nn.padding import Sequences
from tests.support.formulas import assert_same_function
from tests.support.programs import side_by_side


def one_by_one(layer, words, lengths):
    directions, _, hidden = layer.weight_hh.shape
    stacked = (layer.weight_ih, layer.weight_hh, layer.bias, torch.zeros_like(layer.bias))
    plain = torch.nn.LSTM(words.shape[1], hidden, bidirectional=directions == 2)
    values = [weight[direction] for direction in range(directions) for weight in stacked]
    weights = dict(zip(plain.state_dict(), values, strict=True))
    return torch.cat(
        [torch.func.functional_call(plain, weights, s)[0] for s in words.split(lengths) if len(s)]
    )


def assert_torchs(layer, lengths):
    words = torch.randn(sum(lengths), 3, requires_grad=True)
    found = layer(words, Sequences(np.array(lengths), words.device))
    assert_same_function(found, one_by_one(layer, words, lengths), [words, *layer.parameters()])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("lengths", [[1], [30, 2, 1, 3, 29, 2, 2, 1, 20], [3, 1, 2] * 17])
def test_values_and_gradients_are_torchs(kernels, directions, lengths):
    assert_torchs(kernels(LSTM(3, 37, directions)), lengths)


@pytest.mark.parametrize("directions", [1, 2])
def test_threads_share_the_sequences(threads, directions):
    assert_torchs(LSTM(3, 37, directions), [60, 2, 1, 3, 59, 2, 2, 1, 20] + [3, 1, 2] * 40)


@pytest.mark.parametrize("hidden", [1, 16, 17, 24, 64, 150, 256])
def test_every_width(kernels, hidden):
    assert_torchs(kernels(LSTM(3, hidden)), [2, 6, 1])


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
@pytest.mark.parametrize("lengths", [[0, 3, 0, 1, 0], [2] + [0] * 20])
def test_empty_sequences_are_passed_over(kernels, lengths):
    assert_torchs(kernels(LSTM(3, 5)), lengths)


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
def test_a_team_of_programs_exchanges_its_states(kernels):
    layer = kernels(LSTM(3, 37))
    with side_by_side():
        assert_torchs(layer, [7, 1, 4, 6, 2, 2, 3, 5, 1, 6])


def test_a_nan_reaches_the_later_states_of_its_own_sequence_alone(kernels):
    words = torch.ones(7, 3)
    words[1] = torch.nan
    states = kernels(LSTM(3, 37, 1))(words, Sequences(np.array([4, 3]), words.device))
    assert states.isnan().all(1).tolist() == [False, True, True, True, False, False, False]


@pytest.mark.parametrize("layer", [LSTM(8, 8), Matcher(8)], ids=["LSTM", "Matcher"])
def test_torchs_kernels_round_no_sum_over_words_to_16_bits(layer, monkeypatch):
    monkeypatch.setattr(devices, "_HAS_NUMBA", False)
    given = [torch.randn(300, 8), Sequences(np.array([300]), torch.device("cpu"))]
    if isinstance(layer, Matcher):
        given += [torch.randn(1, 4, 8), torch.ones(1, 4, dtype=torch.bool)]
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(*given)
    assert_same_function(found, layer(*given), [*layer.parameters()])


def test_projecting_each_word_once_changes_no_gradient():
    layer, embedding, ids = LSTM(3, 5), torch.nn.Embedding(9, 3), torch.randint(2, 9, (30,))
    sequences, weights = (
        Sequences(np.array([21, 9]), ids.device),
        [embedding.weight, *layer.parameters()],
    )
    found, expected = layer(embedding(ids), sequences, ids), layer.packed(embedding(ids), sequences)
    assert_same_function(found, expected, weights)

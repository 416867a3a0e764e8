"""R-Net's layers against their formulas, one passage and one word at a time."""

import numpy as np
import pytest
import torch

from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.r_net import GatedMatching, Pooling
from mrc_dist.tasks.multidoc.models.r_net import Pointer
from tests.support.formulas import assert_same_function

LENGTHS, HIDDEN = [7, 1, 12], 3


def sequences(*lengths):
    return Sequences(np.array(lengths), torch.device("cpu"))


@pytest.fixture
def words():
    torch.manual_seed(0)
    return torch.randn(sum(LENGTHS), 2 * HIDDEN, requires_grad=True)


def gated(layer, passage, keys, values):
    rows = []
    for word in passage:
        both = torch.cat([word, (keys @ word / len(word) ** 0.5).softmax(0) @ values])
        rows.append((layer.gate.weight @ both).sigmoid() * both)
    return layer.lstm(torch.stack(rows), sequences(len(rows)))


def test_gated_matching_follows_its_formulas(words):
    layer, asked = GatedMatching(HIDDEN, dropout=0), [2, 5, 1]
    questions, mask = torch.randn(3, 5, 2 * HIDDEN), torch.arange(5) < torch.tensor(asked)[:, None]
    expected = []
    for passage, padded, length in zip(words.split(LENGTHS), questions, asked, strict=True):
        question = padded[:length]
        matched = gated(layer.with_question, passage, layer.key(question), question)
        keys = matched @ layer.self_attention.query.weight
        expected.append(gated(layer.with_passage, matched, keys, matched))
    found = layer(words, sequences(*LENGTHS), questions, mask)
    assert_same_function(found, torch.cat(expected), [words, *layer.parameters()])


def test_pooling_follows_its_formula(words):
    layer = Pooling(2 * HIDDEN, HIDDEN)
    v = layer.score.weight[0]
    expected = [(layer.key(own).tanh() @ v).softmax(0) @ own for own in words.split(LENGTHS)]
    found = layer(words, sequences(*LENGTHS))
    assert_same_function(found, torch.stack(expected), [words, *layer.parameters()])


def test_the_pointer_follows_its_formulas(words):
    pointer, questions = Pointer(HIDDEN), torch.randn(3, 2 * HIDDEN)
    layer, cell, expected = pointer.scores, torch.nn.GRUCell(2 * HIDDEN, 2 * HIDDEN), []
    cell.weight_ih, cell.bias_ih = pointer.of_place.parameters()
    cell.weight_hh, cell.bias_hh = pointer.of_state.parameters()
    for own, state in zip(words.split(LENGTHS), questions, strict=True):
        steps = []
        for _ in ("start", "end"):
            scores = (layer.of_word(own) + layer.of_query(state)).tanh() @ layer.score.weight[0]
            state = cell(scores.softmax(0) @ own, state)
            steps.append(scores)
        expected.append(torch.stack(steps, dim=1))
    found = pointer(words, sequences(*LENGTHS), questions)
    assert_same_function(found, torch.cat(expected), [words, *pointer.parameters()])

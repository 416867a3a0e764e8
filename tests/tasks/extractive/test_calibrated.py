"""The calibrated head's gates and both KL terms, against their formulas in plain loops."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mrc_dist.nn.padding import Sequences
from tests.support import parts


@pytest.fixture
def calibrated(tmp_path, small):
    def build(settings):
        reader, _, examples, _ = parts(tmp_path, *small("extractive"), settings)
        torch.manual_seed(0)
        model = reader.build(pretrained=True)
        for weight in model.head.parameters():  # new gates are nearly open, which hides mistakes
            torch.nn.init.normal_(weight, std=0.3)
        return reader, model, examples

    return build


def affine(layer, *vectors):
    """W [x; y] + b"""
    return layer.weight @ torch.cat(vectors) + layer.bias


def calibrated_state(head, gates, h_cls, h_question):
    if gates == 1:
        return affine(head.filter, h_question).sigmoid() * h_question
    c = affine(head.context, h_cls)
    g = affine(head.fusion, c, h_question).sigmoid() * c
    p = affine(head.filter, g, h_question).sigmoid()
    state = p * h_question + (1 - p) * g
    if gates == 3:
        r = (1 - p) * h_question
        state = state + affine(head.rest, r).sigmoid() * r
    return state


@pytest.mark.parametrize("gates", [1, 2, 3])
def test_the_gates_follow_their_formulas(calibrated, gates):
    _, model, _ = calibrated({"model.gates": gates})
    # Three inputs end to end, each with [CLS] first, and with two questions as in pre-training.
    lengths, cls_positions, question_positions = [5, 9, 4], [0, 5, 14], [[2, 3], [6, 12], [17, 15]]
    states = torch.randn(sum(lengths), model.head.filter.out_features)
    asked = SimpleNamespace(
        inputs=Sequences(np.array(lengths), states.device), marks=torch.tensor(question_positions)
    )
    queries = model.head.query(states, asked)
    for row, cls in enumerate(cls_positions):
        for column, question in enumerate(question_positions[row]):
            expected = calibrated_state(model.head, gates, states[cls], states[question])
            torch.testing.assert_close(queries[row, column], expected)


def losses_and_scores(reader, model, batch):
    """Also the scores that the losses came from: (inputs, tokens, 2), for starts and ends."""
    outputs = []
    model.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    losses = reader.losses(model.train(), batch, epoch=0)
    return {name: loss.item() for name, loss in losses.items()}, torch.cat(outputs)[:, 0]


def softmax(scores, allowed):
    """The probability of each position that may be pointed at."""
    weights = {n: math.exp(score) for n, score in enumerate(scores.tolist()) if allowed[n]}
    total = sum(weights.values())
    return {n: weight / total for n, weight in weights.items()}


def kl_divergence(p, q):
    return sum(p[n] * math.log(p[n] / q[n]) for n in p)


def test_the_smoothed_term_is_the_kl_from_the_smoothed_gold(calibrated):
    smoothing, weight = 0.2, 0.7
    settings = {"model.kl": "smoothed", "model.smoothing": smoothing, "model.kl_weight": weight}
    reader, model, examples = calibrated(settings)
    batch = reader.collate(examples, seed=0)
    losses, scores = losses_and_scores(reader, model, batch)
    cross_entropy = kl = 0
    for row, allowed in enumerate(batch["allowed"].tolist()):
        for side, gold in enumerate(batch["spans"][row, 0].tolist()):  # the start, then the end
            p = softmax(scores[row, :, side], allowed)
            smoothed = dict.fromkeys(p, smoothing / len(p))
            smoothed[gold] += 1 - smoothing
            cross_entropy -= math.log(p[gold]) / 2
            kl += kl_divergence(smoothed, p) / 2
    assert losses == pytest.approx({"loss": cross_entropy + weight * kl, "kl": kl}, rel=1e-4)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_dropout_term_is_the_symmetric_kl_between_two_passes(calibrated, dropout):
    weight = 0.7
    settings = {"model.kl": "dropout", "model.dropout": dropout, "model.kl_weight": weight}
    reader, model, examples = calibrated(settings)
    batch = reader.collate(examples, seed=0)
    losses, scores = losses_and_scores(reader, model, batch)
    first_pass, second_pass = scores.split(len(examples))
    cross_entropy = kl = 0
    for row, allowed in enumerate(batch["allowed"].tolist()):
        for side, gold in enumerate(batch["spans"][row, 0].tolist()):  # the start, then the end
            p = softmax(first_pass[row, :, side], allowed)
            q = softmax(second_pass[row, :, side], allowed)
            cross_entropy -= (math.log(p[gold]) + math.log(q[gold])) / 4
            kl += (kl_divergence(p, q) + kl_divergence(q, p)) / 4
    expected = {"loss": cross_entropy + weight * kl, "kl": kl}
    assert losses == pytest.approx(expected, rel=1e-4, abs=1e-6)
    assert (kl > 1e-6) == (dropout > 0)  # the passes differ in nothing else

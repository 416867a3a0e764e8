import numpy as np
import pytest
import torch

from mrc_dist.nn.matcher import Matcher
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.self_matching import FusedAttention
from mrc_dist.tasks.multidoc.models.match_lstm import Pointer
from tests.support.formulas import assert_same_function


def step_by_step(matcher, words, question, way):
    hidden = matcher.hidden
    own, asked = (
        layer(x).view(len(x), 2, -1)[:, way]
        for layer, x in ((matcher.of_passage, words), (matcher.of_question, question))
    )
    state, cell, states = torch.zeros(hidden), torch.zeros(hidden), []
    for word in own.flip(0) if way else own:
        total = word + state @ matcher.of_state[way]
        attention = ((asked + total)[:, :hidden].tanh() @ matcher.salience[way, :, 0]).softmax(0)
        i, f, g, o = (total + attention @ asked)[hidden:].chunk(4)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        states.append(state := o.sigmoid() * cell.tanh())
    return torch.stack(states[::-1] if way else states)


def assert_plain(matcher, lengths, asked):
    words = torch.randn(sum(lengths), matcher.hidden, requires_grad=True)
    question = torch.randn(len(asked), max(asked), matcher.hidden, requires_grad=True)
    mask = torch.arange(max(asked)) < torch.tensor(asked)[:, None]
    found = matcher(words, Sequences(np.array(lengths), words.device), question, mask)
    expected = [
        torch.cat([step_by_step(matcher, own, q[:n], way) for way in (0, 1)], dim=1)
        for own, q, n in zip(words.split(lengths), question, asked, strict=True)
        if len(own)
    ]
    assert_same_function(found, torch.cat(expected), [words, question, *matcher.parameters()])


def test_the_fast_recurrences_are_the_plain_one(kernels):
    torch.manual_seed(0)
    assert_plain(kernels(Matcher(6)), lengths=[3, 40, 17, 1], asked=[35, 5, 1, 16])


@pytest.mark.parametrize("hidden", [1, 16, 17, 64, 150, 256])
def test_every_width(kernels, hidden):
    torch.manual_seed(0)
    assert_plain(kernels(Matcher(hidden)), lengths=[1, 3], asked=[2, 9])


@pytest.mark.parametrize("kernels", ["triton"], indirect=True)
def test_empty_passages_are_passed_over(kernels):
    torch.manual_seed(0)
    assert_plain(kernels(Matcher(6)), lengths=[0, 3, 0], asked=[2, 3, 1])


def test_both_kernels_of_attention_follow_its_formula():
    torch.manual_seed(0)
    lengths, layer = [5, 140, 1], FusedAttention(6)
    states, scope = (
        torch.randn(146, 6, requires_grad=True),
        Sequences(np.array(lengths), torch.device("cpu")),
    )
    for found in (layer(states, scope), scope.each_group(layer.padded, states)):
        parts = [(layer.query(x) @ x.T / 6**0.5).softmax(1) @ x for x in states.split(lengths)]
        assert_same_function(found, torch.cat(parts), [states, layer.query.weight])


def point_step_by_step(pointer, words):
    """β_k = softmax(vᵀ tanh(V H + W s_{k-1} + b)) and s_k = LSTM(H β_k), from s_0 = 0."""
    v, state = pointer.score.weight[0], torch.zeros(pointer.of_state.in_features)
    betas = []
    for _ in ("start", "end"):
        shift = pointer.of_state.weight @ state + pointer.of_word.bias
        scores = [v @ (pointer.of_word.weight @ word + shift).tanh() for word in words]
        beta = torch.stack(scores).softmax(0)
        betas.append(beta)
        attended = sum(share * word for share, word in zip(beta, words, strict=True))
        # Only s_1 is read. It follows a zero state, so there is no recurrent term or forget gate.
        input_gate, candidate, output_gate = pointer.gates(attended).chunk(3)
        cell = input_gate.sigmoid() * candidate.tanh()
        state = output_gate.sigmoid() * cell.tanh()
    return torch.stack(betas, dim=1)


def test_the_pointer_follows_its_formulas():
    torch.manual_seed(0)
    lengths = [7, 1, 12]  # the words of each question's passages
    pointer, words = Pointer(6, 4), torch.randn(sum(lengths), 6)
    for weight in pointer.parameters():  # new gates are all alike, which hides mistakes
        torch.nn.init.normal_(weight, std=0.7)
    scores = pointer(words, Sequences(np.array(lengths), words.device))
    found = torch.cat([part.softmax(0) for part in scores.split(lengths)])
    expected = torch.cat([point_step_by_step(pointer, part) for part in words.split(lengths)])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), [*pointer.parameters()]) for x in (found, expected))
    )

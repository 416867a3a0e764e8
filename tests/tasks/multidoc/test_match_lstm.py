import numpy as np
import pytest
import torch

from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.match_lstm import Matcher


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


@pytest.mark.parametrize("kernel", [Matcher.forward, Matcher.stepwise])
def test_the_fast_recurrences_are_the_plain_one(kernel):
    torch.manual_seed(0)
    lengths, asked = [3, 40, 17, 1], [2, 5, 1, 4]
    matcher, words, question = Matcher(6), torch.randn(sum(lengths), 6), torch.randn(4, 5, 6)
    mask = torch.arange(5) < torch.tensor(asked)[:, None]
    found = kernel(matcher, words, Sequences(np.array(lengths), words.device), question, mask)
    expected = torch.cat(
        [
            torch.cat([step_by_step(matcher, own, q[:n], way) for way in (0, 1)], dim=1)
            for own, q, n in zip(words.split(lengths), question, asked, strict=True)
        ]
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), [*matcher.parameters()]) for x in (found, expected))
    )

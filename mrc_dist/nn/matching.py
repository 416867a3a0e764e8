"""Match-LSTM's recurrence on a CPU, where a step is too small for torch's operators to pay.

Arrays are laid out as in `recurrence`. A row of 5 × hidden holds a term of the attention, then
the four gates. `asked` is (passages, question_len, directions, 5 × hidden).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.recurrence import (
    HALF,
    ONE,
    Array,
    cell_gradient,
    compiled,
    quarters,
    run,
    states_before,
    tanh,
)


@compiled
def _forward(
    way: int,
    firsts: Array,
    lengths: Array,
    weights: Array,
    salience: Array,
    asked: Array,
    sizes: Array,
    owners: Array,
    inputs: Array,
    rows: Array,
    attention: Array,
    cells: Array,
    states: Array,
) -> None:
    hidden = states.shape[2]
    scale, work = np.full(4 * hidden, HALF), np.empty(hidden, np.float32)
    scale[2 * hidden : 3 * hidden] = ONE
    for first, length in zip(firsts, lengths):  # noqa: B905
        question = asked[owners[first], : sizes[owners[first]]]
        state, cell = np.zeros(hidden, np.float32), np.zeros(hidden, np.float32)
        for step in range(length):
            word = first + (length - 1 - step if way else step)
            row, shares = rows[word, way], attention[word, way, : len(question)]
            np.dot(state, weights[way], row)
            for j in range(5 * hidden):
                row[j] += inputs[word, way, j]
            for q in range(len(question)):
                for j in range(hidden):
                    work[j] = tanh(question[q, way, j] + row[j])
                shares[q] = np.dot(work, salience[way])
            shares[:] = np.exp(shares - shares.max())
            shares /= shares.sum()
            gate = row[hidden:]
            for q in range(len(question)):
                share, value = shares[q], question[q, way, hidden:]
                for j in range(4 * hidden):
                    gate[j] += share * value[j]
            for j in range(4 * hidden):
                gate[j] = scale[j] * tanh(scale[j] * gate[j]) + (ONE - scale[j])
            i, f, g, o = quarters(gate)
            for j in range(hidden):
                cell[j] = cells[word, way, j] = f[j] * cell[j] + i[j] * g[j]
            for j in range(hidden):
                state[j] = states[word, way, j] = o[j] * tanh(cell[j])


@compiled
def _backward(
    way: int,
    firsts: Array,
    lengths: Array,
    weights: Array,
    salience: Array,
    asked: Array,
    sizes: Array,
    owners: Array,
    rows: Array,
    attention: Array,
    cells: Array,
    d_states: Array,
    d_inputs: Array,
    d_asked: Array,
    d_salience: Array,
) -> None:
    hidden = cells.shape[2]
    nothing, d_shares = np.zeros(hidden, np.float32), np.empty(asked.shape[1], np.float32)
    for first, length in zip(firsts, lengths):  # noqa: B905
        own = owners[first]
        d_state, d_cell = np.zeros(hidden, np.float32), np.zeros(hidden, np.float32)
        for step in range(length - 1, -1, -1):
            word = first + (length - 1 - step if way else step)
            row, d_row, shares = rows[word, way], d_inputs[word, way], attention[word, way]
            before = cells[word + (1 if way else -1), way] if step else nothing
            d_gate, mean = d_row[hidden:], np.float32(0)
            cell_gradient(
                row[hidden:], cells[word, way], before, d_states[word, way], d_state, d_cell, d_gate
            )
            for q in range(sizes[own]):
                d_shares[q] = np.dot(d_gate, asked[own, q, way, hidden:])
                mean += shares[q] * d_shares[q]
            d_row[:hidden] = 0
            for q in range(sizes[own]):
                share, d_score = shares[q], shares[q] * (d_shares[q] - mean)
                key, d_key, d_value = (
                    asked[own, q, way],
                    d_asked[own, q, way],
                    d_asked[own, q, way, hidden:],
                )
                for j in range(4 * hidden):
                    d_value[j] += share * d_gate[j]
                for j in range(hidden):
                    squashed = tanh(key[j] + row[j])
                    d_salience[own, way, j] += d_score * squashed
                    d_sum = d_score * salience[way, j] * (ONE - squashed * squashed)
                    d_key[j] += d_sum
                    d_row[j] += d_sum
            np.dot(weights[way], d_row, d_state)


class Matching(torch.autograd.Function):
    """`sizes` is each passage's question's length, and `owners` each word's passage."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, lengths: Array, *fixed: Tensor) -> Tensor:
        """`fixed` is weights, salience, asked, sizes and owners."""
        weights, _, asked, *_ = fixed
        widths = (inputs.shape[2], asked.shape[1], weights.shape[1], weights.shape[1])
        kept = [inputs.new_empty(*inputs.shape[:2], width) for width in widths]
        run(_forward, lengths, *fixed, inputs, *kept)
        context.save_for_backward(*fixed, *kept)
        context.lengths = lengths
        return kept[-1]

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        *saved, states = context.saved_tensors
        _, salience, asked, _, _, rows, *_ = saved
        d_inputs, d_asked = torch.empty_like(rows), torch.zeros_like(asked)
        d_salience = salience.new_zeros(len(asked), *salience.shape)
        run(
            _backward, context.lengths, *saved, d_states.contiguous(), d_inputs, d_asked, d_salience
        )
        before = states_before(states, context.lengths)
        d_weights = torch.stack([one.T @ d_inputs[:, way] for way, one in enumerate(before)])
        return d_inputs, None, d_weights, d_salience.sum(0), d_asked, None, None

"""The LSTM's recurrence. torch's kernels either read padding or run a dozen operators a step.

Here a step is one matrix product over the sequences that are still active, and one pass over each.
Arrays are (words, directions, ...). Gates are in torch's order: input, forget, candidate, output.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.kernels.functions import HALF, ONE, tanh
from mrc_dist.nn.kernels.products import add_product, panels_of
from mrc_dist.nn.kernels.running import F32, Arrays, Share, compiled, run, shares

_BLOCK = 48  # sequences that take a step together; their gates stay in the cache


@compiled
def _forward(share: Share, arrays: Arrays) -> None:
    weights, inputs, rows, gates, cells, states = arrays
    _, direction, _, firsts, lengths = share
    hidden, panels = states.shape[2], panels_of(weights[direction].T)
    for start in range(0, len(lengths), _BLOCK):
        active = min(_BLOCK, len(lengths) - start)
        state = np.zeros((active, hidden), np.float32)
        cell = np.zeros_like(state)
        sums = np.empty((active, 4 * hidden), np.float32)
        for step in range(lengths[start]):
            while lengths[start + active - 1] <= step:
                active -= 1
            sums[:active] = 0
            add_product(sums[:active], state[:active], panels)
            for s in range(active):
                word = word_at(step, direction, firsts[start + s], lengths[start + s])
                gate = gates[word, direction]
                cell_step(sums[s], inputs[rows[word], direction], gate, cell[s], state[s])
                for j in range(hidden):
                    cells[word, direction, j] = cell[s, j]
                for j in range(hidden):
                    states[word, direction, j] = state[s, j]


@compiled
def _backward(share: Share, arrays: Arrays) -> None:
    weights, gates, cells, d_states, d_inputs = arrays
    _, direction, _, firsts, lengths = share
    hidden, panels = cells.shape[2], panels_of(weights[direction])
    zeros = np.zeros(hidden, np.float32)
    for start in range(0, len(lengths), _BLOCK):
        count, active = min(_BLOCK, len(lengths) - start), 0
        d_state = np.zeros((count, hidden), np.float32)
        d_cell = np.zeros_like(d_state)
        d_gate = np.empty((count, 4 * hidden), np.float32)
        for step in range(lengths[start] - 1, -1, -1):
            while active < count and lengths[start + active] > step:
                active += 1
            for s in range(active):
                word = word_at(step, direction, firsts[start + s], lengths[start + s])
                before = cells[word + (1 if direction else -1), direction] if step else zeros
                gate, cell = gates[word, direction], cells[word, direction]
                d_out = d_states[word, direction]
                cell_gradient(gate, cell, before, d_out, d_state[s], d_cell[s], d_gate[s])
                for j in range(4 * hidden):
                    d_inputs[word, direction, j] = d_gate[s, j]
            d_state[:active] = 0
            add_product(d_state[:active], d_gate[:active], panels)


@compiled
def word_at(step: int, direction: int, first: int, length: int) -> int:
    return first + (length - 1 - step if direction else step)


@compiled
def cell_step(sums: F32, more: F32, gate: F32, cell: F32, state: F32) -> None:
    """Fills `gate` from the two terms of its sums, and takes `cell` and `state` on one step."""
    hidden = len(cell)
    for quarter in range(4):
        scale = ONE if quarter == 2 else HALF  # sigmoid(x) = (tanh(x/2) + 1)/2
        own = slice(quarter * hidden, (quarter + 1) * hidden)
        one, other, result = sums[own], more[own], gate[own]
        for j in range(hidden):
            result[j] = scale * tanh(scale * (one[j] + other[j])) + (ONE - scale)
    i, f, g, o = quarters(gate)
    for j in range(hidden):
        cell[j] = f[j] * cell[j] + i[j] * g[j]
    for j in range(hidden):
        state[j] = o[j] * tanh(cell[j])


@compiled
def cell_gradient(
    gate: F32, cell: F32, before: F32, d_out: F32, d_state: F32, d_c: F32, d_gate: F32
) -> None:
    """Fills `d_gate`, and takes the cell's gradient `d_c` back one step."""
    i, f, g, o = quarters(gate)
    d_i, d_f, d_g, d_o = quarters(d_gate)
    for j in range(len(cell)):
        squashed, d_h = tanh(cell[j]), d_state[j] + d_out[j]
        d_o[j] = d_h * squashed * o[j] * (ONE - o[j])
        d_c[j] += d_h * o[j] * (ONE - squashed * squashed)
    for j in range(len(cell)):
        d_i[j] = d_c[j] * g[j] * i[j] * (ONE - i[j])
        d_g[j] = d_c[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(len(cell)):
        d_f[j] = d_c[j] * before[j] * f[j] * (ONE - f[j])
        d_c[j] *= f[j]


@compiled
def quarters(row: F32) -> tuple[F32, F32, F32, F32]:
    size = len(row) // 4
    return row[:size], row[size : 2 * size], row[2 * size : 3 * size], row[3 * size :]


class Recurrence(torch.autograd.Function):
    """Projected inputs (any, directions, 4 × hidden) to states (words, directions, hidden).

    `rows` is each word's row of the inputs, if they share rows.
    `weights` is (directions, 4 × hidden, hidden).
    """

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, rows: Tensor | None, weights: Tensor, lengths: np.ndarray
    ) -> Tensor:
        directions, width, hidden = weights.shape
        own_rows = torch.arange(len(inputs)) if rows is None else rows
        kept = [inputs.new_empty(len(own_rows), directions, n) for n in (width, hidden, hidden)]
        run(_forward, shares(lengths, directions), weights, inputs, own_rows, *kept)
        context.save_for_backward(rows, weights, *kept)
        context.lengths, context.inputs = lengths, inputs.shape
        return kept[-1]

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, None, Tensor, None]:
        (rows, weights, gates, cells, states), lengths = context.saved_tensors, context.lengths
        d_sums, work = torch.empty_like(gates), shares(lengths, len(weights))
        run(_backward, work, weights, gates, cells, d_states.contiguous(), d_sums)
        before = states_before(states, lengths)
        d_weights = torch.stack([(state.T @ d_sums[:, d]).T for d, state in enumerate(before)])
        if rows is not None:
            d_sums = d_sums.new_zeros(context.inputs).index_add_(0, rows, d_sums)
        return d_sums, None, d_weights, None


def states_before(states: Tensor, lengths: np.ndarray) -> Iterator[Tensor]:
    """For each direction, the (words, hidden) state just before each word is read."""
    for direction in range(states.shape[1]):
        before = states[:, direction].roll(-1 if direction else 1, 0)
        before[lengths.cumsum() - (1 if direction else lengths)] = 0  # each sequence's first step
        yield before

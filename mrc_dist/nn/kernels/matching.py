"""Match-LSTM's recurrence, where a step is too small for torch's operators to pay.

Arrays are laid out as in `recurrence`. A row of 5 × hidden holds a term of the attention, then
the four gates. `questions` is (passages, question_len, directions, 5 × hidden), and `alpha` holds a
word's attention weights over its question.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn.kernels.functions import ONE, ZERO, dot, exp, tanh
from mrc_dist.nn.kernels.products import add_product, panels_of
from mrc_dist.nn.kernels.recurrence import cell_gradient, cell_step, states_before, word_at
from mrc_dist.nn.kernels.running import F32, Arrays, Share, compiled, run, shares


@compiled
def _forward(share: Share, arrays: Arrays) -> None:
    weights, salience, questions, sizes, inputs, rows, attention, cells, states = arrays
    direction, hidden = share.direction, states.shape[2]
    panels, work = panels_of(weights[direction]), np.empty(hidden, np.float32)
    sums = np.empty((1, 5 * hidden), np.float32)
    for passage, first, length in zip(share.indices, share.firsts, share.lengths):  # noqa: B905
        state, cell = np.zeros((1, hidden), np.float32), np.zeros(hidden, np.float32)
        for step in range(length):
            word = word_at(step, direction, first, length)
            row, alpha = rows[word, direction], attention[word, direction, : sizes[passage]]
            sums[:] = 0
            add_product(sums, state, panels)
            for j in range(hidden):
                row[j] = sums[0, j] + inputs[word, direction, j]
            for q in range(len(alpha)):
                for j in range(hidden):
                    work[j] = tanh(questions[passage, q, direction, j] + row[j])
                alpha[q] = dot(work, salience[direction])
            _softmax(alpha)
            gate = sums[0, hidden:]
            for q in range(len(alpha)):
                weight, value = alpha[q], questions[passage, q, direction, hidden:]
                for j in range(4 * hidden):
                    gate[j] += weight * value[j]
            cell_step(gate, inputs[word, direction, hidden:], row[hidden:], cell, state[0])
            for j in range(hidden):
                cells[word, direction, j] = cell[j]
            for j in range(hidden):
                states[word, direction, j] = state[0, j]


@compiled
def _softmax(scores: F32) -> None:
    peak, total = scores[0], ZERO
    for score in scores:
        peak = max(peak, score)
    for q in range(len(scores)):
        scores[q] = exp(scores[q] - peak)
        total += scores[q]
    for q in range(len(scores)):
        scores[q] /= total


@compiled
def _backward(share: Share, arrays: Arrays) -> None:
    weights, salience, questions, sizes, rows, attention, cells = arrays[:7]
    d_states, d_inputs, d_questions, d_salience = arrays[7:]
    direction, hidden = share.direction, cells.shape[2]
    panels, d_sums = panels_of(weights[direction].T), np.empty((1, 5 * hidden), np.float32)
    zeros, work = np.zeros(hidden, np.float32), np.empty(hidden, np.float32)
    d_alpha, d_row = np.empty(questions.shape[1], np.float32), d_sums[0]
    for passage, first, length in zip(share.indices, share.firsts, share.lengths):  # noqa: B905
        d_state, d_cell = np.zeros((1, hidden), np.float32), np.zeros(hidden, np.float32)
        for step in range(length - 1, -1, -1):
            word = word_at(step, direction, first, length)
            row, alpha = rows[word, direction], attention[word, direction]
            before = cells[word + (1 if direction else -1), direction] if step else zeros
            d_gate, mean = d_row[hidden:], ZERO
            cell, d_out = cells[word, direction], d_states[word, direction]
            cell_gradient(row[hidden:], cell, before, d_out, d_state[0], d_cell, d_gate)
            for q in range(sizes[passage]):
                d_alpha[q] = dot(d_gate, questions[passage, q, direction, hidden:])
                mean += alpha[q] * d_alpha[q]
            d_row[:hidden] = 0
            for q in range(sizes[passage]):
                weight, d_score = alpha[q], alpha[q] * (d_alpha[q] - mean)
                key, d_key = questions[passage, q, direction], d_questions[passage, q, direction]
                d_value = d_key[hidden:]
                for j in range(4 * hidden):
                    d_value[j] += weight * d_gate[j]
                for j in range(hidden):
                    work[j] = tanh(key[j] + row[j])
                for j in range(hidden):
                    d_salience[passage, direction, j] += d_score * work[j]
                for j in range(hidden):
                    work[j] = d_score * salience[direction, j] * (ONE - work[j] * work[j])
                for j in range(hidden):
                    d_key[j] += work[j]
                    d_row[j] += work[j]
            for j in range(5 * hidden):
                d_inputs[word, direction, j] = d_row[j]
            d_state[:] = 0
            add_product(d_state, d_sums, panels)


class Matching(torch.autograd.Function):
    """`fixed` is weights, salience, questions, and the length of each passage's question."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, lengths: np.ndarray, *fixed: Tensor) -> Tensor:
        weights, _, questions, _ = fixed
        widths = (inputs.shape[2], questions.shape[1], weights.shape[1], weights.shape[1])
        kept = [inputs.new_empty(*inputs.shape[:2], width) for width in widths]
        run(_forward, shares(lengths, 2), *fixed, inputs, *kept)
        context.save_for_backward(*fixed, *kept)
        context.lengths = lengths
        return kept[-1]

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        *saved, states = context.saved_tensors
        _, salience, questions, _, rows, *_ = saved
        d_inputs, d_questions = torch.empty_like(rows), torch.zeros_like(questions)
        d_salience = salience.new_zeros(len(questions), *salience.shape)
        gradients = d_states.contiguous(), d_inputs, d_questions, d_salience
        run(_backward, shares(context.lengths, 2), *saved, *gradients)
        before = states_before(states, context.lengths)
        d_weights = torch.stack([state.T @ d_inputs[:, d] for d, state in enumerate(before)])
        return d_inputs, None, d_weights, d_salience.sum(0), d_questions, None

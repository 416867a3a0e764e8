"""Match-LSTM's recurrence on a CPU, where a step is too small for torch's operators to pay.

Arrays are laid out as in `recurrence`. A row of 5 × hidden holds a term of the attention, then
the four gates. `questions` is (passages, question_len, directions, 5 × hidden), and `alpha` holds a
word's attention weights over its question.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrc_dist.nn import recurrence
from mrc_dist.nn.recurrence import HALF, ONE, Array, Arrays, cell_gradient, compiled, quarters, tanh


@compiled
def _forward(direction: int, firsts: Array, lengths: Array, arrays: Arrays) -> None:
    weights, salience, questions, sizes, owners = arrays[:5]
    inputs, rows, attention, cells, states = arrays[5:]
    hidden = states.shape[2]
    scale, work = np.full(4 * hidden, HALF), np.empty(hidden, np.float32)
    scale[2 * hidden : 3 * hidden] = ONE
    for first, length in zip(firsts, lengths):  # noqa: B905
        question = questions[owners[first], : sizes[owners[first]]]
        state, cell = np.zeros(hidden, np.float32), np.zeros(hidden, np.float32)
        for step in range(length):
            word = first + (length - 1 - step if direction else step)
            row, alpha = rows[word, direction], attention[word, direction, : len(question)]
            np.dot(state, weights[direction], row)
            for j in range(5 * hidden):
                row[j] += inputs[word, direction, j]
            for q in range(len(question)):
                for j in range(hidden):
                    work[j] = tanh(question[q, direction, j] + row[j])
                alpha[q] = np.dot(work, salience[direction])
            alpha[:] = np.exp(alpha - alpha.max())
            alpha /= alpha.sum()
            gate = row[hidden:]
            for q in range(len(question)):
                weight, value = alpha[q], question[q, direction, hidden:]
                for j in range(4 * hidden):
                    gate[j] += weight * value[j]
            for j in range(4 * hidden):
                gate[j] = scale[j] * tanh(scale[j] * gate[j]) + (ONE - scale[j])
            i, f, g, o = quarters(gate)
            for j in range(hidden):
                cell[j] = cells[word, direction, j] = f[j] * cell[j] + i[j] * g[j]
            for j in range(hidden):
                state[j] = states[word, direction, j] = o[j] * tanh(cell[j])


@compiled
def _backward(direction: int, firsts: Array, lengths: Array, arrays: Arrays) -> None:
    weights, salience, questions, sizes, owners = arrays[:5]
    rows, attention, cells, d_states, d_inputs, d_questions, d_salience = arrays[5:]
    hidden = cells.shape[2]
    zeros, d_alpha = np.zeros(hidden, np.float32), np.empty(questions.shape[1], np.float32)
    for first, length in zip(firsts, lengths):  # noqa: B905
        passage = owners[first]
        d_state, d_cell = np.zeros(hidden, np.float32), np.zeros(hidden, np.float32)
        for step in range(length - 1, -1, -1):
            word = first + (length - 1 - step if direction else step)
            row, d_row = rows[word, direction], d_inputs[word, direction]
            alpha = attention[word, direction]
            before = cells[word + (1 if direction else -1), direction] if step else zeros
            d_gate, mean = d_row[hidden:], np.float32(0)
            cell, d_out = cells[word, direction], d_states[word, direction]
            cell_gradient(row[hidden:], cell, before, d_out, d_state, d_cell, d_gate)
            for q in range(sizes[passage]):
                d_alpha[q] = np.dot(d_gate, questions[passage, q, direction, hidden:])
                mean += alpha[q] * d_alpha[q]
            d_row[:hidden] = 0
            for q in range(sizes[passage]):
                weight, d_score = alpha[q], alpha[q] * (d_alpha[q] - mean)
                key, d_key = questions[passage, q, direction], d_questions[passage, q, direction]
                d_value = d_key[hidden:]
                for j in range(4 * hidden):
                    d_value[j] += weight * d_gate[j]
                for j in range(hidden):
                    squashed = tanh(key[j] + row[j])
                    d_salience[passage, direction, j] += d_score * squashed
                    d_sum = d_score * salience[direction, j] * (ONE - squashed * squashed)
                    d_key[j] += d_sum
                    d_row[j] += d_sum
            np.dot(weights[direction], d_row, d_state)


class Matching(torch.autograd.Function):
    """`sizes` is each passage's question's length, and `owners` each word's passage."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, lengths: Array, *fixed: Tensor) -> Tensor:
        """`fixed` is weights, salience, questions, sizes and owners."""
        weights, _, questions, *_ = fixed
        widths = (inputs.shape[2], questions.shape[1], weights.shape[1], weights.shape[1])
        kept = [inputs.new_empty(*inputs.shape[:2], width) for width in widths]
        recurrence.run(_forward, lengths, *fixed, inputs, *kept)
        context.save_for_backward(*fixed, *kept)
        context.lengths = lengths
        return kept[-1]

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        *saved, states = context.saved_tensors
        _, salience, questions, _, _, rows, *_ = saved
        d_inputs, d_questions = torch.empty_like(rows), torch.zeros_like(questions)
        d_salience = salience.new_zeros(len(questions), *salience.shape)
        gradients = d_states.contiguous(), d_inputs, d_questions, d_salience
        recurrence.run(_backward, context.lengths, *saved, *gradients)
        before = recurrence.states_before(states, context.lengths)
        d_weights = torch.stack([state.T @ d_inputs[:, d] for d, state in enumerate(before)])
        return d_inputs, None, d_weights, d_salience.sum(0), d_questions, None, None

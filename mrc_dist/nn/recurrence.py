"""The LSTM's recurrence on a CPU, compiled by numba, over real words only.

torch's kernels either read padding or run a dozen operators a step. Here a step is one matrix
product over the sequences that are still active, and one vectorised pass over each.

Arrays are (words, directions, ...), with sequences end to end. Direction 1 reads backwards.
Gates are in torch's order: input, forget, candidate, output. `d_x` is the gradient for `x`.
"""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from typing import Any

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (numba multiplies with its BLAS, which `_blas` must find)
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

Array = np.ndarray
Arrays = tuple[Array, ...]
# Takes a direction, the starts and lengths of some sequences (longest first), and its arrays.
Kernel = Callable[[int, Array, Array, Arrays], None]
_ONE_AT_A_TIME = threading.Lock()  # overlapping calls would not restore the limit on BLAS
ONE, HALF, _SATURATED = np.float32(1), np.float32(0.5), np.float32(9)
# tanh(x) = x P(x²)/Q(x²), to within 4e-7 for |x| ≤ 9. Unlike libm's, this one vectorises.
_P = tuple(np.array([1, 0.133803144, 0.00349475454, 2.05960178e-05, 1.33379602e-08], "f4"))
_Q = tuple(np.array([1, 0.467136318, 0.0258737776, 0.000328429817, 7.76941961e-07], "f4"))


def compiled(function: Callable[..., Any]) -> Any:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write, as in a read-only container
        return numba.njit(**options)(function)


@compiled
def tanh(x: Any) -> Any:
    x = _SATURATED if x > _SATURATED else x  # written so that NaN stays NaN
    x = -_SATURATED if x < -_SATURATED else x
    y = x * x
    numerator = _P[0] + y * (_P[1] + y * (_P[2] + y * (_P[3] + y * _P[4])))
    denominator = _Q[0] + y * (_Q[1] + y * (_Q[2] + y * (_Q[3] + y * _Q[4])))
    return x * numerator / denominator


@compiled
def _forward(direction: int, firsts: Array, lengths: Array, arrays: Arrays) -> None:
    weights, inputs, gates, cells, states = arrays
    active, hidden = len(lengths), states.shape[2]
    state, cell = np.zeros((active, hidden), np.float32), np.zeros((active, hidden), np.float32)
    recurrent, transposed = np.empty((active, 4 * hidden), np.float32), weights[direction].T.copy()
    scale = np.full(4 * hidden, HALF)  # sigmoid(x) = (tanh(x/2) + 1)/2
    scale[2 * hidden : 3 * hidden] = ONE
    for step in range(lengths[0]):
        while lengths[active - 1] <= step:
            active -= 1
        np.dot(state[:active], transposed, recurrent[:active])
        for s in range(active):
            word = firsts[s] + (lengths[s] - 1 - step if direction else step)
            projected, gate = inputs[word, direction], gates[word, direction]
            for j in range(4 * hidden):
                total = projected[j] + recurrent[s, j]
                gate[j] = scale[j] * tanh(scale[j] * total) + (ONE - scale[j])
            i, f, g, o = quarters(gate)
            for j in range(hidden):
                cell[s, j] = cells[word, direction, j] = f[j] * cell[s, j] + i[j] * g[j]
            for j in range(hidden):
                state[s, j] = states[word, direction, j] = o[j] * tanh(cell[s, j])


@compiled
def _backward(direction: int, firsts: Array, lengths: Array, arrays: Arrays) -> None:
    weights, gates, cells, d_states, d_inputs = arrays
    count, active, hidden = len(lengths), 0, cells.shape[2]
    d_state, d_cell = np.zeros((count, hidden), np.float32), np.zeros((count, hidden), np.float32)
    d_gate, zeros = np.empty((count, 4 * hidden), np.float32), np.zeros(hidden, np.float32)
    for step in range(lengths[0] - 1, -1, -1):
        while active < count and lengths[active] > step:
            active += 1
        for s in range(active):
            word = firsts[s] + (lengths[s] - 1 - step if direction else step)
            before = cells[word + (1 if direction else -1), direction] if step else zeros
            gate, cell = gates[word, direction], cells[word, direction]
            d_out = d_states[word, direction]
            cell_gradient(gate, cell, before, d_out, d_state[s], d_cell[s], d_gate[s])
            for j in range(4 * hidden):
                d_inputs[word, direction, j] = d_gate[s, j]
        np.dot(d_gate[:active], weights[direction], d_state[:active])


@compiled
def cell_gradient(
    gate: Array, cell: Array, before: Array, d_out: Array, d_state: Array, d_c: Array, d_gate: Array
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
def quarters(row: Array) -> tuple[Array, Array, Array, Array]:
    size = len(row) // 4
    return row[:size], row[size : 2 * size], row[2 * size : 3 * size], row[3 * size :]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(internal_api="openblas")


def run(kernel: Kernel, lengths: Array, *tensors: Tensor) -> None:
    """Each of torch's threads takes one direction of some of the sequences, longest first."""
    arrays = tuple(tensor.detach().numpy() for tensor in tensors)
    directions, threads = len(arrays[0]), torch.get_num_threads()
    order, firsts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    parts = min(math.ceil(threads / directions), len(lengths))
    jobs = product(range(directions), [order[part::parts] for part in range(parts)])

    def work(job: tuple[int, Array]) -> None:
        direction, indices = job
        kernel(direction, firsts[indices], lengths[indices], arrays)

    with _ONE_AT_A_TIME, _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        list((pool.map if threads > 1 else map)(work, jobs))


class Recurrence(torch.autograd.Function):
    """Projected inputs (words, directions, 4 × hidden) to states (words, directions, hidden).

    `weights` is (directions, 4 × hidden, hidden). All is contiguous fp32.
    """

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, lengths: Array) -> Tensor:
        gates = torch.empty_like(inputs)
        cells, states = (inputs.new_empty(*inputs.shape[:2], weights.shape[2]) for _ in range(2))
        run(_forward, lengths, weights, inputs, gates, cells, states)
        context.save_for_backward(weights, gates, cells, states)
        context.lengths = lengths
        return states

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor, None]:
        (weights, gates, cells, states), lengths = context.saved_tensors, context.lengths
        d_inputs = torch.empty_like(gates)
        run(_backward, lengths, weights, gates, cells, d_states.contiguous(), d_inputs)
        before = states_before(states, lengths)
        d_weights = torch.stack([d_inputs[:, d].T @ state for d, state in enumerate(before)])
        return d_inputs, d_weights, None


def states_before(states: Tensor, lengths: Array) -> Iterator[Tensor]:
    """For each direction, the (words, hidden) state just before each word is read."""
    for direction in range(states.shape[1]):
        before = states[:, direction].roll(-1 if direction else 1, 0)
        before[lengths.cumsum() - (1 if direction else lengths)] = 0  # each sequence's first step
        yield before

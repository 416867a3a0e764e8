"""Match-LSTM's recurrence. A program reads one passage in one direction.

Each passage has its own question, so the products are of one vector and a matrix. They take CHUNK
rows of the matrix at a time, which stays in the cache. A row of 5 × hidden holds a term of the
attention, then the four gates. `questions` is (passages, question_len, directions, 5 × hidden).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mrc_dist.nn.gpu_kernels.recurrence import (
    Ptr,
    Tile,
    cell_gradient,
    cell_step,
    join_gates,
    split_gates,
    summed_products,
    tanh,
    tile_width,
    walk,
)
from mrc_dist.nn.padding import Sequences


@triton.jit(do_not_specialize=["count", "longest"])
def _forward(
    layout: Ptr, count: Tile, sizes: Ptr, longest: Tile, questions: Ptr, salience: Ptr,
    weights: Ptr, inputs: Ptr, rows: Ptr, attended: Ptr, normalisers: Ptr, cells: Ptr,
    states: Ptr, before: Ptr,
    HIDDEN: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr,
) -> None:  # fmt: skip
    """`rows` gets each word's query and gates, and `attended` its mean of the question's values."""
    way = tl.program_id(1)
    first, stride, length = walk(layout, count, tl.program_id(0), way)
    passage = tl.load(layout + tl.program_id(0))
    size = tl.load(sizes + passage).to(tl.int32)
    units, mine, four = _columns(HIDDEN, WIDTH)
    weights += way * HIDDEN * 5 * HIDDEN
    questions += (passage * longest * 2 + way) * 5 * HIDDEN
    salient = tl.load(salience + way * HIDDEN + units, mine, 0)
    cell, state = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    step = 0
    while step < length:
        row = first + step * stride
        tl.store(before + row * HIDDEN + units, state, mine)
        query = tl.load(inputs + row * 5 * HIDDEN + units, mine, 0)
        sums = tl.load(inputs + row * 5 * HIDDEN + HIDDEN + four, mine[None, :], 0)
        tl.debug_barrier()
        to_query = tl.zeros((CHUNK, WIDTH), tl.float32)
        to_gates = tl.zeros((CHUNK, 4, WIDTH), tl.float32)
        for start in range(0, HIDDEN, CHUNK):
            chunk = start + tl.arange(0, CHUNK)
            part = tl.load(before + row * HIDDEN + chunk, chunk < HIDDEN, 0).to(tl.float32)
            terms, of_gates = _load_rows(weights, chunk * 5 * HIDDEN, chunk < HIDDEN, HIDDEN, WIDTH)
            to_query += part[:, None] * terms
            to_gates += part[:, None, None] * of_gates
        query += tl.sum(to_query, 0)
        peak, totals = float("-inf"), tl.zeros((CHUNK,), tl.float32)
        mixture = tl.zeros((CHUNK, 4, WIDTH), tl.float32)
        done = 0
        while done < size:  # a softmax, a chunk at a time
            chunk, done = done + tl.arange(0, CHUNK), done + CHUNK
            keys, values = _load_rows(questions, chunk * 10 * HIDDEN, chunk < size, HIDDEN, WIDTH)
            scores = tl.sum(tanh(keys + query[None, :]) * salient[None, :], 1)
            scores = tl.where(chunk < size, scores, float("-inf"))
            higher = tl.maximum(peak, tl.max(scores))
            shrink, shares, peak = tl.exp(peak - higher), tl.exp(scores - higher), higher
            totals = totals * shrink + shares
            mixture = mixture * shrink + shares[:, None, None] * values
        total = tl.sum(totals)
        mean = tl.sum(mixture, 0) / total
        i, f, g, o = _unstacked(sums + tl.sum(to_gates, 0) + mean, WIDTH)
        i, f, g, o, cell, state = cell_step(i, f, g, o, cell)
        tl.store(rows + row * 5 * HIDDEN + units, query, mine)
        tl.store(rows + row * 5 * HIDDEN + HIDDEN + four, _stacked(i, f, g, o), mine[None, :])
        tl.store(attended + row * 4 * HIDDEN + four, mean, mine[None, :])
        tl.store(normalisers + row, peak + tl.log(total))
        tl.store(cells + row * HIDDEN + units, cell, mine)
        tl.store(states + row * HIDDEN + units, state, mine)
        step += 1


@triton.jit(do_not_specialize=["count", "longest"])
def _backward(
    layout: Ptr, count: Tile, sizes: Ptr, longest: Tile, questions: Ptr, salience: Ptr,
    transposed: Ptr, rows: Ptr, attended: Ptr, normalisers: Ptr, cells: Ptr,
    d_states: Ptr, d_sums: Ptr, d_questions: Ptr, d_salience: Ptr,
    HIDDEN: tl.constexpr, WIDTH: tl.constexpr, CHUNK: tl.constexpr,
) -> None:  # fmt: skip
    way = tl.program_id(1)
    first, stride, length = walk(layout, count, tl.program_id(0), 1 - way)
    passage = tl.load(layout + tl.program_id(0))
    size = tl.load(sizes + passage).to(tl.int32)
    units, mine, four = _columns(HIDDEN, WIDTH)
    transposed += way * 5 * HIDDEN * HIDDEN
    questions += (passage * longest * 2 + way) * 5 * HIDDEN
    d_questions += (passage * longest * 2 + way) * 5 * HIDDEN
    salient = tl.load(salience + way * HIDDEN + units, mine, 0)
    d_cell, d_state = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    d_salient = tl.zeros((CHUNK, WIDTH), tl.float32)
    step = 0
    while step < length:
        row = first + step * stride
        query = tl.load(rows + row * 5 * HIDDEN + units, mine, 0)
        gates = tl.load(rows + row * 5 * HIDDEN + HIDDEN + four, mine[None, :], 0)
        mean = tl.load(attended + row * 4 * HIDDEN + four, mine[None, :], 0)
        normaliser = tl.load(normalisers + row)
        cell = tl.load(cells + row * HIDDEN + units, mine, 0)
        preceded = units < tl.where(step + 1 < length, HIDDEN, 0)
        earlier = tl.load(cells + (row + stride) * HIDDEN + units, preceded, 0)
        d_state += tl.load(d_states + row * HIDDEN + units, mine, 0)
        i, f, g, o = _unstacked(gates, WIDTH)
        i, f, g, o, d_cell = cell_gradient(i, f, g, o, cell, earlier, d_state, d_cell)
        d_gates = _stacked(i, f, g, o)
        d_mean, d_query = tl.sum(d_gates * mean), tl.zeros((CHUNK, WIDTH), tl.float32)
        done = 0
        while done < size:
            chunk, done = done + tl.arange(0, CHUNK), done + CHUNK
            keys, values = _load_rows(questions, chunk * 10 * HIDDEN, chunk < size, HIDDEN, WIDTH)
            squashed = tanh(keys + query[None, :])
            scores = tl.sum(squashed * salient[None, :], 1)
            alpha = tl.where(chunk < size, tl.exp(scores - normaliser), 0)
            d_scores = alpha * (tl.sum(tl.sum(values * d_gates[None], 1), 1) - d_mean)
            d_salient += d_scores[:, None] * squashed
            d_keys = d_scores[:, None] * salient[None, :] * (1 - squashed * squashed)
            d_query += d_keys
            places = d_questions + chunk[:, None] * 10 * HIDDEN
            real = (chunk < size)[:, None] & mine[None, :]
            tl.atomic_add(places + units[None, :], d_keys, real, sem="relaxed")
            d_values = alpha[:, None, None] * d_gates[None]
            tl.atomic_add(places[:, None] + HIDDEN + four, d_values, real[:, None], sem="relaxed")
        own = d_sums + row * 5 * HIDDEN
        tl.store(own + units, tl.sum(d_query, 0), mine)
        tl.store(own + HIDDEN + four, d_gates, mine[None, :])
        tl.debug_barrier()
        terms = tl.zeros((4 * CHUNK, WIDTH), tl.float32)
        for start in range(0, 5 * HIDDEN, 4 * CHUNK):
            part = start + tl.arange(0, 4 * CHUNK)[:, None]
            matrix = tl.load(transposed + part * HIDDEN + units, (part < 5 * HIDDEN) & mine, 0)
            terms += tl.load(own + part, part < 5 * HIDDEN, 0).to(tl.float32) * matrix
        d_state, step = tl.sum(terms, 0), step + 1
    tl.store(d_salience + (passage * 2 + way) * HIDDEN + units, tl.sum(d_salient, 0), mine)


@triton.jit
def _columns(HIDDEN: tl.constexpr, WIDTH: tl.constexpr) -> tuple[Tile, ...]:
    """The units, which of them are real, and the (4, WIDTH) places of their gates."""
    units = tl.arange(0, WIDTH)
    return units, units < HIDDEN, tl.arange(0, 4)[:, None] * HIDDEN + units[None, :]


@triton.jit
def _load_rows(
    array: Ptr, starts: Tile, real: Tile, HIDDEN: tl.constexpr, WIDTH: tl.constexpr
) -> tuple[Tile, ...]:
    """Their terms of the attention, (CHUNK, WIDTH), and of the gates, (CHUNK, 4, WIDTH)."""
    units, mine, four = _columns(HIDDEN, WIDTH)
    places, mask = array + starts[:, None], real[:, None] & mine[None, :]
    gates = tl.load(places[:, None] + HIDDEN + four, mask[:, None], 0)
    return tl.load(places + units[None, :], mask, 0), gates


@triton.jit
def _unstacked(gates: Tile, WIDTH: tl.constexpr) -> tuple[Tile, ...]:
    return split_gates(gates.T.reshape(WIDTH, 2, 2))


@triton.jit
def _stacked(i: Tile, f: Tile, g: Tile, o: Tile) -> Tile:
    return join_gates(i, f, g, o).reshape(i.shape[0], 4).T


def _launch(
    kernel: Any, layout: Tensor, sizes: Tensor, questions: Tensor, salience: Tensor, *arrays: Tensor
) -> None:
    count, hidden = layout.shape[1], salience.shape[1]
    width = tile_width(hidden)
    tile = {"WIDTH": width, "CHUNK": min(2048 // width, 16) or 1, "num_warps": 8}
    given = layout, count, sizes, questions.shape[1], questions, salience, *arrays
    kernel[count, 2](*given, HIDDEN=hidden, **tile)


class Matching(torch.autograd.Function):
    """`fixed` is weights, salience, questions, and the length of each passage's question."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, passages: Sequences, *fixed: Tensor) -> Tensor:
        weights, salience, questions, sizes = fixed
        shape, hidden = inputs.shape[:2], weights.shape[1]
        kept = [weights.new_empty(*shape, width) for width in (5 * hidden, 4 * hidden, 1, hidden)]
        states, before = inputs.new_empty(*shape, hidden), inputs.new_empty(*shape, hidden)
        given = passages.longest_first, sizes, questions, salience
        weights = weights.to(inputs.dtype)
        _launch(_forward, *given, weights, inputs, *kept, states, before)
        context.save_for_backward(*given, weights, before, *kept)
        return states

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        layout, sizes, questions, salience, weights, before, *kept = context.saved_tensors
        d_sums, d_questions = before.new_empty(kept[0].shape), salience.new_zeros(questions.shape)
        d_salience = salience.new_empty(len(questions), *salience.shape)
        given = layout, sizes, questions, salience, weights.mT.contiguous(), *kept
        _launch(_backward, *given, d_states.contiguous(), d_sums, d_questions, d_salience)
        return d_sums, None, summed_products(before, d_sums), d_salience.sum(0), d_questions, None

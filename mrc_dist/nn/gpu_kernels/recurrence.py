"""The LSTM's recurrence. cuDNN launches kernels for every word, which takes longer than they do.

A layer's recurrent weights are too large for one multiprocessor. So a program keeps those of a few
hidden *units*, and reads a group of sequences of like length in one direction. The programs that
share a group are a *team*. At each step they exchange results through `mail`, and wait for each
other's. A GPU starts programs in order, so those that one waits for are running, or are next.

Arrays are (words, directions, ...). Gates are in torch's order: input, forget, candidate, output.
"""

from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

from mrc_dist.nn.padding import Sequences

Ptr: TypeAlias = tl.tensor  # addresses in the GPU's memory
Tile: TypeAlias = tl.tensor  # numbers that a program holds

# A program's sequences and units. Each thread needs a number of its own: `_receive` would not
# check a second thread's copy.
_TILE = {"ROWS": 8, "UNITS": 16, "num_warps": 4}
# The interpreter runs one program after another, so none may wait. There a team is one program.
_IN_TEAMS = not triton.knobs.runtime.interpret


@triton.jit(do_not_specialize=["count"])
def _forward(
    layout: Ptr, count: Tile, mail: Ptr, weights: Ptr, inputs: Ptr, gates: Ptr,
    cells: Ptr, states: Ptr, before: Ptr,
    HIDDEN: tl.constexpr, WIDTH: tl.constexpr, UNITS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """A team's mail is its state. `before` keeps that for each word, for the weights' gradient."""
    first, stride, lengths = _group(layout, count, tl.program_id(1), ROWS)
    own, matrix = _own_weights(weights, states, HIDDEN, WIDTH, UNITS)
    mine, every = own < HIDDEN, tl.arange(0, WIDTH)[None, :]
    mail += _team() * 2 * ROWS * WIDTH + tl.arange(0, ROWS)[:, None] * WIDTH
    cell, state = tl.zeros((ROWS, UNITS), tl.float32), tl.zeros((ROWS, UNITS), tl.float32)
    ahead = _load_gates(inputs, first, own, (lengths > 0) & mine, HIDDEN)
    step, steps = 0, tl.max(lengths)
    while step < steps:
        row, live = first + step * stride, (step < lengths) & mine
        i, f, g, o = ahead
        whole = _receive(mail + every, every < tl.num_programs(0) * UNITS, step, ROWS * WIDTH)
        ahead = _load_gates(inputs, row + stride, own, (step + 1 < lengths) & mine, HIDDEN)
        tl.store(before + row * HIDDEN + own, state, live)
        sums = tl.dot(matrix, whole.to(matrix.dtype).T).T
        to_i, to_f, to_g, to_o = split_gates(sums.reshape(ROWS, UNITS, 2, 2))
        i, f, g, o, cell, state = cell_step(i + to_i, f + to_f, g + to_g, o + to_o, cell)
        _send(mail + own, state, None, step + 1, ROWS * WIDTH)
        tl.store(states + row * HIDDEN + own, state, live)
        tl.store(cells + row * HIDDEN + own, cell, live)
        _store_gates(gates, row, own, i, f, g, o, live, HIDDEN)
        step += 1


@triton.jit(do_not_specialize=["count"])
def _backward(
    layout: Ptr, count: Tile, mail: Ptr, weights: Ptr, d_states: Ptr, gates: Ptr,
    cells: Ptr, d_sums: Ptr,
    HIDDEN: tl.constexpr, WIDTH: tl.constexpr, UNITS: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """A team's mail is each program's term of the state's gradient."""
    first, stride, lengths = _group(layout, count, 1 - tl.program_id(1), ROWS)
    own, matrix = _own_weights(weights, d_sums, HIDDEN, WIDTH, UNITS)
    mine, every = own < HIDDEN, tl.arange(0, WIDTH)[None, :]
    LETTER: tl.constexpr = ROWS * UNITS  # a slot is (receivers, senders, LETTER)
    BOX: tl.constexpr = WIDTH * ROWS
    SLOT: tl.constexpr = WIDTH // UNITS * BOX
    mail, senders = mail + _team() * 2 * SLOT, tl.arange(0, WIDTH // UNITS)[:, None]
    inbox = mail + tl.program_id(0) * BOX + senders * LETTER + tl.arange(0, LETTER)[None, :]
    outbox = mail + every // UNITS * BOX + tl.program_id(0) * LETTER + every % UNITS
    outbox += tl.arange(0, ROWS)[:, None] * UNITS
    d_cell = tl.zeros((ROWS, UNITS), tl.float32)
    cell = tl.load(cells + first * HIDDEN + own, (lengths > 0) & mine, 0)
    ahead = _load_step(gates, cells, d_states, first, stride, own, lengths, HIDDEN)
    step, steps = 0, tl.max(lengths)
    while step < steps:
        row = first + step * stride
        i, f, g, o, earlier, d_state = ahead
        terms = _receive(inbox, senders < tl.num_programs(0), step, SLOT)
        left = lengths - step - 1
        ahead = _load_step(gates, cells, d_states, row + stride, stride, own, left, HIDDEN)
        d_state = d_state + tl.sum(terms, 0).reshape(ROWS, UNITS)
        i, f, g, o, d_cell = cell_gradient(i, f, g, o, cell, earlier, d_state, d_cell)
        d_gates = join_gates(i, f, g, o).reshape(ROWS, 4 * UNITS).to(matrix.dtype)
        term = tl.dot(matrix.T, d_gates.T).T
        _send(outbox, term, every < tl.num_programs(0) * UNITS, step + 1, SLOT)
        _store_gates(d_sums, row, own, i, f, g, o, (step < lengths) & mine, HIDDEN)
        cell, step = earlier, step + 1


@triton.jit
def _team() -> Tile:
    return (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)).to(tl.int64)


@triton.jit
def _group(layout: Ptr, count: Tile, leftward: Tile, ROWS: tl.constexpr) -> tuple[Tile, ...]:
    members = tl.program_id(2) * ROWS + tl.arange(0, ROWS)[:, None]
    return walk(layout, count, members, leftward)


@triton.jit
def walk(layout: Ptr, count: Tile, members: Tile, leftward: Tile) -> tuple[Tile, ...]:
    """The rows that these sequences begin with, the stride to the next, and their lengths."""
    firsts = tl.load(layout + count + members, members < count, 0)
    lengths = tl.load(layout + 2 * count + members, members < count, 0).to(tl.int32)
    words, directions = firsts + leftward * (lengths - 1), tl.num_programs(1)
    return words * directions + tl.program_id(1), (1 - 2 * leftward) * directions, lengths


@triton.jit
def _own_weights(
    weights: Ptr, like: Ptr, HIDDEN: tl.constexpr, WIDTH: tl.constexpr, UNITS: tl.constexpr
) -> tuple[Tile, ...]:
    """This program's units, and their (4 × UNITS, WIDTH) weights, with a unit's gates together."""
    first, rows = tl.program_id(0) * UNITS, tl.arange(0, 4 * UNITS)[:, None]
    units, gates, every = first + rows // 4, rows % 4, tl.arange(0, WIDTH)[None, :]
    weights += ((tl.program_id(1) * 4 + gates) * HIDDEN + units) * HIDDEN + every
    matrix = tl.load(weights, (units < HIDDEN) & (every < HIDDEN), 0)
    return first + tl.arange(0, UNITS)[None, :], matrix.to(like.dtype.element_ty)


@triton.jit
def _send(places: Ptr, values: Tile, mask: Tile, step: Tile, SLOT: tl.constexpr) -> None:
    """Steps use two slots in turn, as no program can be two steps ahead of its team.

    A number's last bit differs from that of the one it replaces, so it needs no flag or fence.
    """
    stamped = values.to(tl.int32, bitcast=True) & -2 | (step + 1) // 2 % 2
    tl.store(places + step % 2 * SLOT, stamped, mask)


@triton.jit
def _receive(places: Ptr, mask: Tile, step: Tile, SLOT: tl.constexpr) -> Tile:
    """Waits for what `_send` sends for this step. The mail begins as the first step's zeros."""
    places, stamp = places + step % 2 * SLOT, (step + 1) // 2 % 2
    bits = tl.load(places, mask, stamp, volatile=True)
    while tl.max((bits ^ stamp) & 1) > 0:
        bits = tl.load(places, mask, stamp, volatile=True)
    return (bits & -2).to(tl.float32, bitcast=True)


@triton.jit
def _load_step(
    gates: Ptr, cells: Ptr, d_states: Ptr, row: Tile, stride: Tile, own: Tile, left: Tile,
    HIDDEN: tl.constexpr,
) -> tuple[Tile, ...]:  # fmt: skip
    """A word's gates, the cell before it, and its state's gradient, with `left` words to go."""
    live = (left > 0) & (own < HIDDEN)
    i, f, g, o = _load_gates(gates, row, own, live, HIDDEN)
    earlier = tl.load(cells + (row + stride) * HIDDEN + own, live & (left > 1), 0)
    return i, f, g, o, earlier, tl.load(d_states + row * HIDDEN + own, live, 0)


@triton.jit
def _load_gates(
    array: Ptr, row: Tile, own: Tile, mask: Tile, HIDDEN: tl.constexpr
) -> tuple[Tile, ...]:
    places = array + row * 4 * HIDDEN + own
    i, f = tl.load(places, mask, 0), tl.load(places + HIDDEN, mask, 0)
    return i, f, tl.load(places + 2 * HIDDEN, mask, 0), tl.load(places + 3 * HIDDEN, mask, 0)


@triton.jit
def _store_gates(
    array: Ptr, row: Tile, own: Tile, i: Tile, f: Tile, g: Tile, o: Tile, mask: Tile,
    HIDDEN: tl.constexpr,
) -> None:  # fmt: skip
    places = array + row * 4 * HIDDEN + own
    tl.store(places, i, mask)
    tl.store(places + HIDDEN, f, mask)
    tl.store(places + 2 * HIDDEN, g, mask)
    tl.store(places + 3 * HIDDEN, o, mask)


@triton.jit
def split_gates(together: Tile) -> tuple[Tile, ...]:
    """(..., 2, 2) to four of (...)."""
    even, odd = together.split()
    i, g = even.split()
    f, o = odd.split()
    return i, f, g, o


@triton.jit
def join_gates(i: Tile, f: Tile, g: Tile, o: Tile) -> Tile:
    return tl.join(tl.join(i, g), tl.join(f, o))


@triton.jit
def tanh(x: Tile) -> Tile:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def cell_step(i: Tile, f: Tile, g: Tile, o: Tile, cell: Tile) -> tuple[Tile, ...]:
    """From the gates' sums: the gates, and the next cell and state."""
    i, f, g, o = tl.sigmoid(i), tl.sigmoid(f), tanh(g), tl.sigmoid(o)
    cell = f * cell + i * g
    return i, f, g, o, cell, o * tanh(cell)


@triton.jit
def cell_gradient(
    i: Tile, f: Tile, g: Tile, o: Tile, cell: Tile, earlier: Tile, d_state: Tile,
    d_cell: Tile,
) -> tuple[Tile, ...]:  # fmt: skip
    """The gradients of the gates' sums, and of the `earlier` cell."""
    squashed = tanh(cell)
    d_cell += d_state * o * (1 - squashed * squashed)
    d_i, d_f = d_cell * g * i * (1 - i), d_cell * earlier * f * (1 - f)
    return d_i, d_f, d_cell * i * (1 - g * g), d_state * squashed * o * (1 - o), d_cell * f


def tile_width(hidden: int) -> int:
    return max(triton.next_power_of_2(hidden), 16)


def _launch(kernel: Any, layout: Tensor, weights: Tensor, *arrays: Tensor) -> None:
    (directions, _, hidden), count = weights.shape, layout.shape[1]
    tile = _TILE | {"WIDTH": (width := tile_width(hidden))}
    if not _IN_TEAMS:
        tile["UNITS"] = width
    teams = directions, triton.cdiv(count, tile["ROWS"])
    senders = width // tile["UNITS"] if kernel is _backward else 1
    mail = layout.new_zeros(*teams, 2, senders, tile["ROWS"], width, dtype=torch.int32)
    grid = triton.cdiv(hidden, tile["UNITS"]), *teams
    kernel[grid](layout, count, mail, weights, *arrays, HIDDEN=hidden, **tile)


class Recurrence(torch.autograd.Function):
    """Projected inputs (words, directions, 4 × hidden) to states (words, directions, hidden)."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, sequences: Sequences) -> Tensor:
        shape, layout = (*inputs.shape[:2], weights.shape[2]), sequences.longest_first
        gates, cells = weights.new_empty(inputs.shape), weights.new_empty(shape)
        states, before = inputs.new_empty(shape), inputs.new_empty(shape)
        _launch(_forward, layout, weights, inputs, gates, cells, states, before)
        context.save_for_backward(layout, weights, gates, cells, before)
        return states

    @staticmethod
    def backward(context: Any, d_states: Tensor) -> tuple[Tensor, Tensor, None]:
        layout, weights, gates, cells, before = context.saved_tensors
        d_sums = before.new_empty(gates.shape)
        _launch(_backward, layout, weights, d_states.contiguous(), gates, cells, d_sums)
        return d_sums, summed_products(d_sums, before), None


def summed_products(left: Tensor, right: Tensor) -> Tensor:
    """For each direction, the sum over the words of their outer products."""
    # Unlike a batched product, each of these spreads its long sums over the whole GPU.
    return torch.stack([left[:, way].T @ right[:, way] for way in range(left.shape[1])])

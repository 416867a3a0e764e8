"""Which examples each step and each rank gets. Pure functions of their arguments."""

import math
from collections.abc import Iterator

import numpy as np

BLOCK = 32  # neighbouring examples, read with one request
WINDOW = 128  # blocks whose examples are mixed, and so held in memory together
EVALUATION_ROUND = 512  # examples that are sorted by length together


def block_bounds(shard_sizes: list[int]) -> np.ndarray:
    """Block `b` holds examples `bounds[b]` to `bounds[b + 1]`, all from one shard."""
    edges = np.cumsum([0, *shard_sizes])
    starts = [np.arange(edges[i], edges[i + 1], BLOCK) for i in range(len(shard_sizes))]
    return np.concatenate([*starts, edges[-1:]])


def epoch_order(bounds: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """Every example once: blocks in random order, and examples mixed within each window."""
    # RandomState's stream is frozen across numpy releases, so a run resumes after an upgrade.
    random = np.random.RandomState([seed, epoch])
    blocks = random.permutation(len(bounds) - 1)
    windows = np.array_split(blocks, math.ceil(len(blocks) / WINDOW))
    examples = (np.concatenate([np.arange(bounds[b], bounds[b + 1]) for b in w]) for w in windows)
    return np.concatenate([random.permutation(window) for window in examples])


def steps_per_epoch(examples: int, batch_size: int) -> int:
    return math.ceil(examples / batch_size)


def global_batches(
    bounds: np.ndarray, seed: int, batch_size: int, start: int, stop: int
) -> Iterator[np.ndarray]:
    """The examples of steps `start` to `stop`, counted from 0. An epoch's last may be short."""
    per_epoch = steps_per_epoch(int(bounds[-1]), batch_size)
    for step in range(start, stop):
        epoch, position = divmod(step, per_epoch)
        if step == start or position == 0:
            order = epoch_order(bounds, seed, epoch)
        yield order[position * batch_size : (position + 1) * batch_size]


def split_by_length(examples: np.ndarray, lengths: np.ndarray, parts: int) -> list[np.ndarray]:
    """Split a batch into parts of similar total length, assigning longest first in snake order."""
    ordered = examples[np.argsort(-lengths[examples].astype(np.int64), kind="stable")]
    turn = np.arange(len(ordered)) % (2 * parts)
    part = np.minimum(turn, 2 * parts - 1 - turn)
    return [ordered[part == number] for number in range(parts)]


def evaluation_batches(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Positions in one round, batched by length. They do not depend on who evaluates them."""
    ordered = np.argsort(-lengths.astype(np.int64), kind="stable")
    return [ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size)]

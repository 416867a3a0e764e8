"""A model in a bare loop on batches in memory, alone or taking turns with the whole stack."""

import functools
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.experiment.driver import run_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.nn.devices import choose_device, to_device
from mrc_dist.training.run import Ended, Progress
from scripts.benchmarks.tools import T, timed
from scripts.reader import PreparedReader
from scripts.runs import Overrides, experiment_of

ON_GPU = torch.cuda.is_available()


def stepper(
    model: nn.Module, loss_of: Callable[[T], Tensor], bf16: bool, captured: bool = False
) -> Callable[[T], Tensor]:
    """A function that trains `model` on a batch on its device, and returns the loss."""
    adam = torch.optim.Adam(model.parameters(), 1e-5, fused=True, capturable=captured)
    device = next(model.parameters()).device

    def step(batch: T) -> Tensor:
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = loss_of(batch)
        loss.backward()
        adam.step()
        return loss.detach()

    return step


def timed_stepper(model: nn.Module, loss_of: Callable[[T], Tensor]) -> Callable[[T], float]:
    """The same, but it returns the seconds."""
    step = stepper(model, loss_of, bf16=ON_GPU)
    return lambda batch: timed(lambda: step(batch).item())[0]


class _Steps(Watcher):
    def __init__(self, after_step: Callable[[], None]) -> None:
        self._after_step, self._done = after_step, 0

    def run_changed(self, event: Progress | Ended) -> None:
        if isinstance(event, Progress) and event.step > self._done:
            self._done += 1
            self._after_step()


def run_stack(recipe: str, settings: Overrides, after_step: Callable[[], None]) -> None:
    """A whole inline run."""
    run_experiments([experiment_of(recipe, settings)], True, _Steps(after_step))


def against_stack(recipe: str, settings: Overrides, other: Callable[[int], float]) -> np.ndarray:
    """(2, steps): the seconds of the whole stack's steps, and those that `other(step)` returns.

    After each step of the stack, the other side takes one, so a busy machine slows both alike.
    """
    turns: list[tuple[float, float]] = []
    since = time.perf_counter()

    def take_turn() -> None:
        nonlocal since
        turns.append((time.perf_counter() - since, other(len(turns))))
        since = time.perf_counter()

    run_stack(recipe, settings | {"train.log_every": 1}, take_turn)
    assert len(turns) == settings["train.max_steps"]
    return np.transpose(turns)


def stack_cost(recipe: str, settings: Overrides, warm: int, steps: int) -> str:
    """What the stack adds to so many steps, after the first `warm`.

    The bare loop gets the timed batches half a round apart, or it would reuse the stack's kernels.
    """
    reader, device = PreparedReader(recipe, settings), choose_device(None)
    batches = list(reader.batches(warm + steps))
    order = [*range(warm), *np.roll(range(warm, warm + steps), steps // 2)]

    @functools.cache
    def bare() -> Callable[[dict[str, object]], float]:  # once the stack has set up the process
        model = reader.build(True).to(device)
        return timed_stepper(model, lambda batch: reader.losses(model, batch, 0)["loss"])

    def other(step: int) -> float:
        return bare()(to_device(reader.collate(batches[order[step]], 0), device))

    turns = against_stack(recipe, settings | {"train.max_steps": warm + steps}, other)
    stack, alone = turns[:, warm:]
    return added_share(np.roll(alone, -(steps // 2)), stack)


def added_share(before: np.ndarray, after: np.ndarray) -> str:
    """How much longer the same steps take `after`, as a share, with its standard error."""
    added = (after - before) / before.mean()
    return f"{added.mean():+.1%} ± {added.std(ddof=1) / len(added) ** 0.5:.1%}"

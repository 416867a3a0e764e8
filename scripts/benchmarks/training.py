"""Training at the papers' sizes: the whole stack, against tuned PyTorch and against a bare loop."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import torch

from mrc_dist.nn.devices import choose_device, to_device, tune_cpu, tune_gpu, tune_products
from mrc_dist.tasks.schema import Example
from scripts.benchmarks import tuned
from scripts.benchmarks.bare import ON_GPU, added_share, against_stack, stack_cost, timed_stepper
from scripts.benchmarks.tools import SPAWN, Lines, apart, in_turns, mrc, run_on
from scripts.reader import ALL_LOSSES, PreparedReader
from scripts.runs import Overrides, config_of, logged

WARM, STEPS = (20, 60) if ON_GPU else (3, 15)
TURNS = 48  # of the stack and a bare loop; their difference is small beside a step's noise
MIXED, STACKED, MATCH_LSTM = RECURRENT = "dureader/mixed", "opinion/stacked", "finance/match_lstm"
# The numbers of groups of like length that the baseline tries on a CPU.
_GROUPS = {MIXED: (8, 14, 22), STACKED: (8, 14, 22, 32), MATCH_LSTM: (1, 2, 3, 5)}


class _Baseline:
    """It has its own process, with our settings, so that neither fills the other's caches."""

    take_step: Callable[[int], float]

    @classmethod
    def start(cls, recipe: str, settings: Overrides) -> str:
        """Choose the quickest number of groups and library for products, and say which."""
        tune_cpu()
        tune_gpu()
        reader = PreparedReader(recipe, settings)
        batches, model = list(reader.batches(STEPS)), tuned.build(reader).to(choose_device(None))
        train = timed_stepper(model, model)
        matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]

        def step(number: int, groups: int, precision: str) -> float:
            matmul.fp32_precision = precision
            return train(model.batch_of(reader, batches[number], groups))

        @cache
        def seconds(groups: int, precision: str) -> float:
            return min(step(0, groups, precision), step(0, groups, precision))

        ours, tried = matmul.fp32_precision, (1, 2, 4, 8) if ON_GPU else _GROUPS[recipe]
        groups = min(tried, key=lambda count: seconds(count, ours))
        precisions = [ours, "ieee"] if ours == "bf16" else [ours]  # bf16 here means oneDNN in fp32
        precision = min(precisions, key=lambda name: seconds(groups, name))
        cls.take_step = lambda number: step(number, groups, precision)
        library = "oneDNN" if precision == "bf16" else "torch's default"
        return f"{groups} groups, products by {library}"

    @classmethod
    def step(cls, number: int) -> float:
        return cls.take_step(number)


def _take_turns(recipe: str, settings: Overrides) -> tuple[str, np.ndarray]:
    with ProcessPoolExecutor(1, SPAWN) as process:
        layout = process.submit(_Baseline.start, recipe, settings).result()
        turns = against_stack(
            recipe, settings, lambda step: process.submit(_Baseline.step, step).result()
        )
    return layout, turns[:, WARM:]


def prepare(recipe: str, data: Path, folder: Path, overrides: Overrides | None = None) -> Overrides:
    """The settings of a run on real questions, which this prepares."""
    settings = run_on(recipe, data, folder) | {"data.cache": folder / "cache"}
    settings |= {"data.augment": False} if recipe == STACKED else {}
    settings["train.eval_every"] = "end"
    settings["resources.cpus_per_worker"] = torch.get_num_threads()  # as the baseline has
    settings |= overrides or {}
    mrc("prepare", recipe, "--inline", settings=settings)
    return settings


def _compare(recipe: str, data: Path, folder: Path) -> Lines:
    settings = prepare(recipe, data, folder) | {"train.max_steps": STEPS}
    layout, (ours, theirs) = apart(_take_turns, recipe, settings)
    examples, waited = (
        np.ptp(logged(folder / "out", k)[WARM - 1 :]) for k in ("examples", "waited")
    )
    yield f"{examples / ours.sum():.1f} examples/s; {waited / ours.sum():.2%} is waiting for data"
    yield f"tuned PyTorch, in {layout}: {examples / theirs.sum():.1f} examples/s"
    low, high = np.percentile(theirs / ours, [25, 75])
    yield f"we are {theirs.sum() / ours.sum():.2f}×; the steps' quartiles {low:.2f} and {high:.2f}"


def mixed(data: Path, folder: Path) -> Lines:
    return _compare(MIXED, data, folder)


def stacked(data: Path, folder: Path) -> Lines:
    return _compare(STACKED, data, folder)


def match_lstm(data: Path, folder: Path) -> Lines:
    return _compare(MATCH_LSTM, data, folder)


def _steps(settings: Overrides) -> Callable[[], float]:
    """A function that collates mixed's next batch, trains on it, and returns the seconds."""
    reader = PreparedReader(MIXED, settings)
    model = reader.build(True).to(device := choose_device(None))
    tune_products(model)

    def loss(examples: Sequence[Example]) -> torch.Tensor:
        return reader.losses(model, to_device(reader.collate(examples, 0), device), 0)["loss"]

    return map(timed_stepper(model, loss), list(reader.batches(STEPS))).__next__


def _take_steps(*variants: Overrides) -> np.ndarray:
    tune_cpu()
    tune_gpu()
    return np.array(in_turns(STEPS, *map(_steps, variants)))[:, WARM:]


def losses(data: Path, folder: Path) -> Lines:
    def variant(name: str, overrides: Overrides) -> Overrides:
        return prepare(MIXED, data, folder / name, overrides | {"data.train_passages": "fused"})

    features = {"model.features": config_of("dureader/best", {}).flat()["model.features"]}
    added = {"the further losses": ALL_LOSSES, "those and the features": ALL_LOSSES | features}
    plain = variant("plain", {})
    for name, overrides in added.items():
        before, after = apart(_take_steps, plain, variant(name, overrides))
        yield f"{name} add {added_share(before, after)} to a step of {before.mean():.1f} s"


def overhead(data: Path, folder: Path, steps: int = TURNS) -> Lines:
    for recipe in RECURRENT:
        cost = apart(stack_cost, recipe, prepare(recipe, data, folder / recipe), WARM, steps)
        yield f"{recipe}: the stack costs {cost} of a bare loop"

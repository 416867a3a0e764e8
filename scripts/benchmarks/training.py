"""Training at the papers' sizes: the whole stack, against tuned PyTorch and against a bare loop."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from mrc_dist.config.loading import load_experiments
from mrc_dist.nn.devices import choose_device, to_device, tune_cpu, tune_gpu, tune_products
from scripts.benchmarks import tuned
from scripts.benchmarks.bare import (
    ON_GPU,
    added_share,
    against_stack,
    prepared,
    stack_cost,
    stepper,
)
from scripts.benchmarks.tools import apart, in_turns, mrc, opinions, raw_dureader
from scripts.reader import ALL_LOSSES
from tests.support import logged, read_lines, write_lines

WARM, STEPS = (20, 60) if ON_GPU else (3, 15)
TURNS = 48  # of the stack and a bare loop; their difference is small beside a step's noise


class Row(NamedTuple):
    recipe: str
    baseline: type
    groups: tuple  # the numbers of groups of like length that the baseline tries on a CPU


MIXED = Row("dureader/mixed", tuned.Mixed, (8, 14, 22))
STACKED = Row("opinion/stacked", tuned.Stacked, (8, 14, 22, 32))
MATCH_LSTM = Row("finance/match_lstm", tuned.MatchLSTM, (1, 2, 3, 5))
RECURRENT = (MIXED, STACKED, MATCH_LSTM)


class _Baseline:
    """It has its own process, with our settings, so that neither fills the other's caches."""

    @classmethod
    def start(cls, row, cache):
        """Choose the quickest number of groups and library for products, and say which."""
        tune_cpu()
        tune_gpu()
        config, cls.reader, cls.batches = prepared(row.recipe, cache, STEPS)
        words = len(cls.reader.collator.inputs.vocabulary)
        cls.model = row.baseline(config.model, words, packs=False).to(choose_device(None))
        cls.train = stepper(cls.model, cls.model)
        matmul, tried = torch.backends.mkldnn.matmul, (1, 2, 4, 8) if ON_GPU else row.groups

        def seconds(groups, precision):
            cls.groups, matmul.fp32_precision = groups, precision
            return min(cls.step(0), cls.step(0))

        ours = matmul.fp32_precision
        found = {(groups, ours): seconds(groups, ours) for groups in tried}
        groups, _ = min(found, key=found.get)
        if ours == "bf16":  # which here means oneDNN in fp32
            found[groups, "ieee"] = seconds(groups, "ieee")
        cls.groups, matmul.fp32_precision = min(found, key=found.get)
        library = "oneDNN" if matmul.fp32_precision == "bf16" else "torch's default"
        return f"{cls.groups} groups, products by {library}"

    @classmethod
    def step(cls, number):
        batch = cls.model.arrange(cls.reader.collate(cls.batches[number], 0), cls.groups)
        return cls.train(tree_map_only(torch.Tensor, lambda t: t.to(choose_device(None)), batch))


def _take_turns(row, settings, cache):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        layout = process.submit(_Baseline.start, row, cache).result()
        ours, theirs = against_stack(
            row.recipe, settings, lambda step: process.submit(_Baseline.step, step).result()
        )
    return layout, ours[WARM:], theirs[WARM:]


def prepare(row, data, folder, overrides=None, questions=None):
    """The settings of a run on real questions, which this prepares."""
    path = folder / "train.json"
    train = opinions(data, path) if row is STACKED else raw_dureader(data, path, questions)
    dev = write_lines(folder / "dev.json", read_lines(train)[:2])
    settings = {"data.train": str(train), "data.dev": str(dev), "data.cache": str(folder / "cache")}
    settings |= {"data.vectors": "random", "data.segmenter": "rjieba", "seeds": [1]}
    settings |= {"data.augment": False} if row is STACKED else {}
    settings |= {"train.eval_every": "end", "output": str(folder / "out")}
    settings |= {"resources.cpus_per_worker": torch.get_num_threads()}  # as the baseline has
    settings |= overrides or {}
    mrc("prepare", row.recipe, "--inline", **settings)
    return settings


def _compare(row, data, folder):
    settings = prepare(row, data, folder) | {"train.max_steps": STEPS}
    layout, ours, theirs = apart(_take_turns, row, settings, folder / "cache")
    examples, waited = (
        np.ptp(logged(folder / "out", k)[WARM - 1 :]) for k in ("examples", "waited")
    )
    yield f"{examples / ours.sum():.1f} examples/s; {waited / ours.sum():.2%} is waiting for data"
    yield f"tuned PyTorch, in {layout}: {examples / theirs.sum():.1f} examples/s"
    low, high = np.percentile(theirs / ours, [25, 75])
    yield f"we are {theirs.sum() / ours.sum():.2f}×; the steps' quartiles {low:.2f} and {high:.2f}"


def mixed(data, folder):
    return _compare(MIXED, data, folder)


def stacked(data, folder):
    return _compare(STACKED, data, folder)


def match_lstm(data, folder):
    return _compare(MATCH_LSTM, data, folder)


def _steps(overrides, cache):
    """A function that collates mixed's next batch, trains on it, and returns the seconds."""
    _, reader, batches = prepared(MIXED.recipe, cache, STEPS, overrides)
    model = reader.build(True).to(device := choose_device(None))
    tune_products(model)

    def loss(examples):
        return reader.losses(model, to_device(reader.collate(examples, 0), device), 0)["loss"]

    return map(stepper(model, loss), batches).__next__


def _take_steps(*variants):
    tune_cpu()
    tune_gpu()
    return np.array(in_turns(STEPS, *(_steps(*one) for one in variants)))[:, WARM:]


def losses(data, folder):
    def variant(name, overrides):
        (own := folder / name).mkdir()
        prepare(MIXED, data, own, overrides | {"data.train_passages": "fused"})
        return overrides, own / "cache"

    features = {"model.features": load_experiments(["dureader/best"], {})[0].config.model.features}
    added = {"the further losses": ALL_LOSSES, "those and the features": ALL_LOSSES | features}
    plain = variant("plain", {})
    for name, overrides in added.items():
        before, after = apart(_take_steps, plain, variant(name, overrides))
        cost, error = added_share(before, after)
        yield f"{name} add {cost:+.1%} ± {error:.1%} to a step of {before.mean():.1f} s"


def overhead(data, folder):
    for row in RECURRENT:
        own = folder / row.baseline.__name__
        own.mkdir()
        settings = prepare(row, data, own) | {"train.max_steps": WARM + TURNS}
        cost, error = apart(stack_cost, row.recipe, settings, own / "cache", WARM)
        yield f"{row.recipe}: the stack costs {cost:+.1%} ± {error:.1%} of a bare loop"

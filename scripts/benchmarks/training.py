"""Training at the papers' sizes: the whole stack, our model in a bare loop, and the textbook's."""

import time

import numpy as np
import torch

from mrc_dist.nn.devices import choose_device, tune_cpu
from scripts.benchmarks import textbook
from scripts.benchmarks.bare import ON_GPU, prepared, stack_cost, stepper
from scripts.benchmarks.tools import apart, mrc, opinions, raw_dureader
from tests.support import logged, read_lines, write_lines

WARM, STEPS = (20, 60) if ON_GPU else (3, 9)
TURNS = 48  # of the stack and a bare loop; their difference is small beside a step's noise


def _textbook(recipe, cache, kind, packs, count):
    """Seconds for the first `count` of the timed steps."""
    torch.set_flush_denormal(True)
    config, reader, batches = prepared(recipe, cache, WARM + count)
    step = stepper(reader, kind(config.model, len(reader.collator.inputs.vocabulary), packs))
    for examples in batches[:WARM] if ON_GPU else [batches[0][:2]]:
        step(examples)
    return sum(map(step, batches[WARM:]))


def _useful_flops(recipe, cache, kind):
    """Of the timed steps' matrix products: the textbook's, on each sequence without padding."""
    config, reader, batches = prepared(recipe, cache, STEPS)
    model, total = kind(config.model, 1, False), 0

    def size(*modules):
        return sum(p.numel() for module in modules for p in module.parameters() if p.dim() > 1)

    for examples in batches[WARM:]:
        batch = reader.collate(examples, 0)
        if kind is textbook.Stacked:
            total += batch["lengths"].sum(1) @ [size(model.statement), size(model.layers)]
        else:
            lengths, d = batch["passage_lengths"], config.model.hidden
            total += batch["question_lengths"].sum() * size(model.question)
            total += lengths.sum() * (size(model) - size(model.question, model.embedding))
            total += (lengths**2).sum() * 9 * d
    return 6 * float(total)


def _multiply_rate():
    tune_cpu()
    dtype, size = (torch.bfloat16, 8192) if ON_GPU else (torch.float32, 2048)
    a, times = torch.randn(size, size, dtype=dtype, device=choose_device(None)), []
    for _ in range(8):
        started = time.perf_counter()
        (a @ a)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def _compare(recipe, kind, train, folder):
    output, cache = folder / "out", folder / "cache"
    dev = write_lines(folder / "dev.json", read_lines(train)[:2])
    settings = {"data.train": str(train), "data.dev": str(dev), "data.cache": str(cache)}
    settings |= {"data.vectors": "random", "data.segmenter": "rjieba", "seeds": [1]}
    settings |= {"data.augment": False} if kind is textbook.Stacked else {}
    settings |= {"train.max_steps": STEPS, "train.log_every": 1, "train.eval_every": "end"}
    mrc("run", recipe, "--inline", output=output, **settings)
    ours, examples, waited = (
        np.diff(logged(output, name))[WARM - 1 :] for name in ("seconds", "examples", "waited")
    )
    yield f"{examples.sum() / ours.sum():.1f} examples/s through the stack"
    yield f"{waited.sum() / ours.sum():.2%} is waiting for data"
    settings |= {"train.max_steps": WARM + TURNS, "output": str(folder / "turns")}
    cost, error = apart(stack_cost, recipe, settings, cache, WARM)
    yield f"the stack costs {cost:+.1%} ± {error:.1%} of a bare loop"
    for name, packs in {"padded": False, "packed": True}.items():
        count = len(ours) if ON_GPU else 2 - packs  # on a CPU these take up to a minute a step
        theirs = apart(_textbook, recipe, cache, kind, packs, count)
        speed, ratio = examples[:count].sum() / theirs, theirs / ours[:count].sum()
        yield f"textbook, {name}: {speed:.1f} examples/s; on the same steps we are {ratio:.1f}×"
    if kind is not textbook.MatchLSTM:
        useful, peak = _useful_flops(recipe, cache, kind) / ours.sum(), apart(_multiply_rate)
        yield f"{useful / 1e9:.0f} useful GFLOP/s, {useful / peak:.0%} of {peak / 1e9:.0f}"


def mixed(data, folder):
    train = raw_dureader(data, folder / "train.json")
    return _compare("dureader/mixed", textbook.Mixed, train, folder)


def match_lstm(data, folder):
    train = raw_dureader(data, folder / "train.json")
    return _compare("finance/match_lstm", textbook.MatchLSTM, train, folder)


def stacked(data, folder):
    train = opinions(data, folder / "train.json")
    return _compare("opinion/stacked", textbook.Stacked, train, folder)

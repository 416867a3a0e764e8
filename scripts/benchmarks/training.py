"""Training at the papers' sizes: the whole stack, our model in a bare loop, and the textbook's."""

import time

import numpy as np
import torch

from mrc_dist.nn.devices import choose_device, to_device, tune_cpu
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import Task
from scripts.benchmarks import textbook
from scripts.benchmarks.tools import apart, mrc, opinions, raw_dureader
from tests.support import config_of, logged, read_lines, write_lines

ON_GPU = torch.cuda.is_available()
WARM, STEPS = (20, 60) if ON_GPU else (3, 9)


def _loop(recipe, output, kind, packs, steps):
    """Seconds for each of `steps`, counted from 0. Without `kind` the model is ours."""
    torch.set_flush_denormal(True) if kind else tune_cpu()
    (assets,), (shards,) = output.glob("prepared/assets-*"), output.glob("prepared/train-*")
    config, dataset, device = config_of(recipe), Dataset(str(shards)), choose_device(None)
    reader = Task(config.task).reader(config, assets)
    model = kind(config.model, len(reader.vocabulary), packs) if kind else reader.build(True)
    adam = torch.optim.Adam(model.to(device).parameters(), fused=not kind or None)
    chosen = plan.global_batches(dataset.bounds, 1, config.train.batch_size, 0, STEPS)
    every, seconds = list(dataset.stream(chosen)), []
    warming = [every[0][:2]] if kind and not ON_GPU else every[:WARM]
    for examples in [*warming, *(every[step] for step in steps)]:
        batch, started = to_device(reader.collate(examples, 0), device), time.perf_counter()
        adam.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=ON_GPU):
            loss = model(batch) if kind else reader.losses(model, batch, 0)["loss"]
        loss.backward()
        adam.step()
        loss.item()
        seconds.append(time.perf_counter() - started)
    return np.array(seconds[len(warming) :])


def _useful_flops(recipe, output, kind):
    """Of the timed steps' matrix products: the textbook's, on each sequence without padding."""
    (assets,), (shards,) = output.glob("prepared/assets-*"), output.glob("prepared/train-*")
    config, dataset = config_of(recipe), Dataset(str(shards))
    reader, total = Task(config.task).reader(config, assets), 0
    model = kind(config.model, 1, False)
    chosen = plan.global_batches(dataset.bounds, 1, config.train.batch_size, WARM, STEPS)

    def size(*modules):
        return sum(p.numel() for module in modules for p in module.parameters() if p.dim() > 1)

    for examples in dataset.stream(chosen):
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
    output = folder / "out"
    settings = {"data__train": train, "data__vectors": "random", "data__segmenter": "rjieba"}
    settings["data__dev"] = write_lines(folder / "dev.json", read_lines(train)[:2])
    settings |= {"data__augment": False} if kind is textbook.Stacked else {}
    settings |= {"train__max_steps": STEPS, "train__log_every": 1, "train__eval_every": "end"}
    mrc("run", recipe, "--inline", seeds=[1], output=output, **settings)
    ours, examples, waited = (
        np.diff(logged(output, name))[WARM - 1 :] for name in ("seconds", "examples", "waited")
    )
    timed = range(WARM, STEPS)
    bare = apart(_loop, recipe, output, None, False, timed)
    yield f"{examples.sum() / ours.sum():.1f} examples/s through the stack"
    cost, waiting = ours.sum() / bare.sum() - 1, waited.sum() / ours.sum()
    yield f"the stack costs {cost:+.1%} of a bare loop; {waiting:.2%} is waiting for data"
    for name, packs in {"padded": False, "packed": True}.items():
        count = len(timed) if ON_GPU else 2 - packs  # on a CPU these take up to a minute a step
        theirs = apart(_loop, recipe, output, kind, packs, timed[:count]).sum()
        speed, ratio = examples[:count].sum() / theirs, theirs / ours[:count].sum()
        yield f"textbook, {name}: {speed:.1f} examples/s; on the same steps we are {ratio:.1f}×"
    if kind is not textbook.MatchLSTM:
        useful, peak = _useful_flops(recipe, output, kind) / ours.sum(), apart(_multiply_rate)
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

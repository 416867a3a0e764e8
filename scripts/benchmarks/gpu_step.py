"""A step on a GPU: the kernels that it launches, the batch that it needs, and its time."""

import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mrc_dist.config.loading import load_experiments
from mrc_dist.experiment.driver import run_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.nn.devices import to_device, tune_cpu
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.recurrent import Recurrent
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.text.vocabulary import Vocabulary
from scripts.benchmarks import training
from scripts.benchmarks.bare import prepared
from scripts.benchmarks.tools import apart
from tests.support.fake_cuda import CUDA, META, fake_cuda, move

DUREADER = 270_000  # training questions
_NO_KERNEL = ("device", "empty", "new_empty", "empty_like", "_unsafe_view")


class _Launches(TorchDispatchMode):
    """Counts the operators that compute on the device, and stands in for our kernels."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        found, name = operator(*arguments, **options or {}), operator.overloadpacket.__name__
        tensors = [value for value in tree_leaves(found) if isinstance(value, torch.Tensor)]
        if name not in _NO_KERNEL and not operator.is_view and not all(t.is_cpu for t in tensors):
            self.counts[name] += 1
            # The backward pass is counted without autocast, so this cast's own is counted here.
            if name == "_to_copy" and arguments[0].requires_grad and found.is_cuda:
                self.counts["cast back"] += 1
        return found

    def __getitem__(self, grid):
        return lambda *arguments, **options: self.counts.update(["triton"])


def count(reader, examples):
    """By operator, the launches of a forward and a backward pass in bf16."""
    model, batch = reader.build(pretrained=True).train(), reader.collate(examples, 0)
    for layer in model.modules():
        if isinstance(layer, Recurrent):
            layer.uses_triton = True
    with ExitStack() as stack:
        seen = _Launches()
        for module in ("recurrence", "matching"):
            name = f"mrc_dist.nn.gpu_kernels.{module}"
            stack.enter_context(mock.patch.multiple(name, _forward=seen, _backward=seen))
        stack.enter_context(fake_cuda())
        move(model, CUDA)
        with torch.autocast("cuda", torch.bfloat16), seen:
            reader.losses(model, to_device(batch, CUDA), 0)
        forward = seen.counts.copy()
        loss = reader.losses(move(model, META), to_device(batch, META), 0)["loss"]
        seen.counts = forward
        with seen:
            loss.backward()
    return seen.counts


def launches(data, folder):
    for row in training.RECURRENT:
        (own := folder / row.baseline.__name__).mkdir()
        training.prepare(row, data, own)
        _, reader, batches = prepared(row.recipe, own / "cache", 12)
        totals = [count(reader, examples).total() for examples in batches]
        yield f"{row.recipe}: {min(totals)} to {max(totals)} launches in a step's two passes"


def feeding(data, folder, steps=500):
    training.prepare(training.MIXED, data, folder)
    yield apart(_feeding, folder, steps)


def _feeding(folder, steps):
    tune_cpu()  # as in a run
    config, reader, _ = prepared(training.MIXED.recipe, folder / "cache", 0)
    dataset, size = Dataset(str(*folder.glob("cache/train-*"))), config.train.batch_size
    stream = dataset.stream(plan.global_batches(dataset.bounds, 1, size, 0, steps))
    seconds, examples = np.zeros(3), 0
    for _ in range(steps):
        marks = [time.process_time()]  # which counts the threads that read, too
        examples += len(some := next(stream))
        marks.append(time.process_time())
        batch = reader.collate(some, 0)
        marks.append(time.process_time())
        _lay_out(batch)
        seconds += np.diff([*marks, time.process_time()])
    read, collate, lay_out = 1e3 * seconds * size / examples
    parts = f"{read:.1f} reading, {collate:.1f} collating and {lay_out:.1f} laying out"
    return f"{read + collate + lay_out:.1f} ms for {size} questions: {parts}"


def _lay_out(batch):
    """All the layouts that Mixed makes on a GPU. cuDNN's order takes longer than Triton's."""
    names = ("question_lengths", "passage_lengths", "lengths")
    questions, passages, joined = (Sequences(batch[name], META) for name in names)
    orders = questions.by_step, passages.by_step
    return *orders, questions.whole, passages.grouped, joined.whole


class _Clock(Watcher):
    def __init__(self):
        self.reached = {}

    def run_changed(self, event):
        if getattr(event, "activity", None) == "training":
            self.reached.setdefault(event.step, time.perf_counter())


def epoch(data, folder, steps=300):
    """The whole stack by the wall clock, with the sample's words and with more rows beside them."""
    settings = training.prepare(training.MIXED, data, folder, questions=3200)
    settings |= {"train.max_steps": steps, "train.keep": "last", "train.save_model": False}
    config, reader, _ = prepared(training.MIXED.recipe, folder / "cache", 0)
    for rows in (len(reader.collator.inputs.vocabulary), 200_000, 680_000):
        clock, own = _Clock(), settings | {"output": str(folder / f"rows-{rows}")}
        with mock.patch.object(Vocabulary, "__len__", lambda _, rows=rows: rows):
            run_experiments(load_experiments([training.MIXED.recipe], own), True, clock)
        first = min(step for step in clock.reached if step >= training.WARM)
        seconds = (clock.reached[steps] - clock.reached[first]) / (steps - first)
        whole = f"{seconds * DUREADER / config.train.batch_size:,.0f} s for {DUREADER:,} questions"
        yield f"an embedding of {rows:,} rows: {1e3 * seconds:.1f} ms a step, or {whole}"

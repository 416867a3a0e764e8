"""Whole commands from start to exit, and whole calls."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from tempfile import mkdtemp
from unittest import mock

import numpy as np

import mrc_dist
from scripts.benchmarks.tools import Lines, in_turns, mrc, run_on, timed
from scripts.files import read_lines, write_texts
from scripts.jobs import Job
from scripts.runs import logged
from scripts.work import SPLINTER, TINY_BERT

_SEEDS, _SHOTS = [42, 43, 44, 45, 46], [16, 32, 64, 128]  # of the sweep


def start(data: Path, folder: Path) -> Lines:
    for name, words in {"--help": ["--help"], "a config error": ["run", "demo", "sede=1"]}.items():
        command = [sys.executable, "-m", "mrc_dist", *words]
        seconds = [timed(subprocess.run, command, capture_output=True)[0] for _ in range(5)]
        yield f"{name}: {np.median(seconds):.2f} s"


def scaling(data: Path, folder: Path) -> Lines:
    settings = run_on("dureader/mixed", data, folder)
    settings |= {"data.cache": folder / "cache", "train.eval_every": "end"}
    settings |= {"train.max_steps": 8, "train.log_every": 1, "resources.cpus_per_worker": 1}

    def speed(name: str, seeds: list[int], workers: int) -> float:
        own = {"output": folder / name, "seeds": seeds, "resources.workers": workers}
        mrc("run", "dureader/mixed", settings=settings | own)
        spent = [
            [np.ptp(logged(folder / name, key, seed)[1:]) for key in ("examples", "seconds")]
            for seed in seeds
        ]
        return sum(examples / seconds for examples, seconds in spent)

    one = speed("one", [1], 1)
    yield f"one worker on one core: {one:.1f} examples/s"
    yield f"two runs side by side: {speed('two', [1, 2], 1) / one:.2f}×"
    yield f"one run on two workers: {speed('wide', [1], 2) / one:.2f}×"


def sweep(data: Path, folder: Path, steps: int = 20) -> Lines:
    """Two turns each: we train all the runs in both, and the scripts half of them in each."""
    dev, runs = data / "squad/dev.small.jsonl", list(product(_SEEDS, _SHOTS))
    settings = {"data.train": data / SPLINTER, "data.dev": dev, "sweep.data.shots": _SHOTS}
    settings |= {"model.type": "span", "model.encoder": TINY_BERT, "seeds": _SEEDS}
    settings |= {"train.max_steps": steps, "train.save_model": False}
    halves = iter([runs[::2], runs[1::2]])

    def ours() -> float:
        output = mkdtemp(dir=folder)
        return mrc("run", "fewshot/calibrated", f"output={output}", settings=settings).seconds

    def script(run: tuple[int, int], **variables: str) -> None:
        (train,) = data.glob(
            SPLINTER.replace("%seed%", str(run[0])).replace("%shots%", str(run[1]))
        )
        command = [sys.executable, "-m", "scripts.benchmarks.trainer_script"]
        with Job(*command, TINY_BERT, train, dev, steps, folder, environment=variables) as job:
            assert job.process.wait() == 0

    def theirs() -> float:
        return sum(timed(script, run)[0] for run in next(halves))

    script(runs[0])  # so that neither side downloads the encoder, or finds the disk cold
    our_turns, their_turns = in_turns(2, ours, theirs)
    seconds, baseline = np.mean(our_turns), sum(their_turns)
    yield f"{len(runs)} runs of {steps} steps: {seconds:.0f} s"
    yield f"a Trainer script for each, in turn: {baseline:.0f} s, {baseline / seconds:.2f}×"
    cores = len(os.sched_getaffinity(0))
    some = runs[: 2 * cores]
    with ThreadPoolExecutor(cores) as pool:
        spent, _ = timed(lambda: list(pool.map(partial(script, OMP_NUM_THREADS="1"), some)))
    ratio = spent / len(some) * len(runs) / seconds
    yield f"{len(some)} of those scripts, one on each core: {spent:.0f} s, {ratio:.2f}× a run"


def demo(data: Path, folder: Path) -> Lines:
    """The second time on a machine: a short run first fills the compilers' caches."""
    mrc("run", "demo", "seeds=[1]", "train.max_steps=2", f"output={folder}/first")
    turns = (mrc("run", "demo", f"output={folder}/{number}") for number in range(4))
    yield ", ".join(f"{spent.seconds:.0f}" for spent in turns) + " s"


def memory(data: Path, folder: Path, questions: int = 20_000) -> Lines:
    """One process, so that its peak is the whole. A tenth of the questions is held out for dev."""
    found = []
    for count in (questions // 10, questions):
        settings = run_on("demo", data, folder, count) | {"output": folder / str(count)}
        del settings["data.vectors"]
        settings |= {"data.dev": None, "data.test": None, "data.train_passages": "gold"}
        settings |= {"train.epochs": 1, "model.hidden": 8}
        found.append(mrc("run", "demo", "--inline", settings=settings))
        yield "{:,} questions: {:.0f} s, {:,.0f} MB".format(count, *found[-1])
    yield "{:.1f}× the time, {:.2f}× the memory".format(*np.divide(found[1], found[0]))


def checkpointing(data: Path, folder: Path) -> Lines:
    settings = run_on("opinion/stacked", data, folder)
    settings |= {"train.max_steps": 4, "train.log_every": 1}
    for name, on in {"without": False, "with": True}.items():
        settings |= {"model.gradient_checkpointing": on, "output": folder / name}
        peak = mrc("run", "opinion/stacked", "--inline", settings=settings).megabytes
        step = np.diff(logged(folder / name, "seconds")).mean()
        yield f"{name}: {peak:,.0f} MB, {step:.1f} s a step"


def ask(data: Path, folder: Path) -> Lines:
    """20,000 documents: DuReader's pages, cut to 1,000 characters and repeated."""
    questions = [q for file in sorted(data.glob("dureader/*.json")) for q in read_lines(file)]
    pages = ["\n".join(page["paragraphs"])[:1000] for q in questions for page in q["documents"]]
    documents = write_texts(folder / "documents", islice(cycle(pages), 20_000))
    mrc("run", "demo", "--inline", "seeds=[1]", "train.max_steps=1", f"output={folder}/out")
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(folder)):
        model = mrc_dist.load(folder / "out", device="cpu")
        first, *rest = (timed(model.ask, q["question"], documents)[0] for q in questions[:51])
    median, slowest = 1000 * np.median(rest), 1000 * max(rest)
    yield f"{first:.0f} s to index; then a median of {median:.0f} ms, and at most {slowest:.0f} ms"

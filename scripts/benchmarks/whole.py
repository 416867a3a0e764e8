"""Whole commands, from start to exit."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from scripts.benchmarks.tools import in_turns, mrc, opinions, raw_dureader, timed
from tests.support import ROOT, logged, read_lines, write_lines
from tests.support.jobs import Job

TINY = "google/bert_uncased_L-2_H-128_A-2"
EARLIER = "3f022fb"  # the commit against which the demo is timed


def start(data, folder):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "mrc_dist", *words], capture_output=True)

    for name, words in {"--help": ["--help"], "a config error": ["run", "demo", "sede=1"]}.items():
        yield f"{name}: {np.median([timed(command, *words)[0] for _ in range(5)]):.2f} s"


def scaling(data, folder):
    train, dev = (
        raw_dureader(data, folder / "train.json"),
        raw_dureader(data, folder / "dev.json", 2),
    )
    settings = {"data__train": train, "data__dev": dev, "data__cache": folder / "cache"}
    settings |= {"data__segmenter": "rjieba", "data__vectors": "random", "train__eval_every": "end"}
    settings |= {"train__max_steps": 8, "train__log_every": 1, "resources__cpus_per_worker": 1}

    def speed(name, seeds, workers):
        output = folder / name
        mrc(
            "run",
            "dureader/mixed",
            output=output,
            seeds=seeds,
            resources__workers=workers,
            **settings,
        )
        spent = [
            [np.ptp(logged(output, key, seed)[1:]) for key in ("examples", "seconds")]
            for seed in seeds
        ]
        return sum(examples / seconds for examples, seconds in spent)

    one = speed("one", [1], 1)
    yield f"one worker on one core: {one:.1f} examples/s"
    yield f"two runs side by side: {speed('two', [1, 2], 1) / one:.2f}×"
    yield f"one run on two workers: {speed('wide', [1], 2) / one:.2f}×"


def _to_its_end(*command, **variables):
    with Job(*command, environment=variables) as job:
        assert job.process.wait() == 0


def sweep(data, folder, steps=20, seeds=range(42, 47), sizes=(16, 32, 64, 128)):
    """Two turns each: we train all the runs in both, and the scripts half of them in each."""
    pattern = f"{data}/squad/fewshot/squad-train-seed-%seed%-num-examples-%shots%.jsonl.gz"
    dev, runs = data / "squad/dev.small.jsonl", list(product(seeds, sizes))
    settings = {"data__train": pattern, "data__dev": dev, "sweep__data__shots": list(sizes)}
    settings |= {"model__type": "span", "model__encoder": TINY, "seeds": list(seeds)}
    settings |= {"train__max_steps": steps, "train__save_model": False}
    halves = iter([runs[::2], runs[1::2]])

    def ours():
        return mrc("run", "fewshot/calibrated", output=mkdtemp(dir=folder), **settings).seconds

    def script(run, **variables):
        train = pattern.replace("%seed%", str(run[0])).replace("%shots%", str(run[1]))
        given = [TINY, train, dev, steps, folder]
        _to_its_end(sys.executable, "-m", "scripts.benchmarks.trainer_script", *given, **variables)

    def theirs():
        return sum(timed(script, run)[0] for run in next(halves))

    script(runs[0])  # so that neither side downloads the encoder, or finds the disk cold
    our_turns, their_turns = in_turns(2, ours, theirs)
    seconds, baseline = np.mean(our_turns), sum(their_turns)
    yield f"{len(runs)} runs of {steps} steps: {_in_seconds(our_turns)}"
    yield f"a Trainer script for each, in turn: {baseline:.0f} s, {baseline / seconds:.2f}×"
    cores = len(os.sched_getaffinity(0))
    some = runs[: 2 * cores]
    with ThreadPoolExecutor(cores) as pool:
        spent, _ = timed(lambda: list(pool.map(partial(script, OMP_NUM_THREADS="1"), some)))
    ratio = spent / len(some) * len(runs) / seconds
    yield f"{len(some)} of those scripts, one on each core: {spent:.0f} s, {ratio:.2f}× a run"


def demo(data, folder, overrides=()):
    """The second time on a machine: a short run of each side first fills the compilers' caches."""
    earlier = folder / EARLIER
    subprocess.run(["git", "archive", "-o", f"{earlier}.tar", EARLIER], cwd=ROOT, check=True)
    shutil.unpack_archive(f"{earlier}.tar", earlier)
    private = (earlier / "mrc_dist/launch/private.py").read_text()
    assert "ray_bootstrap_config.yaml" in private, "its Ray would ask which cloud it is on"

    def run(root, *overrides):
        """From its own folder, which Ray's workers put first on their path."""
        output = Path(mkdtemp(dir=folder))
        command = ["env", "-C", root, sys.executable, "-m", "mrc_dist", "run", "demo", *overrides]
        started = partial(_to_its_end, PYTHONPATH=str(root), PYTHONDONTWRITEBYTECODE="")
        seconds, _ = timed(started, *command, f"output={output}")
        (cell,) = json.loads((output / "results.json").read_text())["cells"]
        return (
            seconds,
            sum(one["steps"] for one in cell["runs"]),
            cell["ensemble"]["dev"]["rouge_l"],
        )

    roots = {"now": ROOT, EARLIER: earlier}
    for root in roots.values():
        run(root, "seeds=[1]", "train.max_steps=2")
    means = []
    sides = in_turns(4, *(partial(run, root, *overrides) for root in roots.values()))
    for name, turns in zip(roots, sides, strict=True):
        seconds, steps, scores = zip(*turns, strict=True)
        means.append(np.mean(seconds))
        yield f"{name}: {_in_seconds(seconds)}, for {steps[0]} steps and ROUGE-L {scores[0]:.1f}"
    yield f"{means[1] / means[0]:.2f}×"


def _in_seconds(turns):
    return ", ".join(f"{seconds:.0f}" for seconds in turns) + " s"


def memory(data, folder):
    """One process, so that its peak is the whole. A tenth of the questions is held out for dev."""
    settings = {"data__dev": None, "data__test": None, "data__train_passages": "gold"}
    settings |= {"data__segmenter": "rjieba", "seeds": [1], "train__epochs": 1, "model__hidden": 8}
    found = []
    for count in (2000, 20_000):
        train, output = raw_dureader(data, folder / "train.json", count), folder / str(count)
        found.append(mrc("run", "demo", "--inline", data__train=train, output=output, **settings))
        yield "{:,} questions: {:.0f} s, {:,.0f} MB".format(count, *found[-1])
    yield "{:.1f}× the time, {:.2f}× the memory".format(*np.divide(found[1], found[0]))


def checkpointing(data, folder):
    train = opinions(data, folder / "train.json")
    dev = write_lines(folder / "dev.json", read_lines(train)[:2])
    settings = {"data__train": train, "data__dev": dev, "data__vectors": "random", "seeds": [1]}
    settings |= {"data__segmenter": "rjieba", "train__max_steps": 4, "train__log_every": 1}
    for name, on in {"without": False, "with": True}.items():
        settings |= {"model__gradient_checkpointing": on, "output": folder / name}
        peak = mrc("run", "opinion/stacked", "--inline", **settings).megabytes
        step = np.diff(logged(folder / name, "seconds")).mean()
        yield f"{name}: {peak:,.0f} MB, {step:.1f} s a step"

"""BERT-base's memory at each ZeRO stage: on stand-ins for 8 ranks, and on two real workers."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.benchmarks import stand_in
from scripts.benchmarks.tools import Lines, apart, peak_bytes
from scripts.files import read_lines, write_lines
from scripts.jobs import Job
from scripts.runs import Overrides, arguments

STEPS = 4


def zero(data: Path, folder: Path) -> Lines:
    yield from _stand_ins()
    yield from _real_workers(data, folder)


def _stand_ins() -> Lines:
    def sizes(stage: int | str, size: int, rank: int = 0) -> dict[str, float]:
        bert_base: dict[str, int] = {}  # BertConfig's defaults
        return apart(stand_in.measure, bert_base, {"resources.zero_stage": stage}, size, rank)

    line = "{training:.2f} model sizes in training, {scoring:.2f} in scoring"
    yield "one worker, by default: " + line.format(**sizes("auto", 1))
    for stage in range(4):
        # At stage 3 all ranks are alike, and only the first can do without the others.
        found = [sizes(stage, 8, rank) for rank in ([0] if stage == 3 else [0, 1, 7])]
        worst = {key: max(one[key] for one in found) for key in found[0]}
        yield f"8 ranks, stage {stage}: " + line.format(**worst)
        yield "  saving adds {saving:.2f}, resuming {resuming:.2f}".format(**worst)


def _real_workers(data: Path, folder: Path) -> Lines:
    rows = read_lines(data / "squad/dev.small.jsonl")  # a header, then a line a passage
    train, dev = (write_lines(folder / f"{n}.jsonl", rows[:n]) for n in (12, 2))
    settings: Overrides = {"data.train": train, "data.dev": dev, "data.cache": folder / "cache"}
    settings |= {"train.max_steps": STEPS, "train.batch_size": 4, "train.log_every": 1}
    settings |= {"train.eval_batch_size": 2, "resources.workers": 2, "resources.gpus_per_worker": 0}
    for stage in (1, 2, 3):
        own = settings | {"resources.zero_stage": stage, "output": folder / str(stage)}
        peaks = _peaks(own | {"train.checkpoint_every": STEPS - 1})
        yield f"two workers, stage {stage}, with a checkpoint: {peaks}"
    own["output"] = folder / "plain"
    yield f"two workers, stage 3, with none: {_peaks(own)}"


def _peaks(settings: Overrides) -> str:
    return (
        " and ".join(f"{peak / 1e9:.2f}" for peak in worker_peaks("fewshot/span", settings)) + " GB"
    )


def worker_peaks(recipe: str, settings: Overrides) -> list[int]:
    """The workers' highest resident memory, libraries and activations included."""
    peaks = {}
    with Job.mrc("run", recipe, *arguments(settings)) as job:
        while job.process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for worker in job.workers():
                    peaks[worker.pid] = peak_bytes(worker.pid)
            with suppress(subprocess.TimeoutExpired):
                job.process.wait(0.3)
        assert job.finish() == 0
    return sorted(peaks.values(), reverse=True)

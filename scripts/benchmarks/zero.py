"""BERT-base's memory at each ZeRO stage: on stand-ins for 8 ranks, and on two real workers."""

import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.benchmarks import stand_in
from scripts.benchmarks.tools import apart
from tests.support import arguments, read_lines, write_lines
from tests.support.jobs import Job

BERT_BASE = {}  # BertConfig's defaults
STEPS = 4


def zero(data, folder):
    yield from _stand_ins()
    yield from _real_workers(data, folder)


def _stand_ins():
    def sizes(stage, size, rank=0):
        return apart(stand_in.measure, BERT_BASE, {"resources.zero_stage": stage}, size, rank)

    line = "{training:.2f} model sizes in training, {scoring:.2f} in scoring"
    yield "one worker, by default: " + line.format(**sizes("auto", 1))
    for stage in range(4):
        # At stage 3 all ranks are alike, and only the first can do without the others.
        found = [sizes(stage, 8, rank) for rank in ([0] if stage == 3 else [0, 1, 7])]
        worst = {key: max(one[key] for one in found) for key in found[0]}
        yield f"8 ranks, stage {stage}: " + line.format(**worst)
        yield "  saving adds {saving:.2f}, resuming {resuming:.2f}".format(**worst)


def _real_workers(data, folder):
    rows = read_lines(data / "squad/dev.small.jsonl")  # a header, then a line a passage
    train, dev = (write_lines(folder / f"{n}.jsonl", rows[:n]) for n in (12, 2))
    settings = {"data.train": train, "data.dev": dev, "data.cache": folder / "cache"}
    settings |= {"train.max_steps": STEPS, "train.batch_size": 4, "train.log_every": 1}
    settings |= {"train.eval_batch_size": 2, "resources.workers": 2, "resources.gpus_per_worker": 0}
    for stage in (1, 2, 3):
        own = settings | {"resources.zero_stage": stage, "output": folder / str(stage)}
        peaks = _peaks(own | {"train.checkpoint_every": STEPS - 1})
        yield f"two workers, stage {stage}, with a checkpoint: {peaks}"
    own["output"] = folder / "plain"
    yield f"two workers, stage 3, with none: {_peaks(own)}"
    own |= {"output": folder / "continued", "train.eval_every": 1}
    _peaks(own, stop=True)
    yield f"two workers, stage 3, continued: {_peaks(own)}"


def _peaks(settings, stop=False):
    """The workers' highest resident memory, libraries and activations included."""
    peaks, log = {}, settings["output"] / "main/seed-1/metrics.jsonl"
    with Job.mrc("run", "fewshot/span", *arguments(settings)) as job:
        while job.process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for worker in job.workers():
                    status = Path(f"/proc/{worker.pid}/status").read_text()
                    peaks[worker.pid] = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
            if stop and log.exists() and log.stat().st_size:
                job.process.send_signal(signal.SIGTERM)
                job.process.wait()
            with suppress(subprocess.TimeoutExpired):
                job.process.wait(0.3)
        assert job.finish() == (130 if stop else 0)
    return " and ".join(f"{peak / 1e9:.2f}" for peak in sorted(peaks.values())[::-1]) + " GB"

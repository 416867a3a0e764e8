"""Breaks `mrc run` in seeded ways, and checks that each ends in the unbroken result.

    .venv/bin/python -m scripts.faults [--kills 40] [--damages N] [--seed 0] [--inline]

It kills the job, fills its disk, and deletes, cuts short or flips each file of a finished output,
a stopped output and an export. The disk is a tmpfs, so filling it needs the right to mount one.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from scripts.damage import Damage, outcome
from scripts.jobs import Job

SETTINGS = [
    "seeds=[1,2]",
    "data.segmenter=rjieba",
    "model.hidden=8",
    "model.dropout=0.2",
    "data.shots=320",
    "train.max_steps=24",  # an epoch has 20
    "train.log_every=1",
    "train.checkpoint_every=4",
    "resources.cpus_per_worker=1",
]
# What appears on disk when each kind of moment begins, and the most seconds to wait from then.
MOMENTS = {
    "preparation": ("prepared/train-*/*", 0.3),
    "checkpoint writing": ("main/seed-*/checkpoints/.*.partial", 0),
    "training": ("main/seed-*/metrics.jsonl", 1.5),
    "saving the model": ("main/seed-*/model/*", 0.01),
    "averaging": ("main/.*.partial", 0.05),
    "any time": ("lease", None),
}


def command(output: Path, inline: bool = True) -> list[str]:
    return ["run", "demo", *SETTINGS, f"output={output}", *(["--inline"] if inline else [])]


def start(output: Path, inline: bool) -> Job:
    return Job.mrc(*command(output, inline))


def result(output: Path, inline: bool) -> dict[Path, object]:
    with start(output, inline) as job:
        assert job.finish() == 0
    return outcome(output)


def stop(output: Path, inline: bool) -> None:
    """Leave the second run unfinished, with two checkpoints."""
    with start(output, inline) as job:
        job.until(lambda: any(output.glob("main/seed-2/checkpoints/step-*8.*")), pause=0.002)


def kill(output: Path, inline: bool, moment: str, chance: random.Random, seconds: float) -> None:
    pattern, longest = MOMENTS[moment]
    after = chance.choice(["", "main/seed-1/checkpoints/step-*8.*"]) if longest == 0 else ""
    with start(output, inline) as job:
        if after:
            job.until(lambda: any(output.glob(after)))
        job.until(lambda: any(output.glob(pattern)), pause=0.0002)
        time.sleep(chance.uniform(0, 0.7 * seconds if longest is None else longest))
        assert job.process.poll() is None, "the job ended before its moment"
        job.kill()


def fill_disk(output: Path, inline: bool) -> None:
    with start(output, inline) as job:
        job.until(lambda: any(output.glob("main/seed-*/checkpoints/step-*")))
        with open(output / "ballast", "wb", buffering=0) as ballast:
            while job.process.poll() is None:
                with suppress(OSError):
                    while ballast.write(bytes(1 << 16)):
                        pass
                time.sleep(0.005)
        assert job.finish() == 1
        assert job.output.count("The disk is full") == 1
        assert "Traceback" not in job.output
    (output / "ballast").unlink()


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=40)
    parser.add_argument("--damages", type=int, help="try only a sample of this size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inline", action="store_true")
    options = parser.parse_args()
    chance, inline, same = random.Random(options.seed), options.inline, []
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        unbroken = result(Path(scratch, "unbroken"), inline)
        seconds = time.monotonic() - started

        def restart(output: Path, fault: str) -> None:
            same.append(result(output, inline) == unbroken)
            print(f"{fault}: {'the same' if same[-1] else 'ANOTHER'} result", flush=True)

        for number in range(options.kills):
            output, moment = Path(scratch, str(number)), list(MOMENTS)[number % len(MOMENTS)]
            kill(output, inline, moment, chance, seconds)
            restart(output, f"kill {number + 1}, {moment}")
        disk = Path(scratch, "disk")
        disk.mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", disk]).returncode:
            print("full disk: not tried, since no tmpfs could be mounted")
        else:
            try:
                fill_disk(disk, inline)
                restart(disk, "full disk")
            finally:
                subprocess.run(["umount", disk], check=True)
        stop(Path(scratch, "stopped"), inline)
        damage = Damage(command, Path(scratch, "unbroken"), Path(scratch, "stopped"), Path(scratch))
        cases, endings = damage.cases, Counter[str]()
        if options.damages is not None:
            cases = chance.sample(cases, options.damages)
        for folder, name, kind in cases:
            ending = damage(folder, name, kind, options.seed)
            endings[ending] += 1
            same.append(ending in ("mended", "remedied"))
            print(f"{kind.__name__} {folder.name}/{name}: {ending}", flush=True)
    print(
        f"{sum(same)} of {len(same)} faults ended in the unbroken result, "
        f"{endings['remedied']} of them by the remedy that a message gave"
    )
    return not all(same)


if __name__ == "__main__":
    sys.exit(main())

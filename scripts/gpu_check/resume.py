"""Kills a run after a checkpoint, and continues it in another process."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from scripts.gpu_check.agreement import distance, shown
from scripts.gpu_check.models import Case
from scripts.gpu_check.report import Failed
from scripts.gpu_check.runs import train
from scripts.runs import Overrides, arguments

MODEL = "reader"
STEPS = 40
# A GPU adds in no fixed order, so even two unbroken runs differ. A CPU must give the same bits.
TOLERANCE = {"cuda": 1e-3, "cpu": 0}


def check(folder: Path, device: str) -> str:
    settings: Overrides = {"model.dropout": 0.1, "train.lr": 1e-3}
    settings |= {"train.epochs": STEPS // 2, "train.checkpoint_every": 5}
    killed = Case(folder, MODEL, device, stage=3, label="killed", overrides=settings)
    unbroken = replace(killed, label="unbroken")
    expected = [line["loss"] for line in train(unbroken.recipe, unbroken.settings)]
    saved = _kill_after_a_checkpoint(killed)
    first = json.loads((killed.run_folder / "metrics.jsonl").read_bytes().splitlines()[0])
    lines = train(killed.recipe, killed.settings)
    if lines[0] != first:  # it holds the step's seconds, which no second try would repeat
        raise Failed(f"it started again, though step {saved} was saved")
    losses = [line["loss"] for line in lines]
    if not (apart := distance(losses, expected)) <= TOLERANCE[device]:
        raise Failed(f"the losses are {shown(losses)};\nunbroken they are {shown(expected)}")
    return f"{MODEL} at ZeRO-3, killed after step {saved} of {STEPS}, has losses within {apart:.3%}"


def _kill_after_a_checkpoint(case: Case) -> int:
    """Returns the step that was saved."""
    settings = arguments(case.settings)
    command = [sys.executable, "-m", "mrc_dist", "run", case.recipe, "--inline", *settings]
    log, saved = case.folder / "logs" / "killed.log", 0
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    while process.poll() is None and not (saved := _saved_step(case)):
        time.sleep(0.002)
    process.kill()
    if process.wait() != -signal.SIGKILL or (case.run_folder / "result.json").exists():
        ending = log.read_text(errors="replace")[-2000:]
        raise Failed(f"the run ended before it could be killed:\n{ending}")
    return saved


def _saved_step(case: Case) -> int:
    try:
        return json.loads((case.run_folder / "progress.json").read_bytes())["saved_step"]
    except FileNotFoundError:
        return 0

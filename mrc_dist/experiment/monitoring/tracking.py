"""Runs the sender to MLflow in a process of its own, which can be killed if the tracker hangs."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from threading import Thread
from typing import IO

from mrc_dist.config.loading import Experiment
from mrc_dist.errors import UserError
from mrc_dist.experiment.monitoring.rows import Row
from mrc_dist.tasks.schema import Say

WAIT_SECONDS = 30  # for the sender, once all else is done
_WAIT_SECONDS_IF_STOPPED = 5
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}  # the sender itself tries again later


def require_trackers(experiments: Iterable[Experiment]) -> None:
    if not any(experiment.config.trackers for experiment in experiments):
        return
    if not find_spec("mlflow"):
        raise UserError(
            "trackers names mlflow, which is not installed. In mrc-dist's checkout, "
            "`pip install -c constraints.txt '.[mlflow]'` adds it. For a job with "
            "cluster/runtime_env.yaml, add mlflow-skinny to cluster/requirements.txt."
        )
    if not os.environ.get("MLFLOW_TRACKING_URI"):  # MLflow's default would vanish with a job
        raise UserError(
            "trackers names mlflow, so set the variable MLFLOW_TRACKING_URI to your server's "
            "address, or to a local store such as sqlite:///mlflow.db."
        )


@contextmanager
def tracked(rows: Sequence[Row], warn: Say) -> Iterator[None]:
    if not rows:
        yield
        return

    def relay(lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                warn(line.decode(errors="replace").strip())

    sender = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.to_mlflow"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**_DEFAULTS, **os.environ, **_NO_TELEMETRY, "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # so that it outlasts Ctrl-C, and can mark the runs as stopped
    )
    assert sender.stdin
    messages = Thread(target=relay, args=[sender.stdout], daemon=True)
    messages.start()
    seconds = _WAIT_SECONDS_IF_STOPPED
    try:
        with suppress(BrokenPipeError):
            pickle.dump(rows, sender.stdin)
            sender.stdin.flush()
        yield
        seconds = WAIT_SECONDS
    finally:
        try:
            with suppress(BrokenPipeError, subprocess.TimeoutExpired):
                sender.stdin.close()  # asks for its last round
                sender.wait(seconds)
        finally:
            sender.kill()
        if sender.wait():
            messages.join(1)
            warn("MLflow may lack some of the runs' results. The same command sends the rest.")

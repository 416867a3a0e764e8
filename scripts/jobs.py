"""`mrc` as a process of its own, to be watched and killed."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Self, TypeVar

import psutil

from scripts.files import ROOT

T = TypeVar("T")

PATIENCE = 1500  # seconds. It only ends a hang: a slow, busy machine must never reach it.


def wait_for(condition: Callable[[], T], seconds: float = PATIENCE, pause: float = 0.02) -> T:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s")
        time.sleep(pause)
    return found


class Job:
    """A command, and every process that descends from it, found by a mark that they inherit."""

    def __init__(self, *command: object, environment: dict[str, str] | None = None) -> None:
        self._mark = uuid.uuid4().hex
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._scratch = tempfile.TemporaryDirectory(prefix="job")  # a killed job cannot tidy up
        marks = os.environ.get("MRC_JOB", "") + self._mark  # a job's own jobs end with it
        given = {"MRC_JOB": marks, "TMPDIR": self._scratch.name, "SPT_NOENV": "1"}
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | given | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    @classmethod
    def mrc(cls, *arguments: object) -> Self:
        return cls(sys.executable, "-m", "mrc_dist", *arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.kill()
        if kind:
            print(self.output, file=sys.stderr)
        self._scratch.cleanup()

    @property
    def output(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def processes(self, name: str = "") -> list[psutil.Process]:
        """Those whose names begin so. Any process may end while it is looked at."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = self._mark in process.environ().get("MRC_JOB", "")
                if is_ours and process.name().startswith(name):
                    found.append(process)
        return found

    def workers(self) -> list[psutil.Process]:
        return self.processes("ray::RayTrain")

    def until(
        self, condition: Callable[[], object], seconds: float = PATIENCE, pause: float = 0.02
    ) -> None:
        wait_for(lambda: condition() or self.process.poll() is not None, seconds, pause)
        assert self.process.poll() is None, "the job ended early"

    def until_printed(self, text: str) -> None:
        self.until(lambda: text in self.output)

    def kill(self) -> None:
        self.process.kill()
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()

    def finish(self, seconds: float = PATIENCE) -> int:
        """The exit status, once no process is left."""
        status = self.process.wait(seconds)
        wait_for(lambda: not self.processes(), 180, pause=0.2)
        return status

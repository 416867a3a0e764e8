"""Processes that stay warm, and are replaced when they hang or die.

DeepSpeed chooses its device once a process, and importing it takes longer than a small run.
"""

import faulthandler
import gc
import importlib
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, cast

from scripts.files import ROOT
from scripts.gpu_check.report import Failed, Report, T

_STACK_SECONDS = 1  # for a hung process to write its stack


class Limits(NamedTuple):
    seconds: float  # for one check
    deadline: float  # for all, on the monotonic clock


def _serve(pipe: Connection, modules: Sequence[str]) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    for module in modules:
        importlib.import_module(module)
    pipe.send((None, None, True))
    while True:
        gc.collect()
        gc.freeze()  # each run collects garbage, and would walk all the libraries' objects
        try:
            work = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((work(), None, True))
        except Exception as error:
            cause = str(error) if isinstance(error, Failed) else traceback.format_exc().strip()
            pipe.send((None, cause, _device_works()))


def _device_works() -> bool:
    """After an illegal access or a kernel's assertion, CUDA refuses all else in that process."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


class Worker:
    """It starts at once and imports `modules`, which no check's own limit then has to allow for."""

    def __init__(self, log: Path, variables: dict[str, str], modules: Sequence[str]) -> None:
        self._log = log
        self._variables = variables
        self._modules = modules
        self._closed = False
        self._start()

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs, self._log.open("a") as log:
            self._logged = log.tell()  # by the processes before it
            self._process: subprocess.Popen[bytes] | None = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno()), *self._modules],
                cwd=ROOT,
                env=os.environ | self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that its children can be killed with it
            )
        self._ready = False

    @property
    def running(self) -> bool:
        return self._process is not None

    def call(self, work: Callable[[], T], limits: Limits) -> T:
        """`work` is pickled. Raises Failed if it does, or at either limit."""
        seconds, deadline = limits
        if self._closed or time.monotonic() > deadline:
            raise Failed("not run: the time for this part is over")
        if self._process is None:
            self._start()
        if not self._ready:
            self._answer(deadline - time.monotonic())
            self._ready = True
        with suppress(BrokenPipeError):  # reading reports it
            self._pipe.send(work)
        return cast(T, self._answer(min(seconds, deadline - time.monotonic())))

    def _answer(self, seconds: float) -> object:
        process = self._process
        assert process
        if not self._pipe.poll(max(seconds, 0)):
            process.send_signal(signal.SIGUSR1)
            time.sleep(_STACK_SECONDS)
            self.kill()
            stack = self._output().rpartition("(most recent call first):\n")[2].splitlines()
            raise Failed("\n".join([f"no answer in {seconds:.0f} s. It was in:", *stack[:12]]))
        try:
            found, cause, usable = self._pipe.recv()
        except (EOFError, ConnectionResetError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STACK_SECONDS)
            self.kill()
            ending = self._output().partition("Extension modules")[0].splitlines()[-40:]
            status = f"the process ended with status {process.returncode}"
            raise Failed("\n".join([status, *ending])) from None
        if not usable:
            self.kill()
        if cause is not None:
            raise Failed(cause)
        return found

    def _output(self) -> str:
        with self._log.open(errors="replace") as log:
            log.seek(self._logged)
            return log.read()

    def close(self) -> None:
        self._closed = True
        self.kill()

    def kill(self) -> None:
        """The next call starts another process."""
        process, self._process = self._process, None
        if process is not None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a driver's fault can outlast SIGKILL
                process.wait(5)


class Pool:
    """Workers of one device. Each check goes to the next that is free."""

    def __init__(
        self, size: int, logs: Path, variables: dict[str, str], modules: Sequence[str] = ()
    ) -> None:
        self.workers = [Worker(Path(f"{logs}-{n}.log"), variables, modules) for n in range(size)]
        self._free = SimpleQueue[Worker]()
        for worker in self.workers:
            self._free.put(worker)

    def check(
        self, report: Report, checks: Mapping[str, Callable[[], T]], limits: Limits
    ) -> dict[str, T]:
        """The findings of those that passed, by name."""

        def one(name: str) -> T | None:
            worker = self._free.get()
            try:
                return report.check(name, lambda: worker.call(checks[name], limits))
            finally:
                self._free.put(worker)

        threads = ThreadPoolExecutor(len(self.workers))
        try:
            outcomes = zip(checks, threads.map(one, checks), strict=True)
            return {name: found for name, found in outcomes if found is not None}
        finally:  # Ctrl-C does not wait for the rest
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), sys.argv[2:])

"""All that a run tells and stores while it trains. Only the leader's reporter writes."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

from mrc_dist import storage
from mrc_dist.layout import CHECKPOINTS, PROGRESS
from mrc_dist.nn.streaming import byte_size
from mrc_dist.training import checkpoints, fragments
from mrc_dist.training.checkpoints import Checkpoint, Timer
from mrc_dist.training.logs import RunLog
from mrc_dist.training.run import Progress, Report, Run

_REPORT_SECONDS = 0.25
_PUBLISH_SECONDS = 15


class Reporter:
    """Uploads go one at a time on another thread. A failure of theirs is raised at the next call.

    Each write follows a report, which raises if the driver is gone.
    """

    def __init__(self, run: Run, report: Report, leader: bool) -> None:
        self.stop_requested = False
        self._run = run
        self._report = report
        self._leader = leader
        self._progress = Progress(run.name, "starting")
        self._log: RunLog | None = None
        self._uploader = ThreadPoolExecutor(1)
        self._upload: Future[None] | None = None
        self._saved_step = 0
        self._reported_at = self._published_at = -float("inf")

    def open(self, checkpoint: Checkpoint) -> None:
        """`checkpoint` is the run as it starts or continues."""
        state, size = checkpoint.state, sum(map(byte_size, checkpoint.tensors().values()))
        self._timer = Timer(self._run.config.train.checkpoint_minutes, size, time.monotonic())
        self._saved_step = state.step
        if self._leader:
            self.check()
            storage.remove_partial_files(self._run.folder)
            self._log = RunLog(self._run.folder, state.history)

    def tell(self, **changes: Any) -> None:
        """Update the run's progress. This also shows that the rank is alive."""
        news = changes.get("activity", self._progress.activity) != self._progress.activity
        self._progress = replace(self._progress, **changes)
        now = time.monotonic()
        if news or now - self._reported_at > _REPORT_SECONDS:
            self._send()
        if self._upload and self._upload.done():
            self.wait()
        if self._log and not self._upload and now - self._published_at > _PUBLISH_SECONDS:
            self._in_background(self._publish)

    def say(self, note: str) -> None:
        self._send(note)

    def log(self, step: int, **content: dict[str, Any]) -> None:
        if self._log:
            self._send()
            self._log.add(step, **content)

    @property
    def checkpoint_due(self) -> bool:
        return self._leader and time.monotonic() > self._timer.due_at

    def save(self, checkpoint: Checkpoint) -> None:
        """On all ranks. Training waits for the tensors, but not for the checksum or the upload."""
        if not self._leader:
            fragments.supply(checkpoint.tensors())
            return
        self.wait()
        self.check()
        started, step = time.monotonic(), checkpoint.state.step
        keep = self._run.config.train.keep_checkpoints
        finish = checkpoints.draft(f"{self._run.folder}/{CHECKPOINTS}", checkpoint, keep)
        drafted = time.monotonic()
        self._timer.saved(drafted, math.inf)  # under `auto`, none is due before this one is stored

        def write() -> None:
            before = time.thread_time()  # on a CPU, training loses this too
            finish()
            self._timer.saved(drafted, drafted - started + time.thread_time() - before)
            self._saved_step = step
            self._publish()

        self._in_background(write)

    def check(self) -> None:
        """Raise unless this run's driver is alive and still owns the output."""
        self._send()
        self._run.lease.check()

    def flush(self) -> None:
        if self._leader:
            self._in_background(self._publish)
            self.wait()

    def wait(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            upload.result()

    def close(self) -> None:
        self._uploader.shutdown()
        if self._log:
            self._log.close()

    def _send(self, note: str | None = None) -> None:
        self._reported_at = time.monotonic()
        progress = replace(self._progress, saved_step=self._saved_step, note=note)
        self.stop_requested |= self._report(progress)

    def _in_background(self, write: Callable[[], None]) -> None:
        def guarded() -> None:
            self._run.lease.check()
            write()

        self.wait()
        self._send()
        self._upload = self._uploader.submit(guarded)

    def _publish(self) -> None:
        self._published_at = time.monotonic()
        if self._log:
            self._log.sync()
        progress = asdict(replace(self._progress, saved_step=self._saved_step))
        progress |= {"time": time.time(), "token": self._run.lease.token}
        storage.write_document(f"{self._run.folder}/{PROGRESS}", progress)

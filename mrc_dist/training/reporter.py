"""A run's progress reports, logs and checkpoints. Only the leader's reporter writes."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Unpack, cast

from mrc_dist.nn.tensor_files import byte_size
from mrc_dist.store import storage
from mrc_dist.store.schemas import ProgressRecord
from mrc_dist.training import checkpoints, fragments
from mrc_dist.training.checkpoints import Checkpoint, Timer
from mrc_dist.training.logs import LogContent, RunLog
from mrc_dist.training.run import Progress, Report, Run, Scored

_REPORT_SECONDS = 0.25
_PUBLISH_SECONDS = 15


class Reporter:
    """Uploads run one at a time on another thread. If one fails, the next call raises.

    Each write follows a report, which raises if the driver is gone.
    """

    def __init__(self, run: Run, report: Report, leader: bool) -> None:
        self.stop_requested = False
        self._run = run
        self._report = report
        self._leader = leader
        self.progress = Progress(run.name, "starting")
        self._log: RunLog | None = None
        self._uploader = ThreadPoolExecutor(1)
        self._upload: Future[None] | None = None
        self._saved_step = 0
        self._reported_at = self._published_at = -math.inf

    def open(self, checkpoint: Checkpoint) -> None:
        """`checkpoint` is the run as it starts or continues."""
        state, size = checkpoint.state, sum(map(byte_size, checkpoint.tensors().values()))
        self._timer = Timer(self._run.config.train.checkpoint_minutes, size, time.monotonic())
        self._saved_step = state.step
        if self._leader:
            self.check()
            storage.remove_partial_files(self._run.folder)
            self._log = RunLog(self._run.folder, state.history)

    def update(self, progress: Progress | None = None) -> None:
        """Report new progress, or only that this rank is alive. Frequent calls are throttled."""
        before, self.progress = self.progress, progress or self.progress
        now = time.monotonic()
        if self.progress.activity != before.activity or now - self._reported_at > _REPORT_SECONDS:
            self.send()
        if self._upload and self._upload.done():
            self._wait()
        if self._log and not self._upload and now - self._published_at > _PUBLISH_SECONDS:
            self._in_background(self._publish)

    def send(self, note: str | None = None, kind: type[Progress] = Progress) -> None:
        """Report to the driver at once. It shows `note` to the user."""
        self._reported_at = time.monotonic()
        progress = replace(self.progress, saved_step=self._saved_step, note=note)
        self.stop_requested |= self._report(kind(**vars(progress)))

    def scored(self, step: int, scores: Mapping[str, float]) -> None:
        shown = ", ".join(f"{metric} {score:.2f}" for metric, score in scores.items())
        self.send(f"step {step}, dev {shown}", Scored)

    def log(self, step: int, **content: Unpack[LogContent]) -> None:
        if self._log:
            self.send()
            self._log.add({"step": step, "time": time.time(), **content})

    @property
    def checkpoint_due(self) -> bool:
        return self._leader and time.monotonic() > self._timer.due_at

    def save(self, checkpoint: Checkpoint) -> None:
        """All ranks call this. Training waits for the tensors, but not the checksum or upload."""
        if not self._leader:
            fragments.send_to_leader(checkpoint.tensors())
            return
        self._wait()
        self.check()
        started, step = time.monotonic(), checkpoint.state.step
        keep = self._run.config.train.keep_checkpoints
        finish = checkpoints.draft(self._run.folder.checkpoints, checkpoint, keep)
        drafted = time.monotonic()
        self._timer.saved(drafted, math.inf)  # under `auto`, none is due before this one is stored

        def write() -> None:
            before = time.thread_time()  # on a CPU this thread's time is taken from training
            finish()
            self._timer.saved(drafted, drafted - started + time.thread_time() - before)
            self._saved_step = step
            self._publish()

        self._in_background(write)

    def check(self) -> None:
        """Raise unless this run's driver is alive and still owns the output."""
        self.send()
        self._run.lease.check()

    def flush(self) -> None:
        if self._leader:
            self._in_background(self._publish)
            self._wait()

    def _wait(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            upload.result()

    def close(self) -> None:
        self._uploader.shutdown()
        if self._log:
            self._log.close()

    def _in_background(self, write: Callable[[], None]) -> None:
        def guarded() -> None:
            self._run.lease.check()
            write()

        self._wait()
        self.send()
        self._upload = self._uploader.submit(guarded)

    def _publish(self) -> None:
        self._published_at = time.monotonic()
        if self._log:
            self._log.sync()
        progress = asdict(replace(self.progress, saved_step=self._saved_step))
        progress |= {"time": time.time(), "token": self._run.lease.token}
        self._run.folder.progress.write(cast(ProgressRecord, progress))

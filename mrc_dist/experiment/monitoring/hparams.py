"""Lists a row in TensorBoard's HParams tab, through a file of events beside its curves."""

import hashlib
import io
import time

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb  # `hparams.api` needs TensorFlow
from tensorboard.summary.writer.record_writer import RecordWriter

from mrc_dist.experiment.monitoring.rows import Outcome, Row
from mrc_dist.store import layout, storage


def list_in_tensorboard(row: Row) -> None:
    """The file is replaced only if it is outdated or damaged, which the end of its name tells."""
    outcome = row.outcome()
    for name in storage.names(row.folder):
        if name.startswith(layout.EVENTS) and name.endswith(layout.SCORE_EVENTS):
            if outcome and name.endswith(_ending(outcome, storage.read(f"{row.folder}/{name}"))):
                return
            storage.remove(f"{row.folder}/{name}")
    if outcome:
        content = _events(outcome)
        # A running TensorBoard reads a new file only if its name sorts last.
        name = f"{layout.EVENTS}.{time.time_ns()}.{_ending(outcome, content)}"
        storage.write(f"{row.folder}/{name}", content)


def _ending(outcome: Outcome, content: bytes) -> str:
    return storage.fingerprint([outcome, hashlib.sha256(content).hexdigest()]) + layout.SCORE_EVENTS


def _events(outcome: Outcome) -> bytes:
    content, now = io.BytesIO(), time.time()
    scores = [Summary.Value(tag=tag, simple_value=value) for tag, value in outcome.scores.items()]
    for event in (
        Event(wall_time=now, file_version="brain.Event:2"),
        # Without a trial's id, TensorBoard names the row after its folder and merges it with none.
        Event(wall_time=now, summary=hparams_pb(outcome.settings, trial_id="")),
        Event(wall_time=now, summary=Summary(value=scores)),
    ):
        RecordWriter(content).write(event.SerializeToString())
    return content.getvalue()

"""A run's metrics.jsonl and TensorBoard events.

Both are rewritten from the checkpoint's history when a run continues, so whatever a crashed
attempt logged after that checkpoint disappears, and each step appears once.
"""

import textwrap
import time
from typing import TypedDict

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from mrc_dist.store import storage
from mrc_dist.store.layout import EVENTS, METRICS


class LogContent(TypedDict, total=False):
    line: dict[str, float]  # for metrics.jsonl
    scalars: dict[str, float]  # for TensorBoard, by tag
    texts: dict[str, str]


class LogEntry(LogContent):
    step: int
    time: float


class RunLog:
    def __init__(self, folder: str, history: list[LogEntry]) -> None:
        for name in storage.names(folder):
            if name == METRICS or name.startswith(EVENTS):
                storage.remove(f"{folder}/{name}")
        self._mirror = storage.Mirror(folder)
        self.sync = self._mirror.sync
        self._lines = (self._mirror.path / METRICS).open("wb", buffering=0)
        events = self._mirror.path / f"{EVENTS}.{time.time_ns()}.mrc"
        self._events = RecordWriter(events.open("wb", buffering=0))
        self._write_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        self._history = history
        for entry in history:
            self._write(entry)

    def add(self, entry: LogEntry) -> None:
        self._history.append(entry)
        self._write(entry)

    def _write(self, entry: LogEntry) -> None:
        if "line" in entry:
            self._lines.write(storage.to_json({"step": entry["step"], **entry["line"]}))
        summaries = [summary.scalar(tag, value) for tag, value in entry.get("scalars", {}).items()]
        summaries += [summary.text(tag, _verbatim(t)) for tag, t in entry.get("texts", {}).items()]
        for item in summaries:
            self._write_event(Event(wall_time=entry["time"], step=entry["step"], summary=item))

    def _write_event(self, event: Event) -> None:
        self._events.write(event.SerializeToString())

    def close(self) -> None:
        self._lines.close()
        self._events.close()


def _verbatim(text: str) -> str:
    """TensorBoard renders Markdown; an indented block is shown as it is."""
    return textwrap.indent(text.encode(errors="replace").decode(), "    ")

"""What is shown of a run or an ensemble: its settings, its final scores and its curves."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, get_args

from google.protobuf.message import DecodeError
from pydantic import JsonValue
from tensorboard.compat.proto.event_pb2 import Event

from mrc_dist.config.builder import identifies
from mrc_dist.config.sweep import shown
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import CellFolder, RunFolder

if TYPE_CHECKING:
    from mrc_dist.experiment.output import Output

Values = dict[str, str | float]


class Outcome(NamedTuple):
    status: str  # as in a run's result
    settings: Values
    scores: dict[str, float]  # by tag


class Scalar(NamedTuple):
    tag: str
    step: int
    time: float
    value: float


@dataclass(frozen=True)
class Row:
    output: str
    path: str  # within the output
    settings: Values
    fixed: frozenset[str]  # the settings that cannot change while it remains the same run
    tracked: bool

    @property
    def folder(self) -> str:
        return f"{self.output}/{self.path}"

    @property
    def is_run(self) -> bool:
        return layout.is_run(self.path)

    def outcome(self) -> Outcome | None:
        """None for a run that has not ended, and for an ensemble of fewer than two."""
        if self.is_run:
            result = RunFolder(self.folder).result.read_if_intact()
            if not result:
                return None
            config = result.get("config", {})
            used = {key: _text(v) for key, v in config.items() if key.startswith("resources.")}
            scores = ((split, result[split]) for split in schemas.SCORED_SPLITS if split in result)
            return Outcome(result["status"], self.settings | used, dict(_tagged(scores)))
        record = CellFolder(self.folder.rpartition("/")[0]).ensemble.read_if_intact()
        if not record or "scores" not in record or len(record["members"]) < 2:
            return None
        members = {"final/members": float(len(record["members"]))}
        return Outcome("done", self.settings, dict(_tagged(record["scores"].items())) | members)

    def curves(self) -> list[Scalar]:
        """As far as the run's events are whole, since it may be writing them."""
        points = []
        for name in storage.names(self.folder):
            if name.startswith(layout.EVENTS) and not name.endswith(layout.SCORE_EVENTS):
                with suppress(FileNotFoundError, DecodeError):
                    for event in _events(storage.read(f"{self.folder}/{name}")):
                        scalars = (v for v in event.summary.value if v.HasField("simple_value"))
                        at = event.step, event.wall_time
                        points += [Scalar(v.tag, *at, v.simple_value) for v in scalars]
        return points


def rows_of(output: "Output") -> Iterator[Row]:
    tracked = bool(output.registry.experiment.config.trackers)
    for placed in output.cells:
        config = placed.cell.config
        fields, settings = config.dotted_fields(), Values()
        for key, value in (placed.cell.settings | config.flat()).items():
            if identifies(key) and value is not None:
                # TensorBoard's filters hide the numbers in a column that also holds text.
                mixed = key not in fields or _may_be_text(fields[key].annotation)
                settings[key] = (
                    value if isinstance(value, int | float) and not mixed else _text(value)
                )
        fixed = frozenset(settings.keys() & fields.keys() - config.files().keys())
        paths = {str(seed): layout.run_path(placed.path, seed) for seed in config.seeds}
        paths["ensemble"] = f"{placed.path}/{layout.ENSEMBLE_LOGS}"
        for seed, path in paths.items():
            yield Row(output.url, path, settings | {"seed": seed}, fixed, tracked)


def _may_be_text(annotation: object) -> bool:
    return isinstance(annotation, str) or any(map(_may_be_text, get_args(annotation)))


def _text(value: JsonValue) -> str:
    parts = value if isinstance(value, list) and value else [value]
    text = "+".join(storage.without_secrets(shown(part)) for part in parts)
    return text.encode(errors="replace").decode()


def as_name(text: str) -> str:
    """One part of a tag. MLflow takes few characters, and reads dots alone as a path."""
    return re.sub(r"[^\w.-]|^\.|^$", "_", text)[:100]


def _tagged(by_split: Iterable[tuple[str, schemas.Scores]]) -> Iterator[tuple[str, float]]:
    for split, scores in by_split:
        groups = {f"final/{split}": scores}
        for kind, named in scores.get("by", {}).items():
            groups |= {f"final/{split}/{as_name(kind)}/{as_name(n)}": named[n] for n in named}
        for prefix, group in groups.items():
            for metric, value in schemas.metrics(group).items():
                yield f"{prefix}/{as_name(metric)}", value


def _events(content: bytes) -> Iterator[Event]:
    """TensorBoard's own reader takes no URL of ours, and computes checksums in Python."""
    start = 0
    while start + 12 <= len(content):  # a length and its checksum, the event, and its checksum
        end = start + 12 + struct.unpack_from("<Q", content, start)[0]
        if end > len(content):
            return
        yield Event.FromString(content[start + 12 : end])
        start = end + 4

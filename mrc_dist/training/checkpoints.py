"""Checkpoints: one safetensors file each, with its checksum in its name.

They hold whole tensors under the model's own names, so any worker count and ZeRO stage can
continue from them. The learning rate, the data position and the random state all follow from
the step. Only the leader touches the file, a chunk at a time.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import torch

from mrc_dist.errors import UserError
from mrc_dist.nn.tensor_files import ChunkedTensor, open_tensors, write_tensors
from mrc_dist.store import storage
from mrc_dist.store.schemas import FORMAT, Scores
from mrc_dist.training.fragments import Fragment
from mrc_dist.training.logs import LogEntry
from mrc_dist.training.optimizer import Counters

_NAME = re.compile(r"step-\d+\.([0-9a-f]{16})\.safetensors")
_PARTS = ("weights", "moments", "best")


@dataclass
class State:
    step: int = 0
    examples: int = 0
    seconds: float = 0.0
    waited: float = 0.0  # the part of `seconds` spent waiting for data
    best_score: float | None = None
    best_step: int | None = None
    evaluations_since_best: int = 0
    # With train.score_start, dev's scores before the first step, and the best of any later step.
    before: Scores | None = None
    after: Scores | None = None
    data: str = ""  # a fingerprint of the training examples and vocabularies; empty if unknown
    # Everything logged so far. A continued run rewrites its logs from this.
    history: list[LogEntry] = field(default_factory=list)


@dataclass
class Checkpoint:
    state: State
    counters: Counters
    weights: Mapping[str, ChunkedTensor] = field(default_factory=dict)
    moments: Mapping[str, ChunkedTensor] = field(default_factory=dict)
    best: Mapping[str, ChunkedTensor] = field(default_factory=dict)

    def tensors(self) -> dict[str, ChunkedTensor]:
        return {
            f"{part}/{name}": tensor
            for part in _PARTS
            for name, tensor in getattr(self, part).items()
        }


def _checksum(path: str) -> str:
    return storage.digest(path)[:16]


def stored(folder: str) -> list[str]:
    """The checkpoints' names, newest first."""
    return [name for name in reversed(storage.names(folder)) if _NAME.fullmatch(name)]


def draft(folder: str, checkpoint: Checkpoint, keep: int) -> Callable[[], None]:
    """Write the tensors now. Returns the rest (checksum, upload), which can overlap training."""
    step = checkpoint.state.step
    values = {"state": asdict(checkpoint.state), "counters": asdict(checkpoint.counters)}
    text = bytearray(storage.to_json({"format": FORMAT, **values}))
    tensors = {"values": Fragment.whole(torch.frombuffer(text, dtype=torch.uint8))}
    written = storage.Draft(folder)
    with written.discarded_on_error(folder), open(written.path, "xb") as file:
        write_tensors(file, tensors | checkpoint.tensors())

    def finish() -> None:
        written.publish(f"{folder}/step-{step:09d}.{_checksum(written.path)}.safetensors")
        for old in stored(folder)[keep:]:
            storage.remove(f"{folder}/{old}")

    return finish


@contextmanager
def newest_valid(folder: str, say: Callable[[str], None]) -> Iterator[Checkpoint | None]:
    """The newest intact checkpoint, open for reading. Damaged ones are deleted."""
    for name in stored(folder):
        with storage.local_copy(f"{folder}/{name}") as path, path.open("rb") as file:
            if name.endswith(f".{_checksum(str(path))}.safetensors"):
                yield _read(f"{folder}/{name}", open_tensors(file))
                return
        say(f"checkpoint {name} is damaged; falling back to the one before, or to the start")
        storage.remove(f"{folder}/{name}")
    yield None


def _read(url: str, tensors: dict[str, ChunkedTensor]) -> Checkpoint:
    values = json.loads(torch.cat(list(tensors.pop("values").chunks())).numpy().tobytes())
    if values["format"] > FORMAT:
        raise UserError(f"{url} has format {values['format']}. Upgrade mrc-dist to open it.")
    parts: dict[str, dict[str, ChunkedTensor]] = {part: {} for part in _PARTS}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor
    return Checkpoint(State(**values["state"]), Counters(**values["counters"]), **parts)


class Timer:
    """When the next checkpoint is due by `train.checkpoint_minutes`."""

    _MIN_SECONDS = 60
    _TIME_FRACTION = 0.02  # that checkpoints may take under `auto`
    _BYTES_PER_SECOND = 200e6  # assumed until the first checkpoint has been timed

    def __init__(self, minutes: float | str, size: int, now: float) -> None:
        self._minutes = minutes
        self.saved(now, seconds=size / self._BYTES_PER_SECOND)

    def saved(self, now: float, seconds: float) -> None:
        """`seconds` is what a checkpoint has just cost."""
        if isinstance(self._minutes, str):
            self.due_at = now + max(self._MIN_SECONDS, seconds / self._TIME_FRACTION)
        else:
            self.due_at = now + 60 * self._minutes

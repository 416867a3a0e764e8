"""Checkpoints: one safetensors file each, with its checksum in its name.

They hold whole tensors under the model's own names, so any worker count and ZeRO stage can
continue from them. The learning rate, the data position and the random state all follow from
the step.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors.torch
import torch

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.nn.weights import Weights

FORMAT = 1
_NAME = re.compile(r"step-\d+\.([0-9a-f]{16})\.safetensors")
_PARTS = ("weights", "moments", "best")


@dataclass
class State:
    step: int = 0
    examples: int = 0
    seconds: float = 0.0
    waited: float = 0.0  # of those seconds, for data
    best_score: float | None = None
    best_step: int | None = None
    evaluations_since_best: int = 0
    # All that was logged, from which a continued run writes its logs again.
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Checkpoint:
    state: State
    counters: dict[str, Any]
    weights: Weights
    moments: Weights
    best: Weights


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def stored(folder: str) -> list[str]:
    """The checkpoints' names, newest first."""
    return [name for name in reversed(storage.names(folder)) if _NAME.fullmatch(name)]


def save(folder: str, checkpoint: Checkpoint, keep: int) -> None:
    values = {"format": FORMAT, "state": asdict(checkpoint.state), "counters": checkpoint.counters}
    tensors = {"values": torch.frombuffer(bytearray(storage.to_json(values)), dtype=torch.uint8)}
    for part in _PARTS:
        tensors |= {f"{part}/{name}": tensor for name, tensor in getattr(checkpoint, part).items()}
    content = safetensors.torch.save(tensors)
    name = f"step-{checkpoint.state.step:09d}.{_checksum(content)}.safetensors"
    storage.write(f"{folder}/{name}", content)
    for old in stored(folder)[keep:]:
        storage.remove(f"{folder}/{old}")


def load(url: str) -> Checkpoint | None:
    """None if the file is damaged."""
    content = storage.read(url)
    if not url.endswith(f".{_checksum(content)}.safetensors"):
        return None
    tensors = safetensors.torch.load(content)
    values = json.loads(tensors.pop("values").numpy().tobytes())
    if values["format"] > FORMAT:
        raise UserError(f"{url} has format {values['format']}. Upgrade mrc-dist to open it.")
    parts: dict[str, Weights] = {part: {} for part in _PARTS}
    for key, tensor in tensors.items():
        part, _, name = key.partition("/")
        parts[part][name] = tensor
    return Checkpoint(State(**values["state"]), values["counters"], **parts)


def newest_sound(folder: str, say: Callable[[str], None]) -> tuple[str | None, Checkpoint | None]:
    """The newest checkpoint that is whole, and its URL. Damaged ones are deleted."""
    for name in stored(folder):
        if checkpoint := load(f"{folder}/{name}"):
            return f"{folder}/{name}", checkpoint
        say(f"checkpoint {name} is damaged; falling back to the one before, or to the start")
        storage.remove(f"{folder}/{name}")
    return None, None

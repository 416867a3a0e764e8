"""Counts how often a training step makes the host wait for the GPU, and where."""

import logging
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch

from scripts.gpu_check.models import Case
from scripts.gpu_check.report import Failed

MOST = 2  # below ZeRO-3, where DeepSpeed waits at every layer
WARNING = "called a synchronizing CUDA operation"  # torch's own words
_SETTLING = 2  # steps that may still be setting things up
_PASSING_ON = (str(Path(torch.__file__).parent), logging.__file__, warnings.__file__, __file__)


class _Listener(logging.Handler):
    """A run sends warnings to the log. Its metrics have a line for each step that is done."""

    def __init__(self, metrics: Path) -> None:
        super().__init__()
        self.seen: list[tuple[int, str]] = []
        self._metrics = metrics

    def emit(self, record: logging.LogRecord) -> None:
        if WARNING in record.getMessage():
            done = self._metrics.read_bytes().count(b"\n") if self._metrics.exists() else 0
            frames = [
                f for f in traceback.extract_stack() if not f.filename.startswith(_PASSING_ON)
            ]
            places = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-2:])
            self.seen.append((done, " > ".join(places)))


@contextmanager
def counted(metrics: Path, device: str) -> Iterator[list[tuple[int, str]]]:
    """Yields a list of (steps done, place in the code), with an entry for each wait."""
    listener, logger = _Listener(metrics), logging.getLogger("py.warnings")
    logger.addHandler(listener)
    try:
        with warnings.catch_warnings(), _warning_of_waits(device):
            warnings.filterwarnings("always", WARNING)
            yield listener.seen
    finally:
        logger.removeHandler(listener)


@contextmanager
def _warning_of_waits(device: str) -> Iterator[None]:
    if device != "cuda":
        yield
        return

    def loudly(quietly: Callable[..., None]) -> Callable[..., None]:
        def synchronize(*arguments: object, **options: object) -> None:
            warnings.warn(WARNING, stacklevel=2)
            quietly(*arguments, **options)

        return synchronize

    torch.cuda.set_sync_debug_mode("warn")
    try:
        with (  # torch's debug mode leaves out waits for an event or for the whole device
            mock.patch("torch.cuda.Event.synchronize", loudly(torch.cuda.Event.synchronize)),
            mock.patch("torch.cuda.synchronize", loudly(torch.cuda.synchronize)),
        ):
            yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def per_step(seen: list[tuple[int, str]], steps: int) -> dict[str, float]:
    """Each place's waits in a step. Those after the last step belong to evaluation."""
    places = Counter(place for done, place in seen if _SETTLING <= done < steps)
    return {place: count / (steps - _SETTLING) for place, count in places.items()}


def check(found: list[tuple[Case, dict[str, float]]]) -> str:
    """`found` pairs each of a model's cases with its waits in a step."""
    by_stage = {}
    for case, places in sorted(found, key=lambda pair: sum(pair[1].values())):
        if not places:
            raise Failed(f"no wait was seen in {case}, though each step logs its loss")
        by_stage[case.stage] = places
    counts = {stage: sum(places.values()) for stage, places in sorted(by_stage.items())}
    said = ", ".join(f"{count:g} at ZeRO-{stage}" for stage, count in counts.items())
    over = [stage for stage, count in counts.items() if count > MOST and stage < 3]
    for stage in over:
        where = ", ".join(f"{count:g} at {place}" for place, count in by_stage[stage].items())
        said += f". ZeRO-{stage} is over the limit of {MOST}: {where}"
    if over:
        raise Failed(said)
    return said

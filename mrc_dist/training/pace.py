"""How fast a run trains, judged by its last steps."""

from collections import deque
from statistics import fmean

_STEPS = 20


class Pace:
    """The first step may compile kernels for longer than a small run takes, so it is left out."""

    def __init__(self) -> None:
        self._steps = 0
        self._recent = deque[tuple[int, float]](maxlen=_STEPS)

    def add(self, examples: int, seconds: float) -> None:
        self._steps += 1
        if self._steps == 2:
            self._recent.clear()
        self._recent.append((examples, seconds))

    @property
    def speed(self) -> float:
        """Examples a second. Until there is a second step, it is the first one's."""
        examples, seconds = map(sum, zip(*self._recent, strict=True))
        return examples / seconds

    def seconds_for(self, steps: int) -> float | None:
        return steps * fmean(seconds for _, seconds in self._recent) if self._steps > 1 else None

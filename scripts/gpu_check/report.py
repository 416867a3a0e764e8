"""The checks' outcomes, printed as they come."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Failed(Exception):
    """A check's own finding, which needs no traceback."""


class Report:
    def __init__(self) -> None:
        self.passed = 0
        self.failed: list[str] = []
        self._started = time.monotonic()
        self._printing = threading.Lock()
        self._first_with: dict[str, str] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def say(self, text: str) -> None:
        with self._printing:
            print(text, flush=True)

    def check(self, name: str, work: Callable[[], T]) -> T | None:
        """What `work` returned, or None if it failed."""
        try:
            found = work()
        except Exception as error:
            cause = str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"
            self.failed.append(name)
            if "\n" in cause and (first := self._first_with.setdefault(cause, name)) != name:
                cause = f"as {first}"
            self.say(f"{self.seconds:4.0f} s  FAILED  {name}: " + cause.replace("\n", "\n    "))
            return None
        with self._printing:
            self.passed += 1
        self.say(f"{self.seconds:4.0f} s  ok      {name}: {found}")
        return found

    def summary(self) -> str:
        counts = f"{self.passed} checks passed and {len(self.failed)} failed"
        return f"{counts}, in {self.seconds:.0f} s." + "".join(f"\n  {n}" for n in self.failed)

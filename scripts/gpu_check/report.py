"""The checks' outcomes, printed as they come."""

import threading
import time


class Failed(Exception):
    """A check's own finding, which needs no traceback."""


class Report:
    def __init__(self):
        self.passed = 0
        self.failed = []
        self._started = time.monotonic()
        self._printing = threading.Lock()
        self._first_with = {}

    @property
    def seconds(self):
        return time.monotonic() - self._started

    def say(self, text):
        with self._printing:
            print(text, flush=True)

    def check(self, name, function, *arguments):
        """What `function` returned, or None if it failed."""
        try:
            found = function(*arguments)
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

    def summary(self):
        counts = f"{self.passed} checks passed and {len(self.failed)} failed"
        return f"{counts}, in {self.seconds:.0f} s." + "".join(f"\n  {n}" for n in self.failed)

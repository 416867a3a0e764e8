"""How the driver reports what it is doing."""

from collections.abc import Sequence

from mrc_dist.prepare.preparation import Listener
from mrc_dist.training.run import Ended, Progress


class Watcher(Listener):
    """Receives an experiment's progress. This one ignores it; the CLI's prints it."""

    def say(self, text: str) -> None:
        """Something that the user should still see later."""

    def warn(self, text: str) -> None:
        """Something beside the work has failed, and the work goes on."""
        self.say(text)

    def training(self, waiting: Sequence[str], finished: int) -> None:
        pass

    def run_changed(self, event: Progress | Ended) -> None:
        pass


class Quiet(Watcher):
    """Keeps the warnings for later, since Python's own go to the output's log during the work."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        self.warnings.append(text)

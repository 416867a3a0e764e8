"""How the driver reports what it is doing."""

from collections.abc import Sequence

from mrc_dist.prepare.preparation import Listener
from mrc_dist.training.run import Ended, Progress


class Watcher(Listener):
    """Receives an experiment's progress. This one ignores it; the CLI's prints it."""

    def say(self, text: str) -> None:
        """Something that the user should still see later."""

    def training(self, waiting: Sequence[str], finished: int) -> None:
        pass

    def run_changed(self, event: Progress | Ended) -> None:
        pass

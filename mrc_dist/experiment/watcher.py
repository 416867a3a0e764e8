from collections.abc import Sequence
from typing import Any

from mrc_dist.training.run import Ended, Progress


class Watcher:
    """Hears how an experiment is going. This one ignores it; the terminal's shows it."""

    def say(self, text: str) -> None:
        """Something that the user should still see later."""

    def doing(self, text: str) -> None:
        """What the driver is busy with now."""

    def prepared(self, title: str, folder: str, manifest: dict[str, Any]) -> None:
        pass

    def training(self, waiting: Sequence[str], finished: int) -> None:
        pass

    def run_changed(self, event: Progress | Ended) -> None:
        pass

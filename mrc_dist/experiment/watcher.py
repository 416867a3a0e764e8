"""How the driver reports what it is doing."""

from collections.abc import Sequence

from mrc_dist.layout import AssetsManifest, Manifest
from mrc_dist.training.run import Ended, Progress


class Watcher:
    """Receives an experiment's progress. This one ignores it; the CLI's prints it."""

    def say(self, text: str) -> None:
        """Something that the user should still see later."""

    def doing(self, text: str) -> None:
        """What the driver is busy with now."""

    def prepared(self, title: str, folder: str, manifest: Manifest | AssetsManifest) -> None:
        pass

    def training(self, waiting: Sequence[str], finished: int) -> None:
        pass

    def run_changed(self, event: Progress | Ended) -> None:
        pass

"""The mailbox between the driver and its workers: an actor that dies with the driver."""

from collections import defaultdict

from mrc_dist.training.run import Ended, Progress, Run


class Mailbox:
    """The driver calls `submit` and `poll`. Workers call `runs_from` and `post`."""

    def __init__(self) -> None:
        self._runs: defaultdict[int, list[Run | None]] = defaultdict(list)
        self._events: list[tuple[int, Progress | Ended]] = []
        self._stopping: set[int] = set()

    def submit(self, group_id: int, run: Run | None) -> None:
        self._runs[group_id].append(run)

    def poll(self, stopping: set[int]) -> list[tuple[int, Progress | Ended]]:
        events, self._events, self._stopping = self._events, [], stopping
        return events

    def runs_from(self, group_id: int, index: int) -> list[Run | None]:
        """The group's runs from that index on. They stay, since every worker reads each one."""
        return self._runs[group_id][index:]

    def post(self, group_id: int, event: Progress | Ended) -> bool:
        """Returns whether the group is asked to stop."""
        self._events.append((group_id, event))
        return group_id in self._stopping

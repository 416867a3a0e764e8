"""The mailbox between the driver and its workers: an actor that dies with the driver."""

from asyncio import Condition
from collections import defaultdict

from mrc_dist.training.run import Ended, Progress, Run


class Mailbox:
    """The driver calls `submit` and `poll`. Workers call `run_at` and `post`."""

    def __init__(self) -> None:
        self._runs: defaultdict[int, list[Run | None]] = defaultdict(list)
        self._submitted = Condition()
        self._events: list[tuple[int, Progress | Ended]] = []
        self._stopping: set[int] = set()

    async def submit(self, group_id: int, run: Run | None) -> None:
        """The call lasts until the group's next one, so Ray's dashboard shows it as running."""
        async with self._submitted:
            self._runs[group_id].append(run)
            self._submitted.notify_all()
        if run:
            await self.run_at(group_id, len(self._runs[group_id]))

    async def poll(self, stopping: set[int]) -> list[tuple[int, Progress | Ended]]:
        events, self._events, self._stopping = self._events, [], stopping
        return events

    async def run_at(self, group_id: int, index: int) -> Run | None:
        """Wait for the group's run of that index. It stays, since every worker reads it."""
        async with self._submitted:
            await self._submitted.wait_for(lambda: index < len(self._runs[group_id]))
        return self._runs[group_id][index]

    async def post(self, group_id: int, event: Progress | Ended) -> bool:
        """Returns whether the group is asked to stop."""
        self._events.append((group_id, event))
        return group_id in self._stopping

"""The mailbox between the driver and its workers: an actor that dies with the driver."""

from collections import defaultdict
from typing import Any


class Board:
    def __init__(self) -> None:
        self._orders: defaultdict[int, list[Any]] = defaultdict(list)
        self._news: list[tuple[int, Any]] = []
        self._stopping: set[int] = set()

    def give(self, team: int, order: Any) -> None:
        self._orders[team].append(order)

    def order(self, team: int, number: int) -> list[Any]:
        """The team's order of that number in a list, which is empty until it is given."""
        return self._orders[team][number : number + 1]

    def post(self, team: int, event: Any) -> bool:
        """Returns whether the team is asked to stop."""
        self._news.append((team, event))
        return team in self._stopping

    def collect(self, stopping: set[int]) -> list[tuple[int, Any]]:
        news, self._news, self._stopping = self._news, [], stopping
        return news

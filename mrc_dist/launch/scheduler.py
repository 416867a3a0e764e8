"""Decides which team of workers trains which run. It knows nothing of Ray.

Starting workers takes far longer than a small run, so a team stays warm and takes the next
run of its size. A run whose team is lost goes back to the head of the queue, and continues from
its checkpoint on whatever fits by then. For runs that find no room, the autoscaler is asked.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from threading import Event
from typing import Protocol

from mrc_dist.launch import OnEvent
from mrc_dist.launch.placement import (
    Node,
    ResourceRequest,
    ScaleRequest,
    group_size,
    place,
    room,
    spread,
)
from mrc_dist.training.run import Ended, Progress, Run

_PAUSE = 0.1
_NODES_SECONDS = 2.0
_REMINDER_SECONDS = 60
_MOST_REQUESTS = 256  # the rest of a long queue is asked for as these start

MORE_NODES = (
    "`ray status` shows why no node comes. Add nodes, raise the autoscaler's max_workers or "
    "maxReplicas, or raise resources.timeout to wait longer."
)


@dataclass(frozen=True)
class Gone:
    """A team's workers have ended. `unplaced` means that other jobs held their resources."""

    cause: str = ""
    unplaced: bool = False


class Teams(Protocol):
    def start(self, team: int, demand: ResourceRequest, workers: int) -> None: ...

    def give(self, team: int, run: Run | None) -> None:
        """The team's next run; None dismisses it."""

    def news(self, stopping: set[int]) -> list[tuple[int, Progress | Ended | Gone]]:
        """What happened since the last call. The teams in `stopping` checkpoint and stop."""


@dataclass
class _Team:
    demand: ResourceRequest
    workers: int
    run: Run | None
    reserved: ResourceRequest  # what it holds, which may be a larger share of a GPU
    started: bool = False
    growing: bool = False
    born: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(
        self,
        runs: Sequence[tuple[Run, ResourceRequest]],
        teams: Teams,
        nodes: Callable[[], list[Node]],
        stop: Event,
        tell: OnEvent,
        request: Callable[[list[ScaleRequest]], None] | None = None,
    ) -> None:
        """`request` asks for more nodes. One machine has none."""
        self._queue = deque(run for run, _ in runs)
        self._demands = {run.name: demand for run, demand in runs}
        self._teams = teams
        self._read_nodes = nodes
        self._stop = stop
        self._tell = tell
        self._request = request
        self._announced, self._announced_at = 0, 0.0  # how many runs were said to wait
        self._active: dict[int, _Team] = {}
        self._numbers = count()
        self._crashes: Counter[str] = Counter()  # since the run's last new checkpoint
        self._saved: Counter[str] = Counter()
        self._waiting_since: dict[str, float] = {}
        self._crowded = False
        self._nodes = nodes()
        self._nodes_at = self._busy_at = time.monotonic()

    def run(self) -> None:
        while self._unfinished():
            if not self._stop.is_set():
                self._watch_nodes()
                self._start_teams()
            self._ask_for_room()
            time.sleep(_PAUSE)
            stopping = {n for n, t in self._active.items() if t.growing or self._stop.is_set()}
            for number, event in self._teams.news(stopping):
                if number in self._active:
                    self._handle(number, event)

    def _unfinished(self) -> bool:
        if self._stop.is_set():
            return any(team.run and team.started for team in self._active.values())
        return bool(self._queue) or any(team.run for team in self._active.values())

    def _free(self) -> list[Node]:
        nodes = self._nodes
        for team in self._active.values():
            _, nodes = place(nodes, team.reserved, team.workers)
        return nodes

    def _start_teams(self) -> None:
        free, full = self._free(), set()
        for run in list(self._queue):
            demand = self._demands[run.name]
            workers = 0 if demand in full else group_size(free, demand, len(self._queue))
            if not workers:
                full.add(demand)
                continue
            workers = demand.fewest if self._crowded else workers
            number, reserved = next(self._numbers), self._reservation(free, demand)
            self._queue.remove(run)
            self._active[number] = _Team(demand, workers, run, reserved)
            self._ask_for_room()
            self._teams.start(number, reserved, workers)
            self._teams.give(number, run)
            self._tell(Progress(run.name, f"starting {workers} worker" + "s" * (workers > 1)))
            _, free = place(free, reserved, workers)
        if self._active:
            self._busy_at = time.monotonic()
        else:
            self._give_up_on_lost_nodes()

    def _reservation(self, free: list[Node], demand: ResourceRequest) -> ResourceRequest:
        """Other jobs, or runs with another share, may need the room that spreading would take."""
        if self._crowded or any(self._demands[run.name].gpus != demand.gpus for run in self._queue):
            return demand
        return spread(free, demand, len(self._queue))

    def _ask_for_room(self) -> None:
        if self._request is None:
            return
        teams = [team for team in self._active.values() if team.run]
        # A request would take the room that a starting team is about to take.
        if self._stop.is_set() or any(team.growing or not team.started for team in teams):
            self._request([])
            return
        free = self._free()
        waiting = [self._demands[run.name] for run in islice(self._queue, _MOST_REQUESTS)]
        requests = [ScaleRequest(d.fewest, d.cpus, d.gpus) for d in waiting if not d.nodes]
        short = [(demand, demand.most - demand.fewest) for demand in waiting]
        short += [(t.demand, t.demand.most - t.workers) for t in teams if not room(free, t.demand)]
        for demand, more in short:
            requests += [ScaleRequest(1, demand.cpus, demand.gpus)] * more
        self._request(requests[:_MOST_REQUESTS])
        self._announce()

    def _announce(self) -> None:
        """When more runs wait than was said, and now and then while nothing trains."""
        count, now = len(self._queue), time.monotonic()
        remind = not self._active and now - self._announced_at > _REMINDER_SECONDS
        if count and (count > self._announced or remind):
            demands = Counter(str(self._demands[run.name]) for run in self._queue)
            needs = " and ".join(f"{n} run{'s' * (n > 1)} of {one}" for one, n in demands.items())
            note = f"waiting for room; asked the cluster for {needs}"
            self._tell(Progress(self._queue[0].name, "waiting", note=note))
            self._announced_at = now
        self._announced = count

    def _give_up_on_lost_nodes(self) -> None:
        for run in list(self._queue):
            demand = self._demands[run.name]
            if time.monotonic() - self._busy_at > demand.timeout:
                self._queue.remove(run)
                message = f"The cluster has had no room for {demand} for {demand.timeout} s."
                self._tell(Ended(run.name, "failed", f"{message} {MORE_NODES}"))

    def _watch_nodes(self) -> None:
        """When a node joins and no run waits, runs with a range of workers restart larger."""
        if time.monotonic() - self._nodes_at < _NODES_SECONDS:
            return
        before, self._nodes, self._nodes_at = self._nodes, self._read_nodes(), time.monotonic()
        if self._queue or not Counter(self._nodes) - Counter(before):
            return
        self._crowded = False
        free = self._free()
        for team in self._active.values():
            more = min(room(free, team.demand), team.demand.most - team.workers)
            if team.run and more:
                team.growing = True
                _, free = place(free, team.demand, more)

    def _handle(self, number: int, event: Progress | Ended | Gone) -> None:
        team = self._active[number]
        run = team.run
        if isinstance(event, Gone):
            del self._active[number]
            if run and event.unplaced:
                self._crowded = True
                self._unplaced(run, team)
            elif run:
                self._crashed(run, event.cause)
        elif run is None or event.run != run.name:
            return  # another rank's echo of an end that is already known
        elif isinstance(event, Progress):
            team.started = True
            self._waiting_since.pop(run.name, None)
            if event.saved_step > self._saved[run.name]:
                self._saved[run.name], self._crashes[run.name] = event.saved_step, 0
            self._tell(event)
        else:
            self._ended(number, run, event)

    def _ended(self, number: int, run: Run, ended: Ended) -> None:
        team = self._active[number]
        team.run = None
        if ended.outcome == "crashed":
            self._crashed(run, ended.message)
        elif ended.outcome == "stopped" and not self._stop.is_set():
            self._regrow(number, run)
            return
        else:
            self._tell(ended)
        # After a failure on one rank the others are still waiting for it, so all must go.
        sound = ended.outcome == "done" or (ended.outcome == "failed" and team.workers == 1)
        if sound and not team.growing and not self._stop.is_set():
            alike = (other for other in self._queue if self._demands[other.name] == team.demand)
            team.run = next(alike, None)
        if team.run:
            self._queue.remove(team.run)
        self._teams.give(number, team.run)

    def _unplaced(self, run: Run, team: _Team) -> None:
        since = self._waiting_since.setdefault(run.name, team.born)
        if time.monotonic() - since > team.demand.timeout:
            message = f"Other jobs have left no room for {team.demand} for {team.demand.timeout} s."
            self._tell(Ended(run.name, "failed", message))
        else:
            self._requeue(run, "the cluster is busy; waiting for room")

    def _regrow(self, number: int, run: Run) -> None:
        self._teams.give(number, None)
        del self._active[number]  # its place counts as free at once, or the run would not grow
        self._requeue(run, "a node has joined; continuing on more workers")

    def _crashed(self, run: Run, cause: str) -> None:
        self._crashes[run.name] += 1
        tries = self._crashes[run.name]
        if self._stop.is_set():
            self._tell(Ended(run.name, "stopped"))
        elif tries > run.config.resources.retries:
            self._tell(Ended(run.name, "failed", f"Gave up after try {tries}. {cause}"))
        else:
            self._requeue(run, f"trying again after: {cause}")

    def _requeue(self, run: Run, note: str) -> None:
        self._queue.appendleft(run)
        self._tell(Progress(run.name, "waiting", note=note))

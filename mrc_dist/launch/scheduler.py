"""Decides which worker group trains which run. It knows nothing of Ray.

Starting workers takes far longer than a small run, so a group stays warm and takes the next
run of its size. A run whose group is lost goes back to the head of the queue, and continues from
its checkpoint on whatever fits by then. For runs that find no room, the autoscaler is asked.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from threading import Event
from typing import Protocol

from mrc_dist.launch import placement
from mrc_dist.launch.base import OnEvent, SizedRun
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest, place, room
from mrc_dist.training.run import Ended, Progress, Run

_POLL_SECONDS = 0.1
_NODES_SECONDS = 2.0
_REMINDER_SECONDS = 60
_MAX_SCALE_REQUESTS = 256  # the rest of a long queue is requested as these start

MORE_NODES = (
    "`ray status` shows why no node comes. Add nodes, raise the autoscaler's max_workers or "
    "maxReplicas, or raise resources.timeout to wait longer."
)


@dataclass(frozen=True)
class GroupExited:
    """A group's workers have ended. `unplaced` means that other jobs held their resources."""

    cause: str = ""
    unplaced: bool = False


GroupEvent = Progress | Ended | GroupExited


class WorkerGroups(Protocol):
    def start(self, group_id: int, request: ResourceRequest, workers: int) -> None: ...

    def submit(self, group_id: int, run: Run | None) -> None:
        """Queue the group's next run. None shuts the group down."""

    def poll(self, stopping: set[int]) -> list[tuple[int, GroupEvent]]:
        """The events since the last call. The groups in `stopping` checkpoint and stop."""


@dataclass
class _Group:
    request: ResourceRequest
    workers: int
    run: Run | None
    reserved: ResourceRequest  # what it holds, which may be a larger fraction of a GPU
    started: bool = False
    growing: bool = False  # it is stopping, so that its run can restart on more workers
    created_at: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(
        self,
        runs: Sequence[SizedRun],
        groups: WorkerGroups,
        read_nodes: Callable[[], list[Node]],
        stop: Event,
        on_event: OnEvent,
        request_nodes: Callable[[list[ScaleRequest]], None] | None,  # None on one machine
    ) -> None:
        self._queue = deque(run for run, _ in runs)
        self._requests = {run.name: request for run, request in runs}
        self._groups = groups
        self._read_nodes = read_nodes
        self._stop = stop
        self._on_event = on_event
        self._request_nodes = request_nodes
        self._announced, self._announced_at = 0, 0.0  # how many runs were reported as waiting
        self._active: dict[int, _Group] = {}
        self._group_ids = count()
        self._crashes: Counter[str] = Counter()  # since the run's last new checkpoint
        self._saved_steps: Counter[str] = Counter()
        self._waiting_since: dict[str, float] = {}
        self._crowded = False  # other jobs hold resources that look free to us
        self._nodes = read_nodes()
        self._nodes_at = self._busy_at = time.monotonic()

    def run(self) -> None:
        while self._unfinished():
            if not self._stop.is_set():
                self._watch_nodes()
                self._start_groups()
            self._ask_for_room()
            time.sleep(_POLL_SECONDS)
            stopping = {i for i, g in self._active.items() if g.growing or self._stop.is_set()}
            for group_id, event in self._groups.poll(stopping):
                if group_id in self._active:
                    self._handle(group_id, event)

    def _unfinished(self) -> bool:
        if self._stop.is_set():
            return any(group.run and group.started for group in self._active.values())
        return bool(self._queue) or any(group.run for group in self._active.values())

    def _free(self) -> list[Node]:
        nodes = self._nodes
        for group in self._active.values():
            _, nodes = place(nodes, group.reserved, group.workers)
        return nodes

    def _start_groups(self) -> None:
        free, no_room = self._free(), set()
        for run in list(self._queue):
            request = self._requests[run.name]
            waiting = len(self._queue)
            workers = 0 if request in no_room else placement.group_size(free, request, waiting)
            if not workers:
                no_room.add(request)
                continue
            workers = request.fewest if self._crowded else workers
            group_id, reserved = next(self._group_ids), self._reservation(free, request)
            self._queue.remove(run)
            self._active[group_id] = _Group(request, workers, run, reserved)
            self._ask_for_room()  # withdraws the scale requests, which may hold this room
            self._groups.start(group_id, reserved, workers)
            self._groups.submit(group_id, run)
            self._on_event(Progress(run.name, f"starting {_counted(workers, 'worker')}"))
            _, free = place(free, reserved, workers)
        if self._active:
            self._busy_at = time.monotonic()
        else:
            self._fail_runs_without_nodes()

    def _reservation(self, free: list[Node], request: ResourceRequest) -> ResourceRequest:
        """Spread over GPUs, unless other jobs or runs with another fraction may need the room."""
        mixed = any(self._requests[run.name].gpus != request.gpus for run in self._queue)
        if self._crowded or mixed:
            return request
        return placement.spread(free, request, len(self._queue))

    def _ask_for_room(self) -> None:
        if self._request_nodes is None:
            return
        busy = [group for group in self._active.values() if group.run]
        # A scale request would take the room that a starting group is about to use.
        if self._stop.is_set() or any(group.growing or not group.started for group in busy):
            self._request_nodes([])
            return
        free = self._free()
        waiting = [self._requests[run.name] for run in islice(self._queue, _MAX_SCALE_REQUESTS)]
        scale = [ScaleRequest(r.fewest, r.cpus, r.gpus) for r in waiting if not r.nodes]
        # Workers beyond the fewest need not start together, so they are requested one by one.
        sizes = [(request, request.fewest) for request in waiting]
        sizes += [(group.request, group.workers) for group in busy if not room(free, group.request)]
        for request, workers in sizes:
            more = min(request.most - workers, _MAX_SCALE_REQUESTS)
            scale += [ScaleRequest(1, request.cpus, request.gpus)] * more
        self._request_nodes(scale[:_MAX_SCALE_REQUESTS])
        self._announce_waiting()

    def _announce_waiting(self) -> None:
        """Tell the user when more runs wait than before, and now and then while nothing trains."""
        waiting, now = len(self._queue), time.monotonic()
        remind = not self._active and now - self._announced_at > _REMINDER_SECONDS
        if waiting and (waiting > self._announced or remind):
            sizes = Counter(str(self._requests[run.name]) for run in self._queue)
            needs = " and ".join(f"{_counted(n, 'run')} of {size}" for size, n in sizes.items())
            note = f"waiting for room; asked the cluster for {needs}"
            self._on_event(Progress(self._queue[0].name, "waiting", note=note))
            self._announced_at = now
        self._announced = waiting

    def _fail_runs_without_nodes(self) -> None:
        for run in list(self._queue):
            request = self._requests[run.name]
            if time.monotonic() - self._busy_at > request.timeout:
                self._queue.remove(run)
                message = f"The cluster has had no room for {request} for {request.timeout} s."
                self._on_event(Ended(run.name, "failed", f"{message} {MORE_NODES}"))

    def _watch_nodes(self) -> None:
        """When a node joins and no run waits, runs with a range of workers restart larger."""
        if time.monotonic() - self._nodes_at < _NODES_SECONDS:
            return
        before, self._nodes, self._nodes_at = self._nodes, self._read_nodes(), time.monotonic()
        joined = Counter(self._nodes) - Counter(before)
        if self._queue or not joined:
            return
        self._crowded = False
        free = self._free()
        for group in self._active.values():
            extra = min(room(free, group.request), group.request.most - group.workers)
            if group.run and extra:
                group.growing = True
                _, free = place(free, group.request, extra)

    def _handle(self, group_id: int, event: GroupEvent) -> None:
        group = self._active[group_id]
        run = group.run
        if isinstance(event, GroupExited):
            del self._active[group_id]
            if run and event.unplaced:
                self._unplaced(run, group)
            elif run:
                self._crashed(run, event.cause)
        elif run is None or event.run != run.name:
            return  # another rank has already reported this run's end
        elif isinstance(event, Progress):
            group.started = True
            self._waiting_since.pop(run.name, None)
            if event.saved_step > self._saved_steps[run.name]:
                self._saved_steps[run.name], self._crashes[run.name] = event.saved_step, 0
            self._on_event(event)
        else:
            self._ended(group_id, run, event)

    def _ended(self, group_id: int, run: Run, ended: Ended) -> None:
        group = self._active[group_id]
        group.run = None
        if ended.outcome == "crashed":
            self._crashed(run, ended.message)
        elif ended.outcome == "stopped" and not self._stop.is_set():  # it stopped in order to grow
            del self._active[group_id]  # its room must count as free at once for that
            self._requeue(run, "a node has joined; continuing on more workers")
        else:
            self._on_event(ended)
        # After a failure on one rank the others are still waiting for it, so all must exit.
        reusable = ended.outcome == "done" or (ended.outcome == "failed" and group.workers == 1)
        if reusable and not group.growing and not self._stop.is_set():
            same_size = (r for r in self._queue if self._requests[r.name] == group.request)
            group.run = next(same_size, None)
        if group.run:
            self._queue.remove(group.run)
        self._groups.submit(group_id, group.run)

    def _unplaced(self, run: Run, group: _Group) -> None:
        self._crowded, request = True, group.request
        since = self._waiting_since.setdefault(run.name, group.created_at)
        if time.monotonic() - since > request.timeout:
            message = f"Other jobs have left no room for {request} for {request.timeout} s."
            self._on_event(Ended(run.name, "failed", message))
        else:
            self._requeue(run, "the cluster is busy; waiting for room")

    def _crashed(self, run: Run, cause: str) -> None:
        self._crashes[run.name] += 1
        tries = self._crashes[run.name]
        if self._stop.is_set():
            self._on_event(Ended(run.name, "stopped"))
        elif tries > run.config.resources.retries:
            self._on_event(Ended(run.name, "failed", f"Gave up after try {tries}. {cause}"))
        else:
            self._requeue(run, f"trying again after: {cause}")

    def _requeue(self, run: Run, note: str) -> None:
        self._queue.appendleft(run)
        self._on_event(Progress(run.name, "waiting", note=note))


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"

"""Ray actors that each load some models once, and then share the work that needs them.

Ray's tasks would not do: their processes move between GPUs, and keep a model's memory afterwards.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import ray

from mrc_dist.errors import Halted
from mrc_dist.launch.base import Item, Launcher, Loadable, T
from mrc_dist.launch.gpus import require_gpu
from mrc_dist.launch.placement import model_worker, room
from mrc_dist.launch.ray.calls import LOST, MAX_LOSSES, Pieces, received, result, send

_QUEUED = 2  # calls for each worker, so that it has the next one while the driver is busy
_POLL_SECONDS = 5
_ON_CPUS = "To use CPUs instead, give predict --device cpu, or run resources.gpus_per_worker=0."


class _Worker:
    def __init__(self) -> None:
        self._function = cache(ray.get)

    def load(self, models: list[tuple[Loadable, Pieces]], on_gpu: bool) -> None:
        if on_gpu:  # so that the CPU never stands in for it
            require_gpu(0, _ON_CPUS)
        for model, files in models:
            with received(files) as folder:
                model.load_in_worker(folder if files else None, on_gpu)

    def apply(self, shared: list[Any], item: object) -> object:
        """In a list, the function is not unpickled again for each item."""
        return self._function(*shared)(item)


@dataclass(eq=False)
class _Call:
    shared: Any  # a reference to the function
    item: object
    losses: int = 0
    done: bool = False
    result: Any = None


class Pool:
    """The workers start when there is work. Several maps may run at once."""

    def __init__(self, launcher: Launcher, models: Sequence[Loadable]) -> None:
        self._launcher, self._models = launcher, models
        self._size = model_worker(launcher.capacity(), any(model.wants_gpu for model in models))
        self._actor = ray.remote(num_cpus=self._size.cpus, num_gpus=self._size.gpus)(_Worker)
        self._waiting: deque[_Call] = deque()
        self._loading: dict[Any, Any] = {}  # workers, by the reply that is awaited
        self._running: dict[Any, tuple[Any, _Call]] = {}  # workers and their calls, likewise
        self._ready: Counter[Any] = Counter()  # how many calls each worker has
        self._lost_loading = 0

    def map(self, function: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
        shared = ray.put(function)
        calls: deque[_Call] = deque()
        for item in items:
            calls.append(_Call(shared, item))
            self._waiting.append(calls[-1])
            self._advance(seconds=0)
            if len(calls) > (_QUEUED + 1) * self._room_now():
                yield self._result(function, calls.popleft())
        while calls:
            yield self._result(function, calls.popleft())

    def close(self) -> None:
        for worker in [*self._ready, *self._loading.values()]:
            ray.kill(worker)

    def _room_now(self) -> int:
        return room(self._launcher.nodes(), self._size)

    def _result(self, function: Callable[[Any], T], call: _Call) -> T:
        """While no node has room for a worker, the driver does the work itself."""
        while not call.done:
            if call in self._waiting and not self._room_now():
                self._waiting.remove(call)
                return function(call.item)
            self._advance(_POLL_SECONDS)
        return call.result

    def _hand_out(self) -> None:
        """A worker that has no node yet gets no call. It makes the autoscaler start one."""
        while self._waiting and min(self._ready.values(), default=_QUEUED) < _QUEUED:
            worker, call = min(self._ready, key=self._ready.__getitem__), self._waiting.popleft()
            self._ready[worker] += 1
            self._running[worker.apply.remote([call.shared], call.item)] = worker, call
        most = room(self._launcher.capacity(), self._size) - len(self._ready)
        while len(self._loading) < min(len(self._waiting), most):
            worker = self._actor.remote()
            self._loading[worker.load.remote(self._sent, bool(self._size.gpus))] = worker

    def _advance(self, seconds: float) -> None:
        """Take the replies, after waiting that long for the first, and hand out more calls."""
        awaited = [*self._loading, *self._running]
        ray.wait(awaited, timeout=seconds)
        for reply in ray.wait(awaited, num_returns=len(awaited), timeout=0)[0]:
            worker, call = self._running.pop(reply, None) or (self._loading.pop(reply), None)
            try:
                value = result(reply)
            except LOST:
                self._lose(worker, call)
                continue
            if call is None:
                self._ready[worker], self._lost_loading = 0, 0
                continue
            call.done, call.result = True, value
            if worker in self._ready:
                self._ready[worker] -= 1
        self._hand_out()

    def _lose(self, worker: Any, call: _Call | None) -> None:
        ray.kill(worker)
        del self._ready[worker]
        if call:
            call.losses += 1
            self._waiting.appendleft(call)
        else:
            self._lost_loading += 1
        if (call.losses if call else self._lost_loading / max(self._room_now(), 1)) > MAX_LOSSES:
            raise Halted(
                "The model's workers keep dying, perhaps for lack of memory. "
                "The same command continues the work."
            )

    @cached_property
    def _sent(self) -> list[tuple[Loadable, Pieces]]:
        near = self._launcher.one_machine
        return [(model, {} if near else send(model.folders())) for model in self._models]

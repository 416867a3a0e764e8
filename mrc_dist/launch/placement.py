"""How large each run's workers are, and how many fit. Pure functions of the nodes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mrc_dist.errors import NoRoom, UserError
from mrc_dist.settings import Resources
from mrc_dist.threads import usable_threads

BOOT_SECONDS = 600  # that a new node is waited for, and that work must take to be worth one
_MAX_CPUS_WITH_A_GPU = 4
_MAX_CPUS_FOR_A_MODEL = 4


@dataclass(frozen=True)
class Node:
    address: str
    cpus: float
    gpus: float
    id: str = ""
    group: str = ""  # the autoscaler's name for its kind, where the node says
    accelerator: str = ""
    up: bool = True  # False for a node that the autoscaler could start

    @property
    def size(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} {self.accelerator or 'GPU'}"


@dataclass(frozen=True)
class ScaleRequest:
    """Room for workers that must start together, as asked of the autoscaler."""

    workers: int
    cpus: float
    gpus: float
    accelerator: str = ""
    node: str = ""  # an id, if only that node will do


@dataclass(frozen=True)
class ResourceRequest:
    """What one run needs. Runs with equal requests take turns on the same warm workers."""

    fewest: int  # workers
    most: int
    cpus: int  # for each worker
    gpus: float
    timeout: int
    nodes: tuple[str, ...] = ()  # ids, if only these will do

    def __str__(self) -> str:
        workers = self.fewest if self.fewest == self.most else f"{self.fewest} to {self.most}"
        return f"{workers} × ({self.cpus} CPU" + (f", {self.gpus:g} GPU)" if self.gpus else ")")


def _room(nodes: Iterable[Node], cpus: int, gpus: float) -> int:
    if not gpus:
        return sum(int(node.cpus // cpus) for node in nodes)
    return sum(int(min(node.cpus // cpus, (node.gpus + 1e-6) // _occupied(gpus))) for node in nodes)


def _occupied(gpus: float) -> float:
    """A worker's fraction cannot span two GPUs, so 0.4 occupies a half."""
    if not gpus:
        return 0
    workers_per_gpu = (1 + 1e-6) // gpus
    return 1 / workers_per_gpu


def room(nodes: Iterable[Node], request: ResourceRequest) -> int:
    """How many such workers fit."""
    allowed = (node for node in nodes if not request.nodes or node.id in request.nodes)
    return _room(allowed, request.cpus, request.gpus)


def place(
    nodes: Sequence[Node], request: ResourceRequest, workers: int
) -> tuple[list[str], list[Node]]:
    """The workers' addresses, packed onto the roomiest nodes as Ray tries to, and what is left."""
    addresses: list[str] = []
    left = []
    for node in sorted(nodes, key=lambda node: (not node.up, -room([node], request))):
        count = min(room([node], request), workers - len(addresses))
        addresses += [node.address] * count
        cpus, gpus = node.cpus - count * request.cpus, node.gpus - count * _occupied(request.gpus)
        left.append(replace(node, cpus=cpus, gpus=gpus))
    return addresses, left


def group_size(nodes: Sequence[Node], request: ResourceRequest, waiting: int) -> int:
    """Workers for the next of `waiting` runs, or 0. More runs at once beat larger groups."""
    fit = room(nodes, request)
    return min(max(fit // waiting, request.fewest), request.most) if fit >= request.fewest else 0


def spread(nodes: Sequence[Node], request: ResourceRequest, waiting: int) -> ResourceRequest:
    """What to reserve for the next of `waiting` runs that take a fraction of a GPU.

    Ray fills one GPU before it uses the next. So a run reserves the largest fraction at which
    all still fit. Each fraction divides the next larger one, and the node is named, so that no
    GPU is left with a remainder that nobody can use.
    """
    if not 0 < request.gpus < 1:
        return request
    max_parts, parts = round(1 / _occupied(request.gpus)), 1  # into which a GPU is divided
    while parts < max_parts and room(nodes, replace(request, gpus=1 / parts)) < waiting:
        parts *= next(n for n in range(2, max_parts + 1) if (max_parts // parts) % n == 0)
    wider = request if parts == max_parts else replace(request, gpus=1 / parts)
    roomiest = max(nodes, key=lambda node: room([node], wider))
    return replace(wider, nodes=(roomiest.id,))


def resolve_request(
    resources: Resources, nodes: Sequence[Node], runs: int, inline: bool, old_cpus: int = 0
) -> ResourceRequest:
    """Resolve `auto`, or say why the request can never fit.

    Rounding depends on the thread count, so a continued run keeps its `old_cpus` if they fit.
    `runs` includes the finished ones. `inline` trains one run at a time, on one worker.
    """
    fewest, most = resources.worker_range
    if inline:
        if fewest > 1:
            raise UserError("--inline is one process, so it needs resources.workers=1.")
        most = runs = 1
    gpus, cpus = gpus_for(resources, nodes), resources.cpus_per_worker
    if cpus == "auto" and old_cpus and _room(nodes, old_cpus, gpus) >= fewest:
        cpus = old_cpus
    if cpus == "auto":
        cpus = _cpus_for(nodes, gpus, runs * most)
        cpus = min(cpus, usable_threads()) if inline else cpus
    request = ResourceRequest(fewest, most, cpus, gpus, resources.timeout)
    if room(nodes, request) < fewest:
        sizes = Counter(f"{n.address} has {n.cpus:g} CPU and {n.gpus:g} GPU" for n in nodes)
        listed = "; ".join(f"{size} (up to {n})" if n > 1 else size for size, n in sizes.items())
        raise NoRoom(
            f"A run needs workers of {request}, which can never fit: {listed}. "
            "Lower resources.workers, resources.cpus_per_worker or resources.gpus_per_worker."
        )
    return request


def model_worker(nodes: Sequence[Node], wants_gpu: bool) -> ResourceRequest:
    """A worker that only runs a trained model. Each holds a copy, so it gets several threads.

    It takes at most half of a node, of which the driver or another job may hold a part.
    """
    gpus = int(wants_gpu and any(node.cpus and node.gpus for node in nodes))
    usable = [node for node in nodes if node.cpus and node.gpus >= gpus]
    share = min((node.cpus // max(node.gpus * gpus, 2) for node in usable), default=1)
    return ResourceRequest(1, 1, int(min(max(share, 1), _MAX_CPUS_FOR_A_MODEL)), gpus, timeout=0)


def cpus_to_ask(capacity: Sequence[Node], free: int, most: int, core_seconds: float) -> int:
    """More than are `free` on any node, if waiting for them halves a long job. Otherwise 0."""
    cpus = min(int(max((node.cpus for node in _for_cpu_work(capacity)), default=0)), most)
    is_long = core_seconds / max(free, 1) > BOOT_SECONDS
    return cpus if is_long and cpus >= 2 * free else 0


def _for_cpu_work(nodes: Sequence[Node]) -> Sequence[Node]:
    """No GPU node is started for its CPUs, if another kind can be."""
    if any(node.cpus and not node.gpus and not node.up for node in nodes):
        return [node for node in nodes if node.up or not node.gpus]
    return nodes


def gpus_for(resources: Resources, nodes: Sequence[Node]) -> float:
    if resources.gpus_per_worker != "auto":
        return resources.gpus_per_worker
    return 1.0 if any(node.gpus for node in nodes) else 0.0


def _cpus_for(nodes: Sequence[Node], gpus: float, workers: int) -> int:
    """The most CPUs that each worker can get without fewer workers fitting."""
    nodes = nodes if gpus else _for_cpu_work(nodes)
    wanted = min(workers, _room(nodes, 1, gpus))
    largest = _MAX_CPUS_WITH_A_GPU if gpus else int(max((node.cpus for node in nodes), default=1))
    for cpus in range(largest, 1, -1):
        if _room(nodes, cpus, gpus) >= max(wanted, 1):
            return cpus
    return 1

"""How large each run's workers are, and how many fit. Pure functions of the nodes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mrc_dist.errors import NoRoom, UserError
from mrc_dist.settings import Resources

_CPUS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Node:
    address: str
    cpus: float
    gpus: float
    id: str = ""
    group: str = ""  # the autoscaler's name for its kind, where the node says
    accelerator: str = ""
    up: bool = True  # or else the autoscaler could start it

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
    """What one run asks for. Runs of equal demand take turns on the same warm workers."""

    fewest: int
    most: int
    cpus: int
    gpus: float
    timeout: int
    nodes: tuple[str, ...] = ()  # ids, if only these will do

    def __str__(self) -> str:
        workers = self.fewest if self.fewest == self.most else f"{self.fewest} to {self.most}"
        return f"{workers} × ({self.cpus} CPU" + (f", {self.gpus:g} GPU)" if self.gpus else ")")


def _room_on(node: Node, cpus: int, gpus: float) -> int:
    if not gpus:
        return int(node.cpus // cpus)
    return int(min(node.cpus // cpus, (node.gpus + 1e-6) // _taken(gpus)))


def _taken(gpus: float) -> float:
    """A worker's share cannot span two GPUs, so 0.4 takes up a half."""
    return gpus and 1 / ((1 + 1e-6) // gpus)


def room(nodes: Iterable[Node], demand: ResourceRequest) -> int:
    """How many such workers fit."""
    allowed = (node for node in nodes if not demand.nodes or node.id in demand.nodes)
    return sum(_room_on(node, demand.cpus, demand.gpus) for node in allowed)


def place(
    nodes: Sequence[Node], demand: ResourceRequest, workers: int
) -> tuple[list[str], list[Node]]:
    """The workers' addresses, packed onto the roomiest nodes as Ray tries to, and what is left."""
    addresses: list[str] = []
    left = []
    for node in sorted(nodes, key=lambda node: (not node.up, -room([node], demand))):
        here = min(room([node], demand), workers - len(addresses))
        addresses += [node.address] * here
        cpus, gpus = node.cpus - here * demand.cpus, node.gpus - here * _taken(demand.gpus)
        left.append(replace(node, cpus=cpus, gpus=gpus))
    return addresses, left


def group_size(nodes: Sequence[Node], demand: ResourceRequest, waiting: int) -> int:
    """Workers for the next of `waiting` runs, or 0. Side by side is quicker than one by one."""
    fit = room(nodes, demand)
    return min(max(fit // waiting, demand.fewest), demand.most) if fit >= demand.fewest else 0


def spread(nodes: Sequence[Node], demand: ResourceRequest, waiting: int) -> ResourceRequest:
    """What to reserve for the next of `waiting` runs that take a share of a GPU.

    Ray fills one GPU with shares before it uses the next. So a run reserves the largest share at
    which all still fit. Each share divides the next larger, and the node is named, so that no
    GPU is left with a remainder that nobody can use.
    """
    if not 0 < demand.gpus < 1:
        return demand
    finest, parts = round(1 / _taken(demand.gpus)), 1
    while parts < finest and room(nodes, replace(demand, gpus=1 / parts)) < waiting:
        parts *= next(factor for factor in range(2, finest + 1) if finest // parts % factor == 0)
    wider = demand if parts == finest else replace(demand, gpus=1 / parts)
    roomiest = max(nodes, key=lambda node: room([node], wider))
    return replace(wider, nodes=(roomiest.id,))


def resolve_request(
    resources: Resources, nodes: Sequence[Node], runs: int, inline: bool, had: int | None = None
) -> ResourceRequest:
    """Resolve `auto`, or say why the request can never fit.

    Rounding depends on the thread count, so a continued run gets the CPUs that it `had`, if they
    fit. `runs` includes the finished ones. `inline` trains one run at a time, on one worker.
    """
    fewest, most = resources.worker_range
    if inline:
        if fewest > 1:
            raise UserError("--inline is one process, so it needs resources.workers=1.")
        most = runs = 1
    gpus, cpus = gpus_for(resources, nodes), resources.cpus_per_worker
    if cpus == "auto" and had and sum(_room_on(node, had, gpus) for node in nodes) >= fewest:
        cpus = had
    if cpus == "auto":
        cpus = _cpus_for(nodes, gpus, runs * most)
    demand = ResourceRequest(fewest, most, cpus, gpus, resources.timeout)
    if room(nodes, demand) < fewest:
        have = Counter(f"{n.address} has {n.cpus:g} CPU and {n.gpus:g} GPU" for n in nodes)
        listed = "; ".join(f"{one} (up to {n})" if n > 1 else one for one, n in have.items())
        raise NoRoom(
            f"A run needs workers of {demand}, which can never fit: {listed}. "
            "Lower resources.workers, resources.cpus_per_worker or resources.gpus_per_worker."
        )
    return demand


def gpus_for(resources: Resources, nodes: Sequence[Node]) -> float:
    asked = resources.gpus_per_worker
    return float(any(node.gpus for node in nodes)) if asked == "auto" else asked


def _cpus_for(nodes: Sequence[Node], gpus: float, workers: int) -> int:
    """The most at which as many of the workers fit as with one CPU each."""
    if not gpus and any(node.cpus and not node.gpus and not node.up for node in nodes):
        nodes = [node for node in nodes if node.up or not node.gpus]  # start no GPU for its CPUs
    wanted = min(workers, sum(_room_on(node, 1, gpus) for node in nodes))
    largest = _CPUS_BESIDE_A_GPU if gpus else int(max((node.cpus for node in nodes), default=1))
    fitting = (
        size
        for size in range(largest, 1, -1)
        if sum(_room_on(node, size, gpus) for node in nodes) >= max(wanted, 1)
    )
    return next(fitting, 1)

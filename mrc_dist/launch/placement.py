"""How large each run's workers are, and how many fit. Pure functions of the nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mrc_dist.errors import UserError
from mrc_dist.settings import Resources

_CPUS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Node:
    address: str
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Demand:
    """What one run asks for. Runs of equal demand take turns on the same warm workers."""

    fewest: int
    most: int
    cpus: int
    gpus: float
    timeout: int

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


def room(nodes: Iterable[Node], demand: Demand) -> int:
    """How many such workers fit."""
    return sum(_room_on(node, demand.cpus, demand.gpus) for node in nodes)


def place(nodes: Sequence[Node], demand: Demand, workers: int) -> tuple[list[str], list[Node]]:
    """The workers' addresses, packed onto the roomiest nodes as Ray tries to, and what is left."""
    addresses: list[str] = []
    left = []
    for node in sorted(nodes, key=lambda node: -room([node], demand)):
        here = min(room([node], demand), workers - len(addresses))
        addresses += [node.address] * here
        cpus, gpus = node.cpus - here * demand.cpus, node.gpus - here * _taken(demand.gpus)
        left.append(replace(node, cpus=cpus, gpus=gpus))
    return addresses, left


def team_size(nodes: Sequence[Node], demand: Demand, waiting: int) -> int:
    """Workers for the next of `waiting` runs, or 0. Side by side is quicker than one by one."""
    fit = room(nodes, demand)
    return min(max(fit // waiting, demand.fewest), demand.most) if fit >= demand.fewest else 0


def demand_for(resources: Resources, nodes: Sequence[Node], runs: int, inline: bool) -> Demand:
    """Resolve `auto`, or say why the request can never fit.

    `runs` includes the finished ones. Rounding depends on the thread count, so a continued run
    must get the CPUs that it had. `inline` trains one run at a time, on one worker.
    """
    fewest, most = resources.worker_range
    if inline:
        if fewest > 1:
            raise UserError("--inline is one process, so it needs resources.workers=1.")
        most = runs = 1
    gpus, cpus = resources.gpus_per_worker, resources.cpus_per_worker
    if gpus == "auto":
        gpus = float(any(node.gpus for node in nodes))
    if cpus == "auto":
        wanted = min(runs * most, sum(_room_on(node, 1, gpus) for node in nodes))
        largest = _CPUS_BESIDE_A_GPU if gpus else int(max(node.cpus for node in nodes))
        fitting = (
            size
            for size in range(largest, 1, -1)
            if sum(_room_on(node, size, gpus) for node in nodes) >= max(wanted, 1)
        )
        cpus = next(fitting, 1)
    demand = Demand(fewest, most, cpus, gpus, resources.timeout)
    if room(nodes, demand) < fewest:
        have = "; ".join(f"{n.address} has {n.cpus:g} CPU and {n.gpus:g} GPU" for n in nodes)
        raise UserError(
            f"A run needs workers of {demand}, which can never fit: {have}. "
            "Lower resources.workers, resources.cpus_per_worker or resources.gpus_per_worker."
        )
    return demand

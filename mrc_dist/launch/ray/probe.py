"""An all-reduce over the whole cluster, started exactly as a run's workers are."""

import time
from functools import partial
from typing import Any

from mrc_dist.errors import Halted, UserError
from mrc_dist.launch.placement import Node, ResourceRequest, room
from mrc_dist.launch.ray.groups import RayTeams
from mrc_dist.launch.ray.worker import meet
from mrc_dist.launch.scheduler import Gone
from mrc_dist.training.run import Ended

_NUMBERS = 4_000_000
_SECONDS = 120


def try_all_reduce(nodes: list[Node], on_gpus: bool, private: bool) -> str:
    """One worker a GPU. Without GPUs, one a node, or two on a single node."""
    gpus = float(on_gpus)
    demand = ResourceRequest(1, 1, 1, gpus, timeout=_SECONDS // 2)
    usable = sum(bool(room([node], demand)) for node in nodes)
    workers = room(nodes, demand) if gpus else min(max(usable, 2), room(nodes, demand))
    if not workers:
        raise UserError("No node has a CPU for a worker.")
    teams, deadline = RayTeams(private), time.monotonic() + _SECONDS
    try:
        teams.launch(0, partial(_reduce, teams.board, demand), demand, workers, spread=True)
        while time.monotonic() < deadline:
            time.sleep(0.2)
            for _, event in teams.news(set()):
                if isinstance(event, Gone):
                    raise UserError(event.cause or "Other jobs hold the cluster's resources.")
                if isinstance(event, Ended) and event.outcome != "done":
                    raise UserError(event.message)
                if isinstance(event, Ended):
                    return event.message
        raise UserError("The workers did not meet. Check firewalls and NCCL_SOCKET_IFNAME.")
    finally:
        teams.close()


def _reduce(board: Any, demand: ResourceRequest) -> None:
    import ray
    import torch

    try:
        ranks = meet(demand)
    except Halted as error:
        ray.get(board.post.remote(0, Ended("probe", "halted", str(error))))
        raise
    import mrc_dist.training.engine  # noqa: F401  (DeepSpeed must load on every worker)

    ranks.sum(torch.ones(1, device=ranks.device))
    ones, started = torch.ones(_NUMBERS, device=ranks.device), time.perf_counter()
    torch.distributed.all_reduce(ones)
    if not (ones == ranks.size).all():
        raise RuntimeError("The all-reduce gave a wrong sum.")
    seconds = time.perf_counter() - started
    names = ranks.gather([torch.cuda.get_device_name(ranks.device) if demand.gpus else "CPU"])
    if ranks.leader:
        devices = ", ".join(sorted(set(names)))
        message = f"{ranks.size} workers ({devices}) summed 16 MB in {1000 * seconds:.0f} ms"
        ray.get(board.post.remote(0, Ended("probe", "done", message)))

"""An all-reduce over the whole cluster, started exactly as a run's workers are."""

import time
from functools import partial

import ray
import ray.train
import torch
from ray.actor import ActorHandle

from mrc_dist.errors import UserError
from mrc_dist.launch.placement import Node, ResourceRequest, room
from mrc_dist.launch.ray.groups import RayWorkerGroups
from mrc_dist.launch.ray.worker import rendezvous
from mrc_dist.launch.scheduler import GroupExited
from mrc_dist.training.run import Ended

_ELEMENTS = 4_000_000
_TIMEOUT_SECONDS = 120


def try_all_reduce(nodes: list[Node], on_gpus: bool) -> str:
    """One worker a GPU. Without GPUs, one a node, or two on a single node."""
    request = ResourceRequest(1, 1, cpus=1, gpus=float(on_gpus), timeout=_TIMEOUT_SECONDS // 2)
    usable = sum(room([node], request) > 0 for node in nodes)
    workers = room(nodes, request) if on_gpus else min(max(usable, 2), room(nodes, request))
    if not workers:
        raise UserError("No node has a CPU for a worker.")
    groups, deadline = RayWorkerGroups(), time.monotonic() + _TIMEOUT_SECONDS
    try:
        work = partial(_probe, groups.mailbox, request)
        groups.launch(0, work, request, workers, strategy="SPREAD")
        while time.monotonic() < deadline:
            time.sleep(0.2)
            for _, event in groups.poll(set()):
                if isinstance(event, GroupExited):
                    raise UserError(event.cause or "Other jobs hold the cluster's resources.")
                if isinstance(event, Ended) and event.outcome != "done":
                    raise UserError(event.message)
                if isinstance(event, Ended):
                    return event.message
        raise UserError("The workers did not connect. Check firewalls and NCCL_SOCKET_IFNAME.")
    finally:
        groups.close()


def _probe(mailbox: ActorHandle, request: ResourceRequest) -> None:
    try:
        ended = Ended("probe", "done", _reduce(request))
    except Exception as error:
        ray.get(mailbox.post.remote(0, Ended("probe", "failed", str(error))))
        raise
    if ray.train.get_context().get_world_rank() == 0:
        ray.get(mailbox.post.remote(0, ended))


def _reduce(request: ResourceRequest) -> str:
    ranks = rendezvous(request)
    import mrc_dist.training.engine  # noqa: F401  (DeepSpeed must load on every worker)

    ranks.sum(torch.ones(1, device=ranks.device))
    ones, started = torch.ones(_ELEMENTS, device=ranks.device), time.perf_counter()
    torch.distributed.all_reduce(ones)
    if not (ones == ranks.size).all():
        raise RuntimeError("The all-reduce gave a wrong sum.")
    seconds = time.perf_counter() - started
    names = ranks.gather([torch.cuda.get_device_name(ranks.device) if request.gpus else "CPU"])
    devices = ", ".join(sorted(set(names)))
    return f"{ranks.size} workers ({devices}) summed 16 MB in {1000 * seconds:.0f} ms"

"""What each Ray Train worker does: meet its team, then train the runs that the board holds."""

import faulthandler
import gc
import os
import socket
import time
from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any

import psutil
import ray
import ray.train
from ray.train.collective import broadcast_from_rank_zero

from mrc_dist.errors import Halted
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.launch.preflight import require_gpu, require_storage
from mrc_dist.training.run import Ended, Progress, Run

if TYPE_CHECKING:
    from mrc_dist.training.ranks import Ranks

_STDERR = 2


def serve(board: Any, team: int, demand: ResourceRequest) -> None:
    ranks = None
    leader = ray.train.get_context().get_world_rank() == 0

    def report(progress: Progress) -> bool:
        # A rank that reports nothing in time logs where it is stuck and exits, to be replaced.
        faulthandler.dump_traceback_later(demand.timeout, exit=True, file=_STDERR)
        return leader and ray.get(board.post.remote(team, progress), timeout=demand.timeout)

    try:
        for run in _orders(board, team):
            try:
                require_storage(run)
                ranks = ranks or _set_up(demand)
            except Halted as error:
                ray.get(board.post.remote(team, Ended.by(run, error)))
                raise
            from mrc_dist.training.worker import train

            ended = train(run, ranks, report)
            faulthandler.cancel_dump_traceback_later()
            broken = ended.outcome not in ("done", "stopped")
            if leader or broken:
                ray.get(board.post.remote(team, ended))
            if broken and ranks.size > 1:
                raise RuntimeError(ended.message)  # Ray then ends the ranks that wait for this one
    finally:
        faulthandler.cancel_dump_traceback_later()


def _set_up(demand: ResourceRequest) -> "Ranks":
    ranks = meet(demand)
    import mrc_dist.training.worker  # noqa: F401  (DeepSpeed must be imported after `meet`)

    gc.freeze()  # the collection before each run need not search the libraries
    return ranks


def _orders(board: Any, team: int) -> Iterator[Run]:
    for number in count():
        while not (given := ray.get(board.order.remote(team, number))):
            time.sleep(0.05)
        if given[0] is None:
            return
        yield given[0]


def meet(demand: ResourceRequest) -> "Ranks":
    import torch
    from ray.train.torch import get_device

    from mrc_dist.training.ranks import Ranks, join

    context = ray.train.get_context()
    device = get_device() if demand.gpus else torch.device("cpu")
    if demand.gpus:
        require_gpu(device.index)
    ranks = Ranks(context.get_world_rank(), context.get_world_size(), device)
    # Gloo would otherwise use the address of the host's name, which is often loopback.
    for interface, addresses in psutil.net_if_addrs().items():
        if any(found.address == ray.util.get_node_ip_address() for found in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    store = _shared_store(ranks) if ranks.size > 1 else torch.distributed.HashStore()
    join(store, ranks, demand.cpus, demand.timeout)
    return ranks


def _shared_store(ranks: "Ranks") -> Any:
    from torch.distributed import TCPStore

    address, descriptor = None, None
    if ranks.leader:
        host = ray.util.get_node_ip_address()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        address, descriptor = listener.getsockname()[:2], listener.detach()
    host, port = broadcast_from_rank_zero(address)
    timeout = timedelta(minutes=5)
    return TCPStore(host, port, ranks.size, ranks.leader, timeout, master_listen_fd=descriptor)

"""What each Ray Train worker does: join its group, then train the runs from the mailbox."""

import faulthandler
import gc
import os
import socket
import traceback
import uuid
from datetime import timedelta
from itertools import count

import psutil
import ray
import ray.train
import torch
from ray.actor import ActorHandle
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from torch.distributed import FileStore, HashStore, Store, TCPStore

from mrc_dist.launch.gpus import require_gpu
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.training.ranks import Ranks, join
from mrc_dist.training.run import Ended, Progress

_STDERR = 2


def serve(mailbox: ActorHandle, group_id: int, request: ResourceRequest) -> None:
    ranks, post, context = None, mailbox.post.remote, ray.train.get_context()
    leader = context.get_world_rank() == 0

    def report(progress: Progress) -> bool:
        # A rank that reports nothing in time logs where it is stuck and exits, to be replaced.
        faulthandler.dump_traceback_later(request.timeout, exit=True, file=_STDERR)
        return leader and ray.get(post(group_id, progress), timeout=request.timeout)

    for index in count():
        if not (run := ray.get(mailbox.run_at.remote(group_id, index))):
            return
        print(f"Training {run.name}.")  # to this worker's log, which Ray's dashboard shows
        try:
            run.require_storage()
            ranks = ranks or _set_up(request)
            from mrc_dist.training.worker import train

            ended = train(run, ranks, report)
        except Exception as error:
            traceback.print_exc()
            ended = Ended.from_error(run, error)
        faulthandler.cancel_dump_traceback_later()
        failed = ended.outcome not in ("done", "stopped")
        if leader or failed:
            ray.get(post(group_id, ended))
        if failed and context.get_world_size() > 1:
            raise RuntimeError(ended.message)  # Ray then ends the ranks that wait for this one


def _set_up(request: ResourceRequest) -> Ranks:
    ranks = rendezvous(request)
    import mrc_dist.training.worker  # noqa: F401  (DeepSpeed must be imported after `rendezvous`)

    gc.freeze()  # so the garbage collection before each run skips the libraries' objects
    return ranks


def rendezvous(request: ResourceRequest) -> Ranks:
    context = ray.train.get_context()
    device = torch.device("cpu")
    if request.gpus:
        device = get_device()
        require_gpu(device.index)
    ranks = Ranks(context.get_world_rank(), context.get_world_size(), device)
    # Gloo would otherwise use the address of the host's name, which is often loopback.
    for interface, addresses in psutil.net_if_addrs().items():
        if any(entry.address == ray.util.get_node_ip_address() for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    store = _shared_store(ranks) if ranks.size > 1 else HashStore()
    join(store, ranks, request.cpus, request.timeout)
    return ranks


def _shared_store(ranks: Ranks) -> Store:
    """Rank 0 opens the socket itself, because torch would listen on every interface."""
    host = ray.util.get_node_ip_address()
    if host == "127.0.0.1":  # a private Ray, where a TCPStore would ask DNS for this address's name
        path = os.path.abspath(f"store-{uuid.uuid4().hex}")  # Ray Train works in Ray's own folder
        return FileStore(broadcast_from_rank_zero(path), ranks.size)
    address, descriptor = None, None
    if ranks.leader:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        address, descriptor = listener.getsockname()[:2], listener.detach()
    host, port = broadcast_from_rank_zero(address)
    timeout = timedelta(minutes=5)
    return TCPStore(host, port, ranks.size, ranks.leader, timeout, master_listen_fd=descriptor)

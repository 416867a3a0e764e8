"""Brings up one node of each kind that a run could land on, for `mrc doctor`."""

import time
from collections.abc import Sequence

from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest, room
from mrc_dist.launch.ray.kinds import Kind
from mrc_dist.launch.ray.launcher import RayLauncher

_POLL_SECONDS = 1.0


def missing_kinds(launcher: RayLauncher, requests: Sequence[ResourceRequest]) -> list[Kind]:
    """The kinds that could hold a worker, and of which no node is up."""
    nodes = launcher.nodes()
    usable = (kind for kind in launcher.kinds if any(room([kind.node()], r) for r in requests))
    return [kind for kind in usable if not any(map(kind.includes, nodes))]


def start_nodes(launcher: RayLauncher, requests: Sequence[ResourceRequest]) -> None:
    """Return when a node has joined for each kind and each request fits, or the time is up.

    The nodes are then kept from counting as idle, until the launcher closes.
    """
    deadline = time.monotonic() + max(request.timeout for request in requests)
    before: list[Node] | None = None
    expected = len(launcher.nodes()) + len(missing_kinds(launcher, requests))
    while time.monotonic() < deadline:
        nodes, kinds = launcher.nodes(), missing_kinds(launcher, requests)
        if len(nodes) >= expected:  # Ray took another kind of that size, and would do so again
            kinds = []
        wanted = [ScaleRequest(1, kind.cpus, kind.gpus, kind.accelerator) for kind in kinds]
        if not wanted:
            unmet = (request for request in requests if room(nodes, request) < request.fewest)
            wanted = [ScaleRequest(request.fewest, request.cpus, request.gpus) for request in unmet]
        if not wanted:
            break
        # Ray is asked for a size, not a kind. So running nodes that are as large must be blocked.
        large = (n for n in nodes if any(n.cpus >= k.cpus and n.gpus >= k.gpus for k in kinds))
        blockers = [ScaleRequest(1, node.cpus, node.gpus, node=node.id) for node in large]
        if before is None or set(nodes) != set(before):
            launcher.request_nodes(blockers)  # an earlier request may occupy the new node
            time.sleep(_POLL_SECONDS)
            launcher.request_nodes([*blockers, *wanted])
        before = nodes
        time.sleep(_POLL_SECONDS)
    launcher.request_nodes([])
    launcher.keep_nodes_up()

"""Brings up one node of each kind that a run could land on, for `mrc doctor`."""

import time
from collections.abc import Sequence

from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest, room
from mrc_dist.launch.ray.kinds import Kind
from mrc_dist.launch.ray.launcher import RayLauncher

_PAUSE = 1.0


def missing_kinds(launcher: RayLauncher, demands: Sequence[ResourceRequest]) -> list[Kind]:
    nodes = launcher.nodes()
    return [
        kind
        for kind in launcher.kinds
        if any(room([kind.node()], demand) for demand in demands)
        and not any(map(kind.includes, nodes))
    ]


def start_nodes(launcher: RayLauncher, demands: Sequence[ResourceRequest]) -> None:
    """Return when a node has joined for each kind and each demand fits, or the time is up.

    The nodes are then kept from counting as idle, until the launcher closes.
    """
    deadline = time.monotonic() + max(demand.timeout for demand in demands)
    before: list[Node] | None = None
    most = len(launcher.nodes()) + len(missing_kinds(launcher, demands))
    while time.monotonic() < deadline:
        nodes, kinds = launcher.nodes(), missing_kinds(launcher, demands)
        if len(nodes) >= most:  # Ray took another kind of that size, and would do so again
            kinds = []
        wanted = [ScaleRequest(1, kind.cpus, kind.gpus, kind.accelerator) for kind in kinds]
        # Ray is asked for a size, not a kind. So nodes that are up and as large are filled.
        large = (n for n in nodes if any(n.cpus >= k.cpus and n.gpus >= k.gpus for k in kinds))
        filling = [ScaleRequest(1, node.cpus, node.gpus, node=node.id) for node in large]
        wanted = wanted or [
            ScaleRequest(one.fewest, one.cpus, one.gpus)
            for one in demands
            if room(nodes, one) < one.fewest
        ]
        if not wanted:
            break
        if before is None or set(nodes) != set(before):
            launcher.request(filling)  # an earlier request may lie on the node that has joined
            time.sleep(_PAUSE)
            launcher.request([*filling, *wanted])
        before = nodes
        time.sleep(_PAUSE)
    launcher.request([])
    launcher.keep_nodes_up()

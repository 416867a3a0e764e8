"""Asks Ray's autoscaler for nodes, with placement groups that wait to be placed.

`request_resources` would not do. It is one value for the whole cluster, which another job, and Ray
Train itself, overwrite, and it outlives a killed driver. Placement groups of several jobs add up,
and Ray removes a job's when its driver ends.
"""

from collections import Counter
from collections.abc import Iterable

from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from mrc_dist.launch.placement import ScaleRequest

NODE_ID = "ray.io/node-id"


def one_of(nodes: Iterable[str]) -> dict[str, str]:
    """A label selector for the nodes with these ids."""
    return {NODE_ID: f"in({','.join(nodes)})"}


class ScaleRequests:
    """Once placed, a request holds its resources. Withdraw it before starting work on them."""

    def __init__(self) -> None:
        self._groups: dict[ScaleRequest, list[PlacementGroup]] = {}

    def set(self, requests: Iterable[ScaleRequest]) -> None:
        """Replace all earlier requests. Those that stay the same keep their place in line."""
        wanted = Counter(requests)
        for request, groups in self._groups.items():
            while len(groups) > wanted[request]:
                remove_placement_group(groups.pop())
        for request, count in wanted.items():
            groups = self._groups.setdefault(request, [])
            groups += [_create(request) for _ in range(count - len(groups))]


def _create(request: ScaleRequest) -> PlacementGroup:
    sizes = {"CPU": request.cpus, "GPU": request.gpus}
    if request.accelerator:
        sizes[f"accelerator_type:{request.accelerator}"] = 0.001
    # A bundle may not be empty. A little memory keeps a node from counting as idle.
    bundle = {name: size for name, size in sizes.items() if size} or {"memory": 1 << 20}
    selectors = [{NODE_ID: request.node}] * request.workers if request.node else None
    return placement_group([bundle] * request.workers, bundle_label_selector=selectors)

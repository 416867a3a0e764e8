"""The kinds of node (Ray's "node types") that a cluster's autoscaler may start.

Ray has no call that lists them. Both versions of its autoscaler log their config when they start,
under `ray up` and KubeRay alike, so they are read from the head's monitor.log.
"""

import ast
import mmap
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mrc_dist.launch.placement import Node

V1_MARK, V2_MARK = b"StandardAutoscaler: {", b"Using Autoscaling Config: \n"
_NEXT_RECORD = re.compile(rb"\n\d{4}-\d\d-\d\d ")
_MAX_NODES = 256  # KubeRay's default for maxReplicas is 2**31 - 1


@dataclass(frozen=True)
class Kind:
    name: str
    cpus: float
    gpus: float
    most: int
    accelerator: str = ""

    def includes(self, node: Node) -> bool:
        """Under autoscaler v1 a node does not say which kind it is, so its size must tell."""
        if node.group:
            return node.group == self.name
        same_size = (node.cpus, node.gpus) == (self.cpus, self.gpus)
        return same_size and self.accelerator in ("", node.accelerator)

    def node(self) -> Node:
        return Node(f"a new {self.name} node", self.cpus, self.gpus, group=self.name, up=False)


def with_startable(nodes: Sequence[Node], kinds: Sequence[Kind]) -> list[Node]:
    """The cluster at its largest."""
    largest = list(nodes)
    for kind in kinds:
        running = sum(kind.includes(node) for node in nodes)
        largest += [kind.node()] * (kind.most - running)
    return largest


def accelerator_of(resources: dict[str, float]) -> str:
    prefix = "accelerator_type:"
    return next((key.removeprefix(prefix) for key in resources if key.startswith(prefix)), "")


def read_kinds(logs: str) -> list[Kind]:
    """Empty if no autoscaler runs, or if it only watches nodes that were started by hand."""
    for path in sorted(Path(logs).glob("monitor.log*")):  # the newest first
        if config := _last_config(path):
            return _kinds(config)
    return []


def _last_config(path: Path) -> Any:
    if not path.stat().st_size:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
        v1, v2 = log.rfind(V1_MARK), log.rfind(V2_MARK)
        if v1 > v2:
            log.seek(v1 + len(V1_MARK) - 1)
            return ast.literal_eval(log.readline().decode())
        if v2 < 0:
            return None
        start = v2 + len(V2_MARK)
        end = _NEXT_RECORD.search(log, start)
        return yaml.safe_load(log[start : end.start() if end else None])


def _kinds(config: dict[str, Any]) -> list[Kind]:
    if config["provider"]["type"] == "readonly":
        return []
    cluster_max = min(config.get("max_workers", _MAX_NODES), _MAX_NODES)
    kinds = []
    for name, entry in config["available_node_types"].items():
        resources = entry.get("resources", {})
        default = 0 if name == config.get("head_node_type") else cluster_max
        most = min(entry.get("max_workers", default), cluster_max)
        if most:
            size = resources.get("CPU", 0), resources.get("GPU", 0)
            kinds.append(Kind(name, *size, most, accelerator_of(resources)))
    return kinds

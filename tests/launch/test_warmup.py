import pytest

from mrc_dist.launch.placement import Node, ResourceRequest
from mrc_dist.launch.ray import warmup
from mrc_dist.launch.ray.kinds import Kind

ONE_GPU = ResourceRequest(1, 1, 1, 1, timeout=5)


class Autoscaler:
    """Meets each request with the first kind of that size, as Ray may."""

    def __init__(self, *kinds):
        self.kinds, self.up, self.kept = kinds, [], False

    def nodes(self):
        return list(self.up)

    def request_nodes(self, requests):
        for request in (request for request in requests if not request.node):
            kind = next(k for k in self.kinds if k.cpus >= request.cpus and k.gpus >= request.gpus)
            self.up.append(Node("", kind.cpus, kind.gpus, id=str(len(self.up)), group=kind.name))

    def keep_nodes_up(self):
        self.kept = True


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(warmup, "_POLL_SECONDS", 0)


def test_one_node_starts_of_each_kind_that_a_run_could_land_on():
    cluster = Autoscaler(Kind("cpu", 8, 0, 9), Kind("small", 4, 1, 9), Kind("large", 32, 4, 9))
    warmup.start_nodes(cluster, [ONE_GPU])
    assert ([node.group for node in cluster.up], cluster.kept) == (["small", "large"], True)


def test_kinds_that_ray_cannot_tell_apart_do_not_fill_the_cluster():
    cluster = Autoscaler(Kind("one", 4, 1, 9), Kind("other", 4, 1, 9))
    warmup.start_nodes(cluster, [ONE_GPU])
    assert len(cluster.up) == 2
    assert [kind.name for kind in warmup.missing_kinds(cluster, [ONE_GPU])] == ["other"]

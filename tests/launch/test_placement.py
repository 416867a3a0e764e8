import pytest

from mrc_dist.errors import UserError
from mrc_dist.launch.placement import Node, demand_for, place, room
from mrc_dist.settings import Resources

CPUS = [Node("a", 8, 0)]
GPUS = [Node("head", 4, 0), Node("a", 32, 4), Node("b", 32, 4)]


@pytest.mark.parametrize(
    ("nodes", "asked", "runs", "cpus", "gpus", "fit"),
    [
        (CPUS, {}, 1, 8, 0, 1),
        (CPUS, {}, 4, 2, 0, 4),
        (CPUS, {"workers": 2}, 20, 1, 0, 8),
        (GPUS, {}, 5, 4, 1, 8),
        (GPUS, {"gpus_per_worker": 0.25}, 40, 2, 0.25, 32),
        (GPUS, {"gpus_per_worker": 0.4, "cpus_per_worker": 1}, 40, 1, 0.4, 16),
    ],
)
def test_auto_fills_the_cluster(nodes, asked, runs, cpus, gpus, fit):
    demand = demand_for(Resources(**asked), nodes, runs, inline=False)
    assert (demand.cpus, demand.gpus, room(nodes, demand)) == (cpus, gpus, fit)


@pytest.mark.parametrize("asked", [{"workers": 9}, {"cpus_per_worker": 9}, {"gpus_per_worker": 1}])
def test_what_can_never_fit_says_so(asked):
    with pytest.raises(UserError, match="can never fit: a has 8 CPU and 0 GPU"):
        demand_for(Resources(**asked), CPUS, 1, inline=False)


def test_what_a_share_leaves_of_a_gpu_is_not_pooled():
    nodes = [Node("a", 32, 2)]
    demand = demand_for(Resources(gpus_per_worker=0.4), nodes, 9, inline=False)
    for _ in range(4):
        _, nodes = place(nodes, demand, 1)
    assert nodes[0].gpus == 0


def test_two_ranks_never_share_a_gpu():
    with pytest.raises(ValueError, match="cannot share a GPU"):
        Resources(workers=2, gpus_per_worker=0.5)

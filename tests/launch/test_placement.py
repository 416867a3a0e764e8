from collections import Counter

import pytest

from mrc_dist.errors import UserError
from mrc_dist.launch.placement import (
    Node,
    ResourceRequest,
    model_worker,
    place,
    resolve_request,
    room,
    spread,
)
from mrc_dist.launch.ray.kinds import Kind, with_startable
from mrc_dist.settings import Resources

CPUS = [Node("a", 8, 0)]
GPUS = [Node("head", 4, 0), Node("a", 32, 4), Node("b", 32, 4)]


@pytest.mark.parametrize(
    ("nodes", "settings", "runs", "cpus", "gpus", "fit"),
    [
        (CPUS, {}, 1, 8, 0, 1),
        (CPUS, {}, 4, 2, 0, 4),
        (CPUS, {"workers": 2}, 20, 1, 0, 8),
        (GPUS, {}, 5, 4, 1, 8),
        (GPUS, {"gpus_per_worker": 0.25}, 40, 2, 0.25, 32),
        (GPUS, {"gpus_per_worker": 0.4, "cpus_per_worker": 1}, 40, 1, 0.4, 16),
    ],
)
def test_auto_fills_the_cluster(nodes, settings, runs, cpus, gpus, fit):
    request = resolve_request(Resources(**settings), nodes, runs, inline=False)
    assert (request.cpus, request.gpus, room(nodes, request)) == (cpus, gpus, fit)


@pytest.mark.parametrize(
    "settings", [{"workers": 9}, {"cpus_per_worker": 9}, {"gpus_per_worker": 1}]
)
def test_what_can_never_fit_says_so(settings):
    with pytest.raises(UserError, match=r"never fit.*8 CPU and 0 GPU"):
        resolve_request(Resources(**settings), CPUS, 1, inline=False)


def test_what_a_fraction_leaves_of_a_gpu_is_not_pooled():
    nodes = [Node("a", 32, 2)]
    request = resolve_request(Resources(gpus_per_worker=0.4), nodes, 9, inline=False)
    for _ in range(4):
        _, nodes = place(nodes, request, 1)
    assert nodes[0].gpus == 0


def test_two_ranks_never_share_a_gpu():
    with pytest.raises(ValueError, match="cannot share a GPU"):
        Resources(workers=2, gpus_per_worker=0.5)


def test_auto_counts_the_gpus_that_can_be_started():
    nodes = with_startable([Node("head", 8, 0)], [Kind("gpu", 16, 4, most=2)])
    request = resolve_request(Resources(), nodes, 5, inline=False)
    assert (request.cpus, request.gpus, room(nodes, request)) == (4, 1, 8)


def test_runs_on_cpus_are_not_sized_for_a_gpu_node_that_is_not_up():
    nodes = with_startable([], [Kind("gpu", 96, 8, most=2), Kind("cpu", 16, 0, most=2)])
    assert resolve_request(Resources(gpus_per_worker=0), nodes, 2, inline=False).cpus == 16


@pytest.mark.parametrize(
    ("fraction", "runs", "expected"),
    [
        (0.25, 5, {1: 5}),
        (0.25, 12, {0.5: 8, 1: 4}),
        (0.25, 20, {0.25: 8, 0.5: 12}),
        (0.25, 32, {0.25: 32}),
        (0.3, 12, {0.3: 6, 1: 6}),
    ],
)
def test_fractions_of_a_gpu_widen_until_all_gpus_are_in_use(fraction, runs, expected):
    nodes, taken = [Node(name, 32, 4, id=name) for name in "ab"], Counter()
    for waiting in range(runs, 0, -1):
        reserved = spread(nodes, ResourceRequest(1, 1, 1, fraction, 60), waiting)
        addresses, nodes = place(nodes, reserved, 1)
        assert addresses == list(reserved.nodes)
        taken[reserved.gpus] += 1
    assert taken == expected


@pytest.mark.parametrize(
    ("nodes", "wants_gpu", "cpus", "gpus", "fit"),
    [
        (CPUS, True, 4, 0, 2),
        (GPUS, True, 4, 1, 8),
        (GPUS, False, 2, 0, 34),
        ([Node("head", 0, 0), Node("a", 1, 0)], True, 1, 0, 1),
        ([Node("head", 0, 0)], True, 1, 0, 0),
    ],
)
def test_a_models_workers_take_the_gpus_if_there_are_any(nodes, wants_gpu, cpus, gpus, fit):
    worker = model_worker(nodes, wants_gpu)
    assert (worker.cpus, worker.gpus, room(nodes, worker)) == (cpus, gpus, fit)

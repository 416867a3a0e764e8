"""A job before its nodes are there, against a scripted cluster that trains in this process."""

import json

import pytest

from mrc_dist import launch
from mrc_dist.experiment import sizing
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node, ScaleRequest
from mrc_dist.training.run import Progress
from tests.support import arguments

HEAD = Node("head", 0, 0)


class Cluster(Launcher):
    """Each call of `capacity` takes the next of `capacities`. The last one stays."""

    one_machine = False

    def __init__(self, capacities, stop=False):
        self.capacities, self.stop = list(capacities), stop
        self.requests, self.sizes = [], []

    def capacity(self):
        return self.capacities.pop(0) if len(self.capacities) > 1 else self.capacities[0]

    def request_nodes(self, requests):
        self.requests.append(list(requests))

    def train(self, runs, stop, on_event):
        def stopping(event):
            on_event(event)
            if self.stop and isinstance(event, Progress) and event.step:
                stop.set()

        self.sizes += [request for _, request in runs]
        super().train(runs, stop, stopping)


@pytest.fixture
def run_on(mrc, monkeypatch, tmp_path, tiny):
    monkeypatch.setattr(sizing, "_POLL_SECONDS", 0.01)

    def run(cluster, *more):
        monkeypatch.setattr(launch, "launcher", lambda inline: cluster)
        auto = ["resources.cpus_per_worker=auto", "resources.gpus_per_worker=auto"]
        return mrc("run", "demo", *arguments(tiny), *auto, f"output={tmp_path}", *more)

    return run


def test_a_job_waits_for_nodes_that_are_booting_and_says_what_it_chose(run_on):
    cluster = Cluster([[HEAD], [HEAD], [HEAD, Node("a", 1, 0)]])
    ended = run_on(cluster, "train.max_steps=1")
    assert ended.status == 0
    assert ended.err.count("Waiting up to 1800 s for nodes") == 1
    assert "Runs train on CPUs, with workers of 1 × (1 CPU): there is no GPU" in ended.err
    assert cluster.requests == [[ScaleRequest(1, 1, 0)], [ScaleRequest(1, 1, 0)], []]


def test_a_cluster_that_cannot_grow_is_given_up_on(run_on):
    cluster = Cluster([[HEAD]])
    ended = run_on(cluster, "resources.timeout=1", "resources.gpus_per_worker=1")
    assert ended.status == 2
    assert all(text in ended.err for text in ("Waited 1 s", "head has 0 CPU", "max_workers"))
    assert (cluster.requests[0], cluster.requests[-1]) == ([ScaleRequest(1, 1, 1)], [])


def test_one_machine_fails_at_once(run_on):
    ended = run_on(Launcher(), "resources.cpus_per_worker=9999")
    assert (ended.status, "can never fit" in ended.err, "Waiting" in ended.err) == (2, True, False)


def test_a_continued_run_keeps_its_threads_on_a_larger_cluster(run_on, tmp_path):
    assert run_on(Cluster([[Node("a", 1, 0)]], stop=True)).status == 130
    larger = Cluster([[Node("a", 4, 0)]], stop=True)
    run_on(larger, "seeds=[1,2]")
    assert [request.cpus for request in larger.sizes] == [1, 2]
    assert run_on(Cluster([[Node("a", 8, 0)]])).status == 0
    result = json.loads((tmp_path / "main/seed-1/result.json").read_text())
    assert result["hardware"]["threads"] == 1

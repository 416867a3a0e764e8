from threading import Event

import pytest

from mrc_dist.launch import scheduler
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.launch.scheduler import GroupExited, Scheduler
from mrc_dist.training.run import Ended, Progress, Run
from tests.support import config_of


class Scripted:
    """Worker groups whose attempt at a run yields `script(name, tries so far, cluster)`."""

    def __init__(self, script, cpus=2):
        self.script, self.nodes, self.stopping = script, [Node("a", cpus, 0)], set()
        self.sizes, self.tries, self.outcomes = [], [], {}
        self.requests, self.notes, self.stop = [[]], [], Event()
        self._working, self._exited = {}, []

    def start(self, group_id, request, workers):
        assert not self.requests[-1], "a scale request would take this group's room"
        self.sizes.append(workers)

    def request_nodes(self, requests):
        if requests != self.requests[-1]:
            self.requests.append(requests)

    def submit(self, group_id, run):
        if run:
            self._working[group_id] = self.script(run.name, self.tries.count(run.name), self)
            self.tries.append(run.name)
        else:
            self._exited.append((group_id, GroupExited()))

    def poll(self, stopping):
        self.stopping, exited, self._exited = stopping, self._exited, []
        events = [(group_id, next(events, None)) for group_id, events in self._working.items()]
        return [pair for pair in events if pair[1]] + exited

    def train(self, names, workers=(1, 1), timeout=60):
        def on_event(event):
            if isinstance(event, Ended):
                self.outcomes[event.run] = event.outcome
            self.notes.append(event.message if isinstance(event, Ended) else event.note)

        request, config = ResourceRequest(*workers, 1, 0, timeout), config_of()
        runs = [(Run(name, "", config, 1, None, None), request) for name in names]
        Scheduler(runs, self, lambda: self.nodes, self.stop, on_event, self.request_nodes).run()
        return self


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(scheduler, "_POLL_SECONDS", 0)
    monkeypatch.setattr(scheduler, "_NODES_SECONDS", 0)


def test_six_runs_take_turns_on_two_warm_workers():
    groups = Scripted(lambda name, *_: iter([Ended(name, "done")])).train("abcdef")
    assert groups.outcomes == dict.fromkeys("abcdef", "done")
    assert groups.sizes == [1, 1]


def test_a_lost_worker_is_retried_and_a_failure_is_not():
    def script(name, tries, _):
        lost = name == "always lost" or (name == "lost once" and not tries)
        yield GroupExited("lost") if lost else Ended(name, "failed" if name == "bad" else "done")

    groups = Scripted(script).train(["always lost", "bad", "lost once"])
    assert groups.outcomes == {"always lost": "failed", "bad": "failed", "lost once": "done"}
    assert [groups.tries.count(name) for name in ("always lost", "bad", "lost once")] == [4, 1, 2]


def test_a_run_that_makes_progress_may_be_preempted_any_number_of_times():
    def script(name, tries, _):
        yield Progress(name, "training", saved_step=tries + 1)
        yield GroupExited("lost") if tries < 20 else Ended(name, "done")

    assert Scripted(script).train("a").outcomes == {"a": "done"}


def test_a_range_of_workers_shrinks_and_grows_with_the_cluster():
    def script(name, tries, cluster):
        if tries == 0:
            cluster.nodes = [Node("a", 1, 0)]
            yield GroupExited("a node was lost")
        elif tries == 1:
            cluster.nodes = [Node("a", 1, 0), Node("b", 8, 0)]
            while not cluster.stopping:
                yield Progress(name, "training")
            yield Ended(name, "stopped")
        else:
            yield Ended(name, "done")

    groups = Scripted(script).train("a", workers=(1, 4))
    assert (groups.sizes, groups.outcomes) == ([2, 1, 4], {"a": "done"})


def test_a_run_fails_when_other_jobs_never_leave_room():
    groups = Scripted(lambda *_: iter([GroupExited(unplaced=True)])).train("a", timeout=0)
    assert groups.outcomes == {"a": "failed"}


def test_a_run_fails_when_its_nodes_stay_away():
    def script(name, tries, cluster):
        cluster.nodes = []
        yield GroupExited("a node was lost")

    groups = Scripted(script).train("a", timeout=0)
    assert groups.outcomes == {"a": "failed"}
    assert "max_workers" in groups.notes[-1]


class Growing(Scripted):
    """Starts with a head of no CPUs. Each request brings one node of one CPU, up to `most`."""

    def __init__(self, script, most):
        super().__init__(script, cpus=0)
        self.most = most

    def poll(self, stopping):
        if self.requests[-1] and len(self.nodes) <= self.most:
            self.nodes = [*self.nodes, Node(f"node {len(self.nodes)}", 1, 0)]
        return super().poll(stopping)


def slow(name, *_):
    yield from [Progress(name, "training")] * 10
    yield Ended(name, "done")


def test_runs_start_as_nodes_arrive_and_the_request_shrinks_with_the_queue():
    groups = Growing(slow, most=2).train("abcde")
    assert groups.outcomes == dict.fromkeys("abcde", "done")
    assert groups.sizes == [1, 1]
    assert [len(requests) for requests in groups.requests if requests] == [5, 4, 3, 2, 1]
    assert groups.requests[-1] == []
    (note,) = filter(None, groups.notes)
    assert "5 runs of 1 × (1 CPU)" in note


def test_the_fewest_workers_are_asked_for_together_and_the_rest_singly():
    def script(name, tries, cluster):
        while cluster.sizes[-1] < 3 and not cluster.stopping:
            yield Progress(name, "training")
        yield Ended(name, "stopped" if cluster.sizes[-1] < 3 else "done")

    groups = Growing(script, most=3).train("a", workers=(2, 3))
    assert groups.requests[1] == [ScaleRequest(2, 1, 0), ScaleRequest(1, 1, 0)]
    assert (groups.sizes, groups.outcomes) == ([2, 3], {"a": "done"})


def test_a_job_that_is_stopped_withdraws_its_request_before_its_runs_end():
    def script(name, tries, cluster):
        while not cluster.requests[-1]:
            yield Progress(name, "training")
        cluster.stop.set()
        yield Progress(name, "training")
        yield Ended(name, "failed" if cluster.requests[-1] else "stopped")

    assert Scripted(script, cpus=1).train("ab").outcomes == {"a": "stopped"}

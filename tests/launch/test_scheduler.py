from threading import Event

import pytest

from mrc_dist.launch import scheduler
from mrc_dist.launch.placement import Node, ResourceRequest, ScaleRequest
from mrc_dist.launch.scheduler import Gone, Scheduler
from mrc_dist.training.run import Ended, Progress, Run
from tests.support import config_of


class Scripted:
    """Teams whose try at a run goes as `script(name, tries so far, cluster)` yields."""

    def __init__(self, script, cpus=2):
        self.script, self.nodes, self.stopping = script, [Node("a", cpus, 0)], set()
        self.sizes, self.tries, self.outcomes = [], [], {}
        self.requests, self.notes, self.stop = [[]], [], Event()
        self._working, self._gone = {}, []

    def start(self, team, demand, workers):
        assert not self.requests[-1], "a request would take this team's room"
        self.sizes.append(workers)

    def request(self, requests):
        if requests != self.requests[-1]:
            self.requests.append(requests)

    def give(self, team, run):
        if run:
            self._working[team] = self.script(run.name, self.tries.count(run.name), self)
            self.tries.append(run.name)
        else:
            self._gone.append((team, Gone()))

    def news(self, stopping):
        self.stopping, gone, self._gone = stopping, self._gone, []
        events = [(team, next(events, None)) for team, events in self._working.items()]
        return [pair for pair in events if pair[1]] + gone

    def train(self, names, workers=(1, 1), timeout=60):
        def tell(event):
            if isinstance(event, Ended):
                self.outcomes[event.run] = event.outcome
            self.notes.append(event.message if isinstance(event, Ended) else event.note)

        demand, config = ResourceRequest(*workers, 1, 0, timeout), config_of()
        runs = [(Run(name, "", config, 1, None, None), demand) for name in names]
        Scheduler(runs, self, lambda: self.nodes, self.stop, tell, self.request).run()
        return self


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(scheduler, "_PAUSE", 0)
    monkeypatch.setattr(scheduler, "_NODES_SECONDS", 0)


def test_six_runs_take_turns_on_two_warm_workers():
    teams = Scripted(lambda name, *_: iter([Ended(name, "done")])).train("abcdef")
    assert teams.outcomes == dict.fromkeys("abcdef", "done")
    assert teams.sizes == [1, 1]


def test_a_lost_worker_is_retried_and_a_failure_is_not():
    def script(name, tries, _):
        lost = name == "always lost" or (name == "lost once" and not tries)
        yield Gone("lost") if lost else Ended(name, "failed" if name == "bad" else "done")

    teams = Scripted(script).train(["always lost", "bad", "lost once"])
    assert teams.outcomes == {"always lost": "failed", "bad": "failed", "lost once": "done"}
    assert [teams.tries.count(name) for name in ("always lost", "bad", "lost once")] == [4, 1, 2]


def test_a_run_that_makes_headway_may_be_preempted_any_number_of_times():
    def script(name, tries, _):
        yield Progress(name, "training", saved_step=tries + 1)
        yield Gone("lost") if tries < 20 else Ended(name, "done")

    assert Scripted(script).train("a").outcomes == {"a": "done"}


def test_a_range_of_workers_shrinks_and_grows_with_the_cluster():
    def script(name, tries, cluster):
        if tries == 0:
            cluster.nodes = [Node("a", 1, 0)]
            yield Gone("a node was lost")
        elif tries == 1:
            cluster.nodes = [Node("a", 1, 0), Node("b", 8, 0)]
            while not cluster.stopping:
                yield Progress(name, "training")
            yield Ended(name, "stopped")
        else:
            yield Ended(name, "done")

    teams = Scripted(script).train("a", workers=(1, 4))
    assert (teams.sizes, teams.outcomes) == ([2, 1, 4], {"a": "done"})


def test_a_run_fails_when_other_jobs_never_leave_room():
    teams = Scripted(lambda *_: iter([Gone(unplaced=True)])).train("a", timeout=0)
    assert teams.outcomes == {"a": "failed"}


def test_a_run_fails_when_its_nodes_stay_away():
    def script(name, tries, cluster):
        cluster.nodes = []
        yield Gone("a node was lost")

    teams = Scripted(script).train("a", timeout=0)
    assert teams.outcomes == {"a": "failed"}
    assert "max_workers" in teams.notes[-1]


class Growing(Scripted):
    """Starts with a head of no CPUs. Each request brings one node of one CPU, up to `most`."""

    def __init__(self, script, most):
        super().__init__(script, cpus=0)
        self.most = most

    def news(self, stopping):
        if self.requests[-1] and len(self.nodes) <= self.most:
            self.nodes = [*self.nodes, Node(f"node {len(self.nodes)}", 1, 0)]
        return super().news(stopping)


def slow(name, *_):
    yield from [Progress(name, "training")] * 10
    yield Ended(name, "done")


def test_runs_start_as_nodes_arrive_and_the_request_shrinks_with_the_queue():
    teams = Growing(slow, most=2).train("abcde")
    assert teams.outcomes == dict.fromkeys("abcde", "done")
    assert teams.sizes == [1, 1]
    assert [len(requests) for requests in teams.requests if requests] == [5, 4, 3, 2, 1]
    assert teams.requests[-1] == []
    said = [note for note in teams.notes if note]
    assert said == ["waiting for room; asked the cluster for 5 runs of 1 × (1 CPU)"]


def test_the_fewest_workers_are_asked_for_together_and_the_rest_singly():
    def script(name, tries, cluster):
        while cluster.sizes[-1] < 3 and not cluster.stopping:
            yield Progress(name, "training")
        yield Ended(name, "stopped" if cluster.sizes[-1] < 3 else "done")

    teams = Growing(script, most=3).train("a", workers=(2, 3))
    assert teams.requests[1] == [ScaleRequest(2, 1, 0), ScaleRequest(1, 1, 0)]
    assert (teams.sizes, teams.outcomes) == ([2, 3], {"a": "done"})


def test_a_job_that_is_stopped_withdraws_its_request_before_its_runs_end():
    def script(name, tries, cluster):
        while not cluster.requests[-1]:
            yield Progress(name, "training")
        cluster.stop.set()
        yield Progress(name, "training")
        yield Ended(name, "failed" if cluster.requests[-1] else "stopped")

    assert Scripted(script, cpus=1).train("ab").outcomes == {"a": "stopped"}

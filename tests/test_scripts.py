import shutil
import subprocess
import sys

import pytest

from tests.support.jobs import Job


def test_restarts_after_kills_and_a_full_disk():
    with Job(sys.executable, "-m", "scripts.faults", "--inline", "--kills", 2) as job:
        assert job.finish() == 0
        assert job.output.count("the same result") >= 2


def has_namespaces():
    if not (shutil.which("ip") and shutil.which("unshare")):
        return False
    return not subprocess.run(["unshare", "--net", "--mount", "true"]).returncode


@pytest.mark.ray
@pytest.mark.skipif(not has_namespaces(), reason="needs iproute2, and the right to use it")
def test_a_job_on_two_nodes_survives_the_loss_of_one():
    settings = ["seeds=[1]", "data.segmenter=rjieba", "model.hidden=4", "train.epochs=6"]
    command = ["-m", "scripts.two_nodes", "demo", *settings, "train.checkpoint_every=10"]
    with Job(sys.executable, *command) as job:
        assert job.finish(550) == 0
        assert "refused an output that the second node does not share" in job.output
        assert "ensemble" in job.output


@pytest.mark.ray
@pytest.mark.skipif(not has_namespaces(), reason="needs iproute2, and the right to use it")
def test_a_job_takes_a_cluster_from_no_workers_and_back():
    settings = ["seeds=[1,2]", "data.segmenter=rjieba", "model.hidden=4", "train.max_steps=3"]
    with Job(sys.executable, "-m", "scripts.autoscaling", "demo", *settings) as job:
        assert job.finish() == 0
        assert "asked the cluster for 2 runs of 1 × (1 CPU)" in job.output
        assert "Workers: 0, then 2, then 0." in job.output

import sys

import pytest

from mrc_dist.launch.placement import Node, cpus_to_ask
from scripts.jobs import Job

HEAD, SMALL = Node("head", 0, 0), Node("small", 2, 0)
NEW, NEW_GPU = Node("new", 16, 0, up=False), Node("gpu", 96, 8, up=False)


@pytest.mark.parametrize(
    ("capacity", "free", "most", "core_seconds", "asked"),
    [
        ([HEAD], 0, 99, 9000, 0),
        ([HEAD, NEW, NEW_GPU], 0, 99, 9000, 16),
        ([HEAD, NEW_GPU], 0, 40, 9000, 40),
        ([HEAD, NEW], 0, 1, 9000, 1),
        ([HEAD, NEW], 0, 99, 100, 0),
        ([HEAD, SMALL, NEW], 2, 99, 9000, 16),
        ([HEAD, SMALL, NEW], 2, 99, 1000, 0),
        ([Node("shared", 16, 0), NEW], 12, 99, 9000, 0),
    ],
)
def test_a_larger_node_is_waited_for_only_where_it_pays(capacity, free, most, core_seconds, asked):
    assert cpus_to_ask(capacity, free, most, core_seconds) == asked


@pytest.mark.ray
def test_a_job_takes_the_free_cpus_survives_its_worker_and_gives_them_back(tmp_path):
    sizes = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 4}'}
    with Job(sys.executable, "-m", "tests.launch.on_a_node", tmp_path, environment=sizes) as job:
        assert job.finish() == 0

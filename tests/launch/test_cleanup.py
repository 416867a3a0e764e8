"""The process that outlives a driver, without any Ray."""

import subprocess
import sys

import pytest

DRIVER = """
import os, sys
from mrc_dist.experiment.log_capture import diverted
from mrc_dist.launch.ray.private import _cleaning_up

with diverted(sys.argv[1], streams=True), _cleaning_up(sys.argv[2]):
    {}
"""


@pytest.mark.parametrize(("ending", "lines"), [("os._exit(1)", 1), ("sys.exit(1)", 0)])
def test_it_speaks_only_for_a_driver_that_ended_outside_python(tmp_path, ending, lines):
    (tmp_path / "ray").mkdir()
    command = [sys.executable, "-c", DRIVER.format(ending), tmp_path / "out", tmp_path / "ray"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert said.count("Ray has stopped") == len(said.splitlines()) == lines
    assert not (tmp_path / "ray").exists()

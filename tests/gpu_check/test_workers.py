import os
import subprocess
import time
from contextlib import closing
from functools import partial

import psutil
import pytest

from scripts.gpu_check.report import Report
from scripts.gpu_check.workers import Limits, Pool
from scripts.jobs import wait_for


@pytest.fixture
def check(tmp_path):
    """Returns what passed, and the names of what failed."""
    with closing(Pool(1, tmp_path / "worker", {})) as pool:

        def run(checks, seconds=30):
            report = Report()
            return pool.check(report, checks, Limits(seconds, time.monotonic() + 60)), report.failed

        yield run


def test_an_error_and_a_crash_hide_no_later_check(check, capsys):
    checks = {"first": os.getpid, "error": partial(int, "x"), "warm": os.getpid}
    found, failed = check(checks | {"crash": os.abort, "new": os.getpid})
    assert failed == ["error", "crash"]
    assert found["first"] == found["warm"] != found["new"]
    said = capsys.readouterr().out
    assert "ValueError: invalid literal" in said
    assert "status -6" in said


def test_a_hang_is_reported_with_its_stack_and_leaves_no_process(check, capsys, tmp_path):
    hang = partial(subprocess.run, ["sh", "-c", f"echo $$ >{tmp_path}/child; exec sleep 600"])
    found, failed = check({"hang": hang, "next": partial(abs, -1)}, seconds=2)
    assert (found, failed) == ({"next": 1}, ["hang"])
    assert "subprocess.py" in capsys.readouterr().out.partition("no answer in 2 s")[2]
    child = int((tmp_path / "child").read_text())

    def ended():
        try:
            return psutil.Process(child).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(ended, seconds=60)

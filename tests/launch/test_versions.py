"""The oldest Ray and the pinned one, each in a network namespace, and what is said of others."""

import platform
import re
import runpy
import sys
import tomllib
from importlib import metadata

import pytest

from mrc_dist import libraries
from scripts.jobs import Job
from scripts.ray_versions import OLDEST, PINNED, with_ray
from tests.support import ROOT, arguments
from tests.support.namespaces import needs_namespaces


@pytest.mark.ray
@needs_namespaces
def test_a_submitted_job_has_equal_losses_on_both_and_shows_in_the_dashboard():
    settings = ["seeds=[1,2]", "data.segmenter=rjieba", "model.hidden=4", "train.max_steps=3"]
    command = ["-m", "scripts.ray_versions", "demo", *settings, "train.log_every=1"]
    with Job(sys.executable, *command, environment={"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}) as job:
        assert job.finish() == 0
        assert "All 6 losses of 2 runs are equal" in job.output
        for version in (OLDEST, PINNED):
            listed = job.output.partition(f"Ray {version} lists:\n")[2].splitlines()[:3]
            assert sorted(map(str.strip, listed)) == [
                "Train run mrc-group-0: FINISHED",
                "task mrc-group-0 trains seed-1: FINISHED",
                "task mrc-group-0 trains seed-2: FINISHED",
            ]


@pytest.mark.ray
@needs_namespaces
@pytest.mark.parametrize("version", [OLDEST, PINNED])
def test_a_private_ray_contacts_nothing(tmp_path, tiny, version):
    settings = tiny | {"output": tmp_path, "resources.workers": 2}
    as_a_user = ["env", "-u", "CI", "-u", "PYTEST_CURRENT_TEST"]  # which silence some telemetry
    watched = [*as_a_user, "unshare", "--net", sys.executable, "-m", "tests.launch.watched"]
    run = [sys.executable, "-m", "mrc_dist", "run", "demo", *arguments(settings)]
    another = {"RAY_API_SERVER_ADDRESS": "http://192.0.2.1:8265"}  # as for `ray job submit`
    with Job(*watched, *run, environment=with_ray(version) | another) as job:
        assert job.finish() == 0
        assert "0 packets left, and the dashboard's port had 0 calls." in job.output.splitlines()
    (log,) = tmp_path.glob("logs/*")
    assert "Training seed-1." in log.read_text()
    assert "Failed to query" not in log.read_text()


@pytest.mark.parametrize("version", ["2.9.3", "2.54.1", "3.0.0.dev0"])
@pytest.mark.parametrize("command", ["run", "doctor"])
def test_another_ray_gets_one_message_that_names_an_image(
    mrc, monkeypatch, tmp_path, command, version
):
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: version if n == "ray" else installed(n))
    (message,) = mrc(command, "demo", f"output={tmp_path}/out").err.splitlines()
    assert f"this is {version}" in message
    assert f"rayproject/ray:{PINNED}-py311" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("minor", ["10", "14"])
def test_another_python_gets_one_message_that_names_an_image(monkeypatch, capsys, minor):
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", minor, "0"))
    with pytest.raises(SystemExit, match="2"):
        runpy.run_module("mrc_dist")
    (message,) = capsys.readouterr().err.splitlines()
    assert f"this is 3.{minor}" in message
    assert libraries.IMAGE in message


def test_pip_admits_the_same_rays():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"ray[default,serve,train]>={OLDEST.removesuffix('.0')},<3" in project["dependencies"]


def test_nothing_private_is_imported_from_ray():
    for path in (ROOT / "mrc_dist/launch/ray").glob("*.py"):
        assert not re.search(r"\bray(\.\w+)*(\.| import )_", path.read_text()), path

import json
import re
import subprocess
import sys

import pytest

from scripts.benchmarks.__main__ import ROWS
from scripts.jobs import Job
from tests.support import ROOT
from tests.support.namespaces import needs_namespaces


@pytest.fixture(scope="module")
def faults():
    """What one short run of the script prints."""
    sample = ["--kills", 2, "--damages", 12]
    with Job(sys.executable, "-m", "scripts.faults", "--inline", *sample) as job:
        assert job.finish() == 0
        return job.output


@pytest.mark.slow
def test_a_restart_after_a_kill_gives_the_unbroken_result(faults):
    assert "kill 1, preparation: the same result" in faults
    assert "kill 2, checkpoint writing: the same result" in faults


@pytest.mark.slow
def test_damaged_files_are_mended_or_refused_with_a_remedy_that_works(faults):
    assert faults.count(": mended") + faults.count(": remedied") == 12


@pytest.mark.slow
def test_a_restart_after_a_full_disk_gives_the_unbroken_result(faults):
    if "no tmpfs could be mounted" in faults:
        pytest.skip("needs the right to mount a tmpfs")
    assert "full disk: the same result" in faults


@pytest.mark.ray
@needs_namespaces
def test_a_job_on_two_nodes_survives_the_loss_of_one():
    settings = ["seeds=[1]", "data.segmenter=rjieba", "model.hidden=4", "train.epochs=6"]
    command = ["-m", "scripts.two_nodes", "demo", *settings, "train.checkpoint_every=10"]
    with Job(sys.executable, *command) as job:
        assert job.finish() == 0
        assert "refused an output" in job.output
        assert "killed the second node" in job.output
        assert re.search(r"^seed 1 +\d+\.\d\d ", job.output, re.MULTILINE)


@pytest.mark.ray
@needs_namespaces
def test_a_job_takes_a_cluster_from_no_workers_and_back():
    settings = ["seeds=[1,2]", "data.segmenter=rjieba", "model.hidden=4", "train.max_steps=3"]
    with Job(sys.executable, "-m", "scripts.autoscaling", "demo", *settings) as job:
        assert job.finish() == 0
        assert "2 runs of 1 × (1 CPU)" in job.output
        assert "Workers: 0, then 2, then 0." in job.output


def test_the_covid_files_need_no_test_tools_and_replace_nothing(tmp_path):
    question = {"id": 1, "question": "When?", "answers": [{"text": "nine"}]}
    articles = [{"paragraphs": [{"context": "At nine.", "qas": [question]}]}] * 31
    (tmp_path / "articles.json").write_text(json.dumps({"data": articles}))
    script = "import runpy, sys; sys.modules.update(docx=None, reportlab=None); "
    script += "runpy.run_module('scripts.answers.sheets', run_name='__main__')"
    command = [sys.executable, "-c", script, tmp_path / "articles.json", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "When?" in (tmp_path / "test.csv").read_text()
    assert b"exists already" in subprocess.run(command, cwd=ROOT, capture_output=True).stderr


def test_no_script_needs_the_tests():
    names_them = re.compile(r"\b(from|import) tests\b|[\"']tests[./]")
    scripts = (ROOT / "scripts").rglob("*.py")
    assert [path.name for path in scripts if names_them.search(path.read_text("utf-8"))] == []


def test_the_manual_reports_every_benchmark():
    pages = "".join((ROOT / "docs" / n).read_text("utf-8") for n in ("performance.md", "memory.md"))
    assert [row for row in ROWS if f"{row.__name__}`" not in pages] == []

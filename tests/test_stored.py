"""What released versions stored must open for good. Never regenerate the files in `stored`."""

import json
import tarfile

import pytest

import mrc_dist
from mrc_dist.tasks import TASKS
from tests.support import ROOT, logged, read_lines, train


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """For each task an export, its answers, and an experiment that stopped after step 2 of 4."""
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("task", TASKS)
def test_format_1(stored, task):
    folder = stored / task
    found = mrc_dist.load(folder / "export", device="cpu").predict(folder / "rows.jsonl")
    for now, then in zip(found, read_lines(folder / "answers.jsonl"), strict=True):
        assert now["probability"] == pytest.approx(then["probability"], rel=1e-3)
    before = sorted(folder.glob("stopped/prepared/*"))
    assert train(folder / "stopped", recipe=folder / "config.yaml")["complete"]
    assert sorted(folder.glob("stopped/prepared/*")) == before
    expected = json.loads((folder / "losses.json").read_text())
    assert logged(folder / "stopped") == pytest.approx(expected, abs=1e-4)

import csv
import json
import shutil

import pytest

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.experiment.results import select
from mrc_dist.reports.table import grids
from tests.config.test_loading import load
from tests.support import SAMPLES, arguments


def cell(head, shots, lr, dev, test, complete=True):
    return {
        "settings": {"head": head, "data.shots": shots, "train.lr": lr},
        "path": f"{head}-{shots}-{lr}",
        "complete": complete,
        "missing": [],
        "runs": [{}],
        "mean": {"dev": {"f1": dev}, "test": {"f1": test}},
        "std": {},
    }


def test_dev_picks_and_test_reports():
    cells = [
        *(cell("a", 16, 1, dev=10, test=90), cell("a", 16, 2, dev=11, test=20)),
        *(cell("b", 16, 1, dev=30, test=35), cell("b", 16, 2, dev=30, test=99)),
        *(cell("a", 64, 1, dev=40, test=41), cell("a", 64, 2, dev=99, test=99, complete=False)),
    ]
    selected = select(cells, ["train.lr"], "f1", baseline="head=a")
    assert [one["path"] for one in selected] == ["a-16-2", "b-16-1", "a-64-1"]
    assert selected[1]["gain"]["test"] == {"f1": 35 - 20}  # over the baseline's own best rate
    results = {"metrics": ["f1"], "cells": cells, "select": ["train.lr"], "selected": selected}
    first, every_cell = grids(results).values()
    assert first.headers[:4] == [
        "head",
        "train.lr, 16 shots",
        "dev f1, 16 shots",
        "test f1, 16 shots",
    ]
    assert first.rows == [
        ["a", "2", "11.00", "20.00", "1", "40.00", "41.00"],
        ["b", "1", "30.00 (+19.00)", "35.00 (+15.00)", "", "", ""],
    ]
    assert len(every_cell.rows) == 4


def test_a_search_from_the_command_line(mrc, tmp_path, tmp_path_factory, tiny):
    sweep = {"sweep.train.lr": [1e-9, 0.02], "output": tmp_path, "data.test": tiny["data.dev"]}
    sweep["data.dev"] = SAMPLES / "multidoc.dev.jsonl"  # enough to calibrate on
    command = ["run", "demo", "--inline", *arguments(tiny | sweep)]
    assert "With the best" not in mrc(*command).out
    plain = shutil.copytree(tmp_path, tmp_path_factory.mktemp("plain") / "copy")
    ended = mrc(*command, "select=train.lr")
    assert "step" not in ended.err  # nothing is trained again
    results = json.loads((tmp_path / "results.json").read_text())
    best = max(results["cells"], key=lambda one: one["mean"]["dev"]["rouge_l"])
    assert [one["path"] for one in results["selected"]] == [best["path"]] == ["train.lr=0.02"]
    leading = ended.out.partition("All cells")[0]
    assert f"{best['mean']['test']['rouge_l']:.2f}" in leading
    assert "1e-09" not in leading
    assert (tmp_path / "results.md").read_text().startswith("## With the best train.lr")
    rows = csv.DictReader((tmp_path / "results.csv").open(encoding="utf-8-sig"))
    assert [row["selected"] for row in rows] == ["False", "True"]
    page = (tmp_path / "report.html").read_text()
    assert page.index('"name": "train.lr=0.02 (selected)"') < page.index('"name": "train.lr=1e-09"')
    answers = [
        mrc_dist.load(one).predict(tiny["data.dev"]) for one in (tmp_path, tmp_path / best["path"])
    ]
    assert answers[0] == answers[1]
    assert "confidence" in answers[0][0]
    (pair,) = json.loads(mrc("compare", tmp_path / "train.lr=1e-09", tmp_path, "--json").out)[
        "pairs"
    ]
    assert pair["b"].endswith(best["path"])
    (pair,) = json.loads(mrc("compare", plain, tmp_path, "--json").out)["pairs"]
    assert pair["a"] == str(plain / best["path"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("select=train.lr", "Add 'sweep.train.lr="),
        ("select=seeds", "The sweep has none"),
        ("select=a,b sweep.train.lr=[1,2]", "needs brackets"),
        ("select=lr sweep.train.lr=[1,2]", "Did you mean train.lr?"),
        ("select=data.dev sweep.data.dev=[a,b]", "different dev sets"),
        ("select=data.train sweep.data.train=[a,b] data.dev=null", "different dev sets"),
    ],
)
def test_mistakes(overrides, message):
    with pytest.raises(UserError, match=message):
        load("demo", *overrides.split())

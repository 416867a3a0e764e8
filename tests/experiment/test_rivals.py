"""The rule's row, and whether an ensemble's gains could be chance."""

import csv
import json

import pytest

import mrc_dist
from mrc_dist.evaluation.rivals import Rivals
from mrc_dist.tasks import task_named
from tests.support import REAL, read_lines, real_data, train, write_lines


def test_a_steady_gain_is_told_from_an_unsteady_one():
    scorer = task_named("multidoc").scorer
    right, wrong, rivals = {"answer": "a"}, {"answer": "b"}, Rivals(scorer, unreadable=10)
    for number in range(90):
        example = {"reference": scorer.plain_reference("", ["a"])}
        example["rule"] = right if number >= 46 else wrong
        rivals.add(
            example, [wrong, right if number < 45 else wrong], right if number < 45 else wrong
        )
    against = rivals.against()
    assert (against["rule"]["rouge_l"], against["rule"]["questions"]) == (44, 100)
    # Each is about two standard errors of the paired differences wide, on either side.
    assert against["over_rule"]["difference"] == pytest.approx(1)
    assert against["over_rule"]["interval"] == pytest.approx([-17.5, 19.5], abs=2.5)
    assert against["over_members"]["difference"] == pytest.approx(22.5)
    assert against["over_members"]["interval"] == pytest.approx([17.6, 27.4], abs=1)


def test_every_table_has_the_rule_and_the_gains(trained, tiny, tmp_path):
    lines = [
        {"id": row["question_id"], "answer": max(row["documents"][0]["paragraphs"], key=len)}
        for row in read_lines(tiny["data.dev"])
    ]
    rule = mrc_dist.evaluate(write_lines(tmp_path / "rule.jsonl", lines), tiny["data.dev"])[
        "rouge_l"
    ]
    (cell,) = json.loads((trained / "results.json").read_text())["cells"]
    ensemble, mean = cell["ensemble"]["dev"]["rouge_l"], cell["mean"]["dev"]["rouge_l"]
    with open(trained / "results.csv", encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    found = [float(row[f"dev_rouge_l_{name}"]) for name in ("rule", "over_rule", "over_members")]
    assert found == pytest.approx([rule, ensemble - rule, ensemble - mean], abs=1e-4)
    for name in ("results.md", "results.tex", "report.html"):
        text = (trained / name).read_text("utf-8")
        assert all(part in text for part in (f"{rule:.2f}", f"{ensemble - rule:+.2f}", "be chance"))


def test_cells_on_other_questions_have_a_rule_each(tmp_path, tiny):
    def names(folder, sweep):
        train(
            tmp_path / folder,
            {k: v for k, v in tiny.items() if k != "data.dev"},
            {"train.max_steps": 0, "sweep": sweep},
        )
        rows = (tmp_path / folder / "results.md").read_text("utf-8").split("\n\n")[0].splitlines()
        return [row.split(" | ")[0][2:] for row in rows[2:]]

    assert names("same", {"model.answer_words": [2, 3]}) == ["2", "3", "rule"]
    files = [{"name": split, "data.dev": tiny[f"data.{split}"]} for split in ("dev", "train")]
    assert names("other", {"on": files})[2:] == ["rule, for dev", "rule, for train"]


@real_data
@pytest.mark.slow
def test_the_rule_and_the_ceiling_of_dureaders_dev_sample(tmp_path, tiny):
    dev = {"data.dev": REAL / "dureader/*.dev.json", "data.test": None, "train.max_steps": 0}
    assert round(train(tmp_path, tiny, dev)["against"]["dev"]["rule"]["rouge_l"], 1) == 36.3
    lost = json.loads((tmp_path / "main/analysis/dev.json").read_text())["lost"]
    assert 8 < lost["no matching span"] < 12

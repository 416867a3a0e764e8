"""The docs' commands, as written."""

import os
import re
import sys

import pytest

from mrc_dist.config.recipes import recipe_names
from mrc_dist.tasks import TASKS, Task
from tests.support import ROOT, SAMPLES
from tests.support.jobs import Job

PAGES = [ROOT / "README.md", SAMPLES / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


def shell(folder, script):
    own = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    with Job("env", "-C", folder, "bash", "-ec", script, environment=own) as job:
        assert job.finish() == 0
        return job.output


@pytest.mark.ray
def test_the_tutorial(tmp_path):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "app.py").write_text(blocks("tutorial.md", "python")[0], "utf-8")
    output = shell(tmp_path, "".join(blocks("tutorial.md", "sh")) + "python app.py")
    guide = (SAMPLES / "guide/documents/towns-1.md").read_text("utf-8")
    assert output.splitlines()[-1] == re.findall(r"\d+元", guide)[0]
    assert all(
        said in output for said in ("that hold the answer", "towns-1.md, characters", "B − A")
    )


def test_a_head_from_outside_the_package(mrc, tmp_path):
    (code,) = blocks("extending.md", "python")
    assert code.count("\n") < 40
    (tmp_path / "pooled.py").write_text(code)
    assert "95% interval" in shell(tmp_path, "".join(blocks("extending.md", "sh")))
    (tmp_path / "pooled.py").unlink()
    cell, questions = (
        tmp_path / "runs/heads/model.type=pooled_Pooled",
        SAMPLES / "extractive.test.jsonl",
    )
    predict = ["predict", cell, questions, "-o", tmp_path / "out", "--submission"]
    assert "add --trust-code" in mrc(*predict).err
    assert "pooled" not in sys.modules
    assert mrc(*predict, "--trust-code").status == 0
    assert (tmp_path / "out").read_bytes() == (cell / "submission.test.json").read_bytes()


def test_every_key_and_recipe_is_documented():
    text = (ROOT / "docs/configuration.md").read_text("utf-8")
    keys = {key for task in TASKS for key in Task(task).config_type.dotted_fields()}
    assert [name for name in sorted(keys) + recipe_names() if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

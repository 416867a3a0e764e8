"""The docs' commands, as written."""

import csv
import os
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

import mrc_dist
from mrc_dist.saved_models.auto import Parts
from mrc_dist.serving.feedback import FeedbackSheet
from mrc_dist.tasks import TASKS, config_type
from scripts.jobs import Job
from tests.support import ROOT, SAMPLES, train, write_lines

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    SAMPLES / "README.md",
    *(ROOT / "docs").glob("*.md"),
]
PRINT_ARGUMENTS = r"""mrc() { printf '%s\0' "$@"; echo; }; """


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


@pytest.fixture
def follow(mrc, tmp_path, monkeypatch):
    """Runs a page's shell blocks in `tmp_path`, and returns what `mrc` printed.

    bash writes the files and splits the arguments. Each `mrc` command then runs in this process
    and inline, which saves the seconds that imports and Ray would take every time.
    """
    monkeypatch.chdir(tmp_path)

    def run(page):
        script = PRINT_ARGUMENTS + "".join(blocks(page, "sh"))
        printed = ""
        for line in subprocess.check_output(["bash", "-ec", script], encoding="utf-8").splitlines():
            command = line.split("\0")[:-1]
            if command[0] in ("prepare", "run") and "--inline" not in command:
                command.append("--inline")
            ended = mrc(*command)
            assert ended.status == 0, ended.err
            printed += ended.out + ended.err
        return printed

    return run


@pytest.fixture
def tutorials_files(tmp_path, auto_parts, tiny_auto):
    """The bundled sample stands in for the user's files, and tiny BERTs for the models."""
    shutil.copytree(SAMPLES / "guide/documents", tmp_path / "documents")
    rows = [*csv.reader((SAMPLES / "guide/questions.csv").read_text("utf-8").splitlines()[1:])]
    for name, part in {"feedback.csv": rows[:30], "test.csv": rows[30:90]}.items():
        sheet = FeedbackSheet(tmp_path / name, ["documents"])
        sheet.add("谁赢了世界杯")
        for question, answer in part:
            sheet.add(question, answer, answer)
    shutil.copytree(tiny_auto, tmp_path / "auto")
    for tiny, name in zip(auto_parts[:3], Parts(), strict=False):
        shutil.copytree(tiny, tmp_path / name)


def check_tutorial(printed):
    for expected in (
        "that hold the answer",
        "before and after training",
        "95% interval",
        "confidence from",
    ):
        assert expected in printed
    assert printed.splitlines()[-1].startswith("No sure answer: ")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")  # of a precision that a tiny BERT cannot reach
def test_the_tutorial_inline(follow, tutorials_files, capfd):
    printed = follow("tutorial.md")
    exec(blocks("tutorial.md", "python")[0], {})
    check_tutorial(printed + capfd.readouterr().out)


@pytest.mark.ray
def test_the_tutorial_in_a_shell_with_ray(tutorials_files, tmp_path):
    (tmp_path / "app.py").write_text(blocks("tutorial.md", "python")[0], "utf-8")
    script = "".join(blocks("tutorial.md", "sh")) + "python app.py"
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    with Job("env", "-C", tmp_path, "bash", "-ec", script, environment=path) as job:
        assert job.finish() == 0
        check_tutorial(job.output)


def test_the_documents_recipe_learns_its_templated_sample(tmp_path):
    guide = SAMPLES / "guide"
    data = {"data.train": guide / "questions.csv", "data.corpus": guide / "documents"}
    data |= {"data.columns": {"question": "问题", "answer": "答案"}, "seeds": 1}
    train(tmp_path, data, {"train.keep": "last"}, recipe="documents")  # dev is at its best early
    best = mrc_dist.load(tmp_path).ask("鹤岩镇门票多少钱", guide / "documents")["answers"][0]
    text = (guide / "documents/towns-1.md").read_text("utf-8")
    assert text[best["start"] : best["end"]] == best["answer"] == re.findall(r"\d+元", text)[0]


def test_a_head_from_outside_the_package(follow, mrc, tmp_path):
    (code,) = blocks("extending.md", "python")
    assert code.count("\n") < 40
    (tmp_path / "pooled.py").write_text(code)
    assert "95% interval" in follow("extending.md")
    # From here on, the only copy of the code is the one inside the model.
    del sys.modules["pooled"]
    shutil.rmtree(tmp_path / "runs/heads/prepared")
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


def test_every_key_is_documented():
    text = (ROOT / "docs/settings.md").read_text("utf-8")
    keys = {key for task in TASKS for key in config_type(task).dotted_fields()}
    assert [name for name in sorted(keys) if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def headings(path):
        titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not heading or heading in headings(target)


@pytest.mark.slow
def test_a_model_and_a_task_need_only_new_files(tmp_path):
    for folder in ("mrc_dist", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copytree(ROOT / "docs/examples/topic", tmp_path / "mrc_dist/tasks/topic")
    (model,) = blocks("development.md", "python")
    (tmp_path / "mrc_dist/tasks/multidoc/models/tagger.py").write_text(model)
    questions = {"Is it raining?": "weather", "What does it cost?": "price", "Any soup?": "food"}
    rows = [{"question": question, "answer": topic} for question, topic in questions.items()]
    write_lines(tmp_path / "topics.jsonl", rows)
    data = "{train: topics.jsonl, dev: topics.jsonl, vectors: random, min_count: 1}"
    recipe = f"task: topic\nseeds: [1, 2]\ndata: {data}\ntrain: {{epochs: 20, lr: 0.02}}"
    (tmp_path / "topic.yaml").write_text(recipe)
    script = """
        import mrc_dist
        quick = {"resources.cpus_per_worker": 1, "data.segmenter": "rjieba"}
        results = mrc_dist.run("topic.yaml", quick, inline=True)
        assert results["cells"][0]["ensemble"]["dev"]["accuracy"] == 100
        (answer,) = mrc_dist.load("runs/topic").predict([{"question": "Is it raining?"}])
        assert answer["answer"] == "weather"
        scores = mrc_dist.evaluate("runs/topic/main/predictions.dev.jsonl", "topics.jsonl")
        assert scores["accuracy"] == 100
        quick |= {"model.type": "tagger", "seeds": 1, "train.max_steps": 2}
        assert mrc_dist.run("demo", quick, inline=True)["cells"][0]["complete"]
    """
    with Job("env", "-C", tmp_path, sys.executable, "-c", textwrap.dedent(script)) as job:
        assert job.finish() == 0

import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html

from tests.support import PAPER_TASKS, SAMPLES, arguments, read_lines, train, write_lines

HOSTILE = "</script><script>document.title='lost'</script><b id=lost>[bold]**=1+1** 😀"
QUICK = ("multidoc", "opinion")  # between them, they show every part of the page


@pytest.mark.parametrize(
    "task", [pytest.param(t, marks=[] if t in QUICK else pytest.mark.slow) for t in PAPER_TASKS]
)
def test_the_report_in_a_browser(browser, tmp_path, small, task):
    recipe, settings = small(task)
    rows = read_lines(settings["data.dev"])
    rows[0]["question"] = HOSTILE + rows[0]["question"]
    changes = {"data.dev": write_lines(tmp_path / "dev.jsonl", rows), "seeds": [1, 2]}
    settings = {key: value for key, value in settings.items() if key != "data.shots"}
    cell = train(tmp_path, settings, changes, {"sweep": {"data.shots": [3, 5]}}, recipe=recipe)
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    text = page.inner_text("body")
    assert f"{next(iter(cell['ensemble']['dev'].values())):.2f}" in text
    assert all(
        part in text for part in (HOSTILE, "95% interval", "members are added", "by examples")
    )
    assert ("Confusion matrix" in text) == (task == "opinion")
    assert ("Why answers were missed" in text) == (task in ("multidoc", "extractive"))
    assert bool(page.locator(".passage .shade").count()) == (task in ("multidoc", "extractive"))
    page.select_option("select", "data.shots=5")
    assert page.locator("article").count() == 6
    page.fill("input[type=search]", "[BOLD]")
    assert page.locator("article").count() == 1
    assert (page.locator("#lost").count(), errors, len(requests)) == (0, [], 1)

    events = EventAccumulator(str(tmp_path / "data.shots=3/seed-1")).Reload()
    shown = events.Tensors("dev/answers/text_summary")[0].tensor_proto.string_val[0]
    assert "&lt;b id=lost&gt;[bold]**=1+1**" in markdown_to_safe_html(shown)


def test_precision_against_coverage_in_a_browser(browser, tmp_path, small):
    recipe, settings = small("opinion")
    train(tmp_path, settings, {"data.dev": SAMPLES / "opinion.dev.jsonl"}, recipe=recipe)
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("section:has-text('Precision against coverage') polyline").count() == 2
    assert "Fitted on 100 questions" in page.inner_text("body")


def test_the_audit_and_why_answers_are_missed(mrc, tmp_path, tiny):
    def question(number, *paragraphs):
        pages = [{"paragraphs": list(paragraphs)}]
        asked = {"id": number, "question": "red fox", "question_type": "ENTITY"}
        return asked | {"documents": pages, "answer": "zzz"}

    rows = [question(1, "red fox", "zzz"), question(2, "red fox a b zzz"), question(3, "zzz")]
    path = write_lines(tmp_path / "a.jsonl", rows)
    changes = {
        "data.train": path,
        "data.dev": path,
        "data.dev_passages": "best",
        "data.passage_words": 3,
    }
    printed = mrc("prepare", "demo", *arguments(tiny | changes), f"output={tmp_path}").out
    assert "holds 3 of its questions" in printed
    assert "would score rouge_l 33.33" in printed
    train(tmp_path, tiny, changes, {"train.max_steps": 0})
    misses = [line.get("missed") for line in read_lines(tmp_path / "main/analysis/dev.jsonl")]
    assert misses == ["passage not read", "passage not read", None]


def test_a_result_says_what_made_it(trained):
    run = json.loads((trained / "results.json").read_text())["cells"][0]["runs"][1]
    assert (run["config"]["model.hidden"], run["config"]["seeds"]) == (5, [2])
    assert run["data"].keys() == {"data.train", "data.dev", "data.test"}
    assert run["software"].keys() >= {"code", "python", "torch", "deepspeed", "mrc-dist"}
    assert run["hardware"]["threads"] == 1

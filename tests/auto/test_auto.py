import json
import shutil

import pytest

import mrc_dist
from tests.support import ROOT, SAMPLES
from tests.support.auto import save_auto

pytestmark = pytest.mark.usefixtures("reads_here")

GUIDE, QUESTION = SAMPLES / "guide/documents", "鹤岩镇门票多少钱"
SHEET = SAMPLES / "guide/questions.csv", "--columns={question: 问题, answer: 答案}"


def assert_quoted(answer):
    text, around = open(answer["file"], encoding="utf-8").read(), answer["evidence"]  # noqa: SIM115
    assert text[answer["start"] : answer["end"]] == answer["answer"]
    assert text[around["start"] : around["end"]] == around["text"]
    assert around["start"] <= answer["start"] < answer["end"] <= around["end"]


def test_ask_and_predict_quote_the_same(tiny_auto):
    model = mrc_dist.load(tiny_auto)
    answers = model.ask(QUESTION, GUIDE, min_probability=0)["answers"]
    (line,) = model.predict([QUESTION], corpus=GUIDE, top=3)
    assert line["answers"] == answers != []
    assert [one["probability"] for one in answers] == sorted(
        (one["probability"] for one in answers), reverse=True
    )
    for answer in answers:
        assert_quoted(answer)


def test_a_row_may_bring_its_own_passage(tiny_auto):
    context = "\n\n".join(f"The market is in town {n}. " * 5 for n in range(9))
    rows = [{"question": "Where is the market?", "context": text} for text in (context, " ", "…")]
    line, *empty = mrc_dist.load(tiny_auto).predict(rows)
    assert context[line["start"] : line["end"]] == line["answer"] != ""
    assert line["answer"] in line["evidence"]["text"]
    assert [one["answer"] for one in empty] == ["", ""]


def test_without_a_sure_answer_it_gives_the_nearest_passages(tmp_path, mrc, auto_parts):
    unsure = save_auto(tmp_path / "unsure", auto_parts, least=1)
    result = json.loads(mrc("ask", unsure, QUESTION, GUIDE, "--json").out)
    model = mrc_dist.load(unsure)
    assert (result["answers"], result["nearest"]) == ([], model.search(QUESTION, GUIDE, top=3))
    printed = mrc("ask", unsure, QUESTION, GUIDE).out
    assert printed.startswith("No sure answer.") and printed.count("Nearest: ") == 3
    (line,) = model.predict([QUESTION], corpus=GUIDE)
    assert (line["answer"], line["evidence"], line["nearest"]) == (None, None, result["nearest"])


def test_a_reader_can_be_replaced_or_left_out(tmp_path, mrc, auto_parts, tiny_auto, trained):
    def findings(model):
        answering = model.answering(model.retriever([GUIDE], "utf-8", None, None, None), None)
        ((reading, _),) = answering.lines([model.asked(QUESTION)])
        return reading.average

    without = save_auto(tmp_path / "without", auto_parts._replace(reader=None))
    assert not len(findings(mrc_dist.load(without))["spans"])
    assert len(findings(mrc_dist.load(without, reader=trained))["spans"])
    (answer, *_) = mrc_dist.load(without).ask(QUESTION, GUIDE)["answers"]
    assert answer["answer"] == answer["evidence"]["text"]
    for arguments, cause in {
        (tiny_auto, "--reader", tiny_auto / "reranker"): "A reader is an extractive",
        (trained, "--reader", trained): "Only auto takes",
        (tiny_auto, "--with", trained): "cannot be averaged",
        (trained, "--reranker", tiny_auto): "holds several models",
    }.items():
        assert cause in mrc("ask", arguments[0], QUESTION, GUIDE, *arguments[1:]).err


def test_a_damaged_folder_is_named(tmp_path, mrc, tiny_auto):
    record = shutil.copytree(tiny_auto, tmp_path / "copy") / "auto.json"
    record.write_bytes(record.read_bytes().replace(b'"least": 1e-09', b'"least": 1e-08'))
    assert "auto.json is damaged" in mrc("ask", record.parent, QUESTION, GUIDE).err


@pytest.mark.slow
def test_a_calibration_goes_with_its_models_into_onnx(
    tmp_path, mrc, tiny_auto, auto_parts, trained
):
    careful, onnx = tmp_path / "careful", tmp_path / "onnx"
    options = "--corpus", GUIDE, "--reranker", auto_parts.reranker, "-o", careful
    assert mrc("calibrate", tiny_auto, *SHEET, *options).status == 0
    assert mrc("export", careful, onnx).status == 0
    assert (onnx / "reader/member-1/encoder.onnx").exists()
    one, other = (mrc_dist.load(name).ask(QUESTION, GUIDE) for name in (careful, onnx))
    assert "caveat" not in one | other
    assert one["answers"][0]["confidence"] == pytest.approx(
        other["answers"][0]["confidence"], abs=0.01
    )
    assert "another reader" in mrc_dist.load(onnx, reader=trained).ask(QUESTION, GUIDE)["caveat"]
    assert (
        "calibration is left out"
        in mrc("export", onnx, tmp_path / "other", "--format=mrc", "--reader", trained).err
    )


@pytest.mark.slow
def test_the_real_models_answer_at_the_length_that_is_needed(tmp_path):
    steps = (
        "To set a package to hold, do this:\n\n1. Open a shell as root.\n2. Run apt-mark hold NAME."
    )
    (tmp_path / "apt.md").write_text(f"# Holding packages\n\n{steps}\n")
    model, documents = mrc_dist.load("auto"), [ROOT / "docs/examples/my-documents", tmp_path]

    def answers(question):
        return [one["answer"] for one in model.ask(question, *documents)["answers"]]

    assert answers("How long is the warranty?") == ["three years"]
    assert answers("How do I set a package to hold with apt?") == [steps]
    assert (
        "citric acid, leave it for an hour, and rinse twice." in answers("How do I descale it?")[0]
    )
    assert answers("Who won the World Cup in 2018?") == []

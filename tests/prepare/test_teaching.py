"""`train.teacher` and `data.unlabelled`."""

import functools
import json
import shutil

import numpy as np
import pytest
import torch

import mrc_dist
from mrc_dist.inference.ensemble import Ensemble
from mrc_dist.launch import Launcher
from mrc_dist.prepare import conversion
from scripts.gpu_check.encoders import save_encoder
from tests.support import (
    PAPER_TASKS,
    SAMPLES,
    arguments,
    parts,
    read_lines,
    same_weights,
    train,
    weights,
    write_lines,
)

LABELS = ("answer", "answers", "labels", "yesno_answers", "entity_answers")


@pytest.fixture(scope="module")
def teachers(tmp_path_factory, small):
    @functools.cache
    def of(task):
        recipe, settings = small(task)
        output = tmp_path_factory.mktemp("teacher")
        train(output, settings, {"seeds": [1, 2], "train.min_steps": 12}, recipe=recipe)
        return str(output)

    return of


@pytest.fixture
def asked(monkeypatch):
    """The questions that any teacher reads."""
    questions, read = [], Ensemble.readings

    def noting(self, examples):
        examples = list(examples)
        questions.extend(next(iter(one.values()))["question_text"] for one in examples)
        return read(self, iter(examples))

    monkeypatch.setattr(Ensemble, "readings", noting)
    return questions


def rows_of(task, first=6, stop=12, without=LABELS):
    rows = read_lines(SAMPLES / f"{task}.train.jsonl")[first:stop]
    return [{key: value for key, value in row.items() if key not in without} for row in rows]


def averages(model, path):
    loaded = mrc_dist.load(model)
    readings = loaded.ensemble.read(loaded.records([str(path)], "utf-8", None))
    return [reading.average for reading in readings]


def distance(ones, others):
    """The mean share of the probability that lies elsewhere."""
    (key,) = ones[0].keys() & {"start", "classes", "candidates"}
    return np.mean([abs(a[key] - b[key]).sum() / 2 for a, b in zip(ones, others, strict=True)])


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_a_student_learns_the_ensembles_probabilities_without_a_label(
    task, small, teachers, tmp_path
):
    recipe, settings = small(task)
    questions = write_lines(tmp_path / "questions.jsonl", rows_of(task))
    settings = settings | {"data.train": None, "data.unlabelled": questions, "seeds": [3]}
    settings |= {"train.teacher": teachers(task), "model.dropout": 0, "train.lr": 5e-3}
    if task == "extractive":
        settings["model.kl"] = "none"
    train(tmp_path / "start", settings, {"train.max_steps": 1}, recipe=recipe)
    train(tmp_path / "student", settings, {"train.min_steps": 40}, recipe=recipe)
    wanted = averages(teachers(task), questions)
    before, after = (averages(tmp_path / name, questions) for name in ("start", "student"))
    assert distance(after, wanted) < distance(before, wanted) / 2


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_the_loss_weighs_the_teachers_against_the_labels(task, small, teachers, tmp_path):
    recipe, settings = small(task)
    if task == "selection":  # without a teacher, only this model has a cross-entropy
        settings = settings | {"model.type": "cross_encoder"}
        settings["model.encoder"] = small("extractive")[1]["model.encoder"]

    def loss(**more):
        reader, _, examples, _ = parts(tmp_path, recipe, settings, more)
        torch.manual_seed(0)
        model = reader.build(pretrained=True)
        return reader.losses(model, reader.collate(examples, 0), 0)["loss"].item()

    def taught(weight):
        return loss(**{"train.teacher": teachers(task), "train.teacher_weight": weight})

    if task == "extractive":
        settings = settings | {"model.kl": "none"}
    assert taught(1) != pytest.approx(loss(), rel=1e-6)
    assert taught(0.25) == pytest.approx(0.25 * taught(1) + 0.75 * loss(), rel=1e-5)


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_labels_in_an_unlabelled_file_change_nothing(task, small, teachers, tmp_path):
    recipe, settings = small(task)

    def examples(name, rows):
        more = {"train.teacher": teachers(task)}
        more["data.unlabelled"] = str(write_lines(tmp_path / name, rows))
        return parts(tmp_path, recipe, settings, more)[2]

    bare = examples("bare.jsonl", rows_of(task))
    np.testing.assert_equal(examples("labelled.jsonl", rows_of(task, without=())), bare)
    assert [one.get("unlabelled", False) for one in bare] == [False] * 6 + [True] * 6


@pytest.mark.parametrize(
    ("teacher", "student"), [("multidoc", "extractive"), ("extractive", "multidoc")]
)
def test_another_task_teaches_bare_questions_on_the_same_characters(
    teacher, student, small, teachers, tmp_path
):
    rows = rows_of("extractive", without=())
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for row in rows:
        (corpus / f"{row['id']}.txt").write_text(row["context"])
    bare = [{"question": row["question"]} for row in rows]
    recipe, settings = small(student)
    more = {"data.train": None, "data.corpus": str(corpus), "train.teacher": teachers(teacher)}
    more["data.unlabelled"] = more["data.test"] = str(write_lines(tmp_path / "bare.jsonl", bare))
    more["data.max_documents" if student == "multidoc" else "data.passages"] = 3
    reader, _, examples, _ = parts(tmp_path / "out", recipe, settings, more)

    model = mrc_dist.load(teachers(teacher))
    retriever = model.retriever([corpus], "utf-8", 3, None, None)
    records = model.records([more["data.unlabelled"]], "utf-8", None)
    for reading, _ in model.answering(retriever, None).lines(records):
        own = [one for one in examples if one["id"] == reading.example["id"]]
        mass = sum(one["teacher"].sum(0) for one in own)
        assert mass == pytest.approx([reading.average[k].sum() for k in ("start", "end")], abs=0.01)
    batch = reader.collate(examples, 0)
    assert batch["targets"].sum(-2).numpy() == pytest.approx(1)


def test_a_checkpoint_of_another_tokenizer_teaches_where_it_points(small, tmp_path):
    checkpoint = save_encoder(tmp_path / "checkpoint", head="ForQuestionAnswering")
    recipe, settings = small("multidoc")
    rows = rows_of("extractive")
    questions = str(write_lines(tmp_path / "questions.jsonl", rows))
    more = {"data.train": None, "data.unlabelled": questions, "train.teacher": str(checkpoint)}
    examples = parts(tmp_path / "out", recipe, settings, more)[2]
    for row, example, wanted in zip(rows, examples, averages(checkpoint, questions), strict=True):
        words = example["passages"][0].split()
        assert len(words) < len(wanted["start"])
        stop = len(row["context"].split()[0])
        in_first_word = wanted["start"][wanted["offsets"][:, 1] <= stop].sum()
        assert example["teacher"][0, 0] == pytest.approx(in_first_word, abs=1e-4)


def test_the_teacher_reads_each_record_once(small, teachers, asked, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "_CHUNK_RECORDS", 2)
    recipe, settings = small("opinion")
    questions = write_lines(tmp_path / "questions.jsonl", rows_of("opinion"))
    settings = settings | {"train.teacher": teachers("opinion"), "data.unlabelled": questions}
    train(tmp_path / "whole", settings, recipe=recipe)
    every, read = asked[:], Ensemble.readings
    assert len(every) == 12
    asked.clear()

    def stopping(self, examples):
        if len(asked) == 8:
            raise KeyboardInterrupt
        return read(self, examples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ensemble, "readings", stopping)
        train(tmp_path / "stopped", settings, recipe=recipe)
    next(tmp_path.glob("stopped/prepared/teacher-*/*.json")).write_bytes(b"damaged")
    train(tmp_path / "stopped", settings, recipe=recipe)
    assert (asked[:8], asked[10:]) == (every[:8], every[8:])  # and between, the damaged part
    assert same_weights(weights(tmp_path / "stopped"), weights(tmp_path / "whole"))

    asked.clear()
    other = {"data.cache": tmp_path / "whole/prepared", "data.passage_words": 5}
    with monkeypatch.context() as patch:
        patch.setattr(Launcher, "workers", None)
        train(tmp_path / "other", settings, other, recipe=recipe)
    assert not asked
    other["data.train"] = write_lines(tmp_path / "one.jsonl", rows_of("opinion", 20, 21, ()))
    train(tmp_path / "changed", settings, other, recipe=recipe)
    assert len(asked) == 1


def test_a_question_without_a_passage_teaches_nothing(small, teachers, tmp_path):
    recipe, settings = small("extractive")
    (row,) = rows_of("extractive", 6, 7)
    (corpus := tmp_path / "town.txt").write_text(row["context"])
    rows = [{"question": row["question"]}, {"question": "Refund?"}]
    more = {"data.corpus": str(corpus), "train.teacher": teachers("extractive")}
    more |= {"data.unlabelled": str(write_lines(tmp_path / "asked.jsonl", rows))}
    _, decoder, examples, _ = parts(tmp_path, recipe, settings, more, {"model.abstain": "auto"})
    assert [one["question_text"] for one in examples if one["unlabelled"]] == [row["question"]]
    assert not decoder.abstains


def test_shots_and_holdout_count_only_the_labelled(small, teachers, tmp_path):
    recipe, settings = small("opinion")
    questions = str(write_lines(tmp_path / "questions.jsonl", rows_of("opinion", 6, 26)))
    more = {"train.teacher": teachers("opinion"), "data.unlabelled": questions}
    more |= {"data.dev": None, "data.holdout": 0.8, "data.shots": 1}
    examples = parts(tmp_path, recipe, settings, more)[2]
    assert [one.get("unlabelled", False) for one in examples] == [False] + [True] * 20


def test_a_sweep_compares_a_student_with_the_labels_alone(mrc, small, teachers, tmp_path):
    recipe, settings = small("opinion")
    questions = write_lines(tmp_path / "questions.jsonl", rows_of("opinion"))
    settings = settings | {"sweep.train.teacher": [None, teachers("opinion")]}
    given = arguments(settings | {"data.unlabelled": questions, "output": tmp_path / "out"})
    ran = mrc("run", recipe, *given, "--inline")
    assert (ran.status, "no effect" in ran.err) == (0, False)
    cells = json.loads((tmp_path / "out/results.json").read_text())["cells"]
    assert [cell["runs"][0]["examples"] for cell in cells] == [12, 24]
    stored = next(tmp_path.glob("out/*teacher*/seed-1/model/model.json")).read_text()
    assert str(tmp_path.parent) not in stored


@pytest.mark.parametrize("task", ["multidoc", "selection"])
def test_a_dry_run_asks_no_teacher(task, mrc, small, teachers, asked, tmp_path):
    recipe, settings = small(task)
    questions = write_lines(tmp_path / "questions.jsonl", rows_of(task))
    more = {"data.train": None, "data.unlabelled": questions, "train.teacher": teachers(task)}
    given = arguments(settings | more | {"output": tmp_path / "out"})
    assert mrc("run", recipe, *given, "--inline", "--dry-run").status == 0
    assert not asked


def test_a_changed_teacher_is_another_experiment(small, teachers, tmp_path):
    recipe, settings = small("opinion")
    teacher, settings = tmp_path / "teacher", settings | {"train.teacher": tmp_path / "teacher"}
    shutil.copytree(f"{teachers('opinion')}/main/seed-1/model", teacher)
    train(tmp_path / "out", settings, recipe=recipe)
    shutil.copytree(f"{teachers('opinion')}/main/seed-2/model", teacher, dirs_exist_ok=True)
    with pytest.raises(ValueError, match=r"train\.teacher: the content of .* has changed"):
        train(tmp_path / "out", settings, recipe=recipe)


def test_what_cannot_be_taught_is_named(small, teachers, tmp_path):
    recipe, settings = small("multidoc")

    def refusal(more):
        with pytest.raises(ValueError) as raised:
            train(tmp_path / "out", settings, more, recipe=recipe)
        return str(raised.value)

    assert "train.teacher: " in refusal({"train.teacher": tmp_path / "absent"})
    assert "is a model of opinion" in refusal({"train.teacher": teachers("opinion")})
    assert "line 1: the teacher cannot read" in refusal({"train.teacher": teachers("extractive")})
    both = {"data.unlabelled": settings["data.train"], "data.shots": 2}
    assert "in data.train too" in refusal(both | {"train.teacher": teachers("multidoc")})
    lines = tmp_path / "questions.jsonl"
    write_lines(lines, rows_of("multidoc"))
    with lines.open("a") as file:
        file.write("{\n")
    more = {"train.teacher": teachers("multidoc"), "data.unlabelled": lines}
    assert "questions.jsonl, line 7" in refusal(more)
    more["data.skip_bad_records"] = True
    assert train(tmp_path / "out", settings, more, recipe=recipe)["complete"]

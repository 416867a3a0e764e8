from collections import Counter

import pytest

from mrc_dist.formats.records import Record
from mrc_dist.tasks import task_named
from tests.support import REAL, config_of, read_lines, real_data

QUESTION = {
    "question_id": 1,
    "question": "red fox",
    "answers": ["quiet den"],
    "documents": [
        {"title": "title", "paragraphs": ["one", "a red fox ran", "red", "a quiet den", "red fox"]}
    ],
}


def examples(record, training, counts=None, file="a.json", **data):
    overrides = {f"data.{key}": value for key, value in ({"segmenter": "rjieba"} | data).items()}
    preparer = task_named("multidoc").preparer(config_of("demo", overrides), None)
    given = Record(file, "line 1", record), counts or Counter()
    return preparer.train_examples(*given) if training else [preparer.eval_example(*given)]


def labelled_words(example):
    return " ".join(example["passages"]).split()[example["span"][0] : example["span"][1] + 1]


@pytest.mark.parametrize(
    ("way", "file", "passage"),
    [
        ("best", "a", "red fox"),
        ("fused", "a", "one a red fox ran red a quiet"),
        ("ranked", "a", "title a red fox ran red red fox"),
        ("by_source", "zhidao.dev.json", "red fox"),
        ("by_source", "search.dev.json", "one a red fox ran red a quiet"),
    ],
)
def test_ways_of_choosing_a_passage_ignore_the_answer(way, file, passage):
    for record in (QUESTION, QUESTION | {"answers": []}):
        record = record | {"question_type": "ENTITY"}
        (example,) = examples(record, False, file=file, dev_passages=way, passage_words=8)
        assert example["passages"] == [passage]


def test_gold_passages_are_cut_around_a_late_answer():
    page = {"paragraphs": ["nothing", "filler " * 50 + "quiet den " + "filler " * 50]}
    record = QUESTION | {"documents": [{"paragraphs": ["first page"]}, page]}
    (example,) = examples(record, True, train_passages="gold", passage_words=10)
    assert labelled_words(example) == ["quiet", "den"]
    assert example["length"] == 12


def test_only_selected_documents_are_labelled():
    pages = [{"paragraphs": ["quiet den"]}, {"paragraphs": ["a den"], "is_selected": True}]
    assert examples(QUESTION | {"documents": pages}, True)[0]["span"] == [3, 3]


@pytest.mark.parametrize(("answers", "reason"), [([], "no answer"), (["owl"], "do not hold")])
def test_drops_are_counted(answers, reason):
    counts = Counter(before=1)
    assert examples(QUESTION | {"answers": answers}, True, counts) == []
    assert [count for key, count in counts.items() if reason in key] == [1]


@pytest.mark.parametrize(("offset", "word"), [(8, 2), (7, 2), (-1, 0)])
def test_squads_offset_is_followed_or_repaired(offset, word):
    answers = [{"text": "den", "answer_start": offset}]
    record = {"id": "a", "question": "where", "context": "den and den", "answers": answers}
    assert examples(record, True)[0]["span"] == [word, word]


def test_an_answer_without_an_offset_is_not_sought_inside_a_number():
    record = {"question": "fee", "context": "In 2015 it was 5", "answer": 5}
    assert examples(record, True)[0]["span"] == [4, 4]


@real_data
def test_raw_and_preprocessed_files_give_the_same_examples():
    for question in read_lines(REAL / "dureader/search.train.json")[:20]:
        kept = ("title", "paragraphs", "is_selected")
        raw = {key: question[key] for key in ("question_id", "question", "answers")}
        raw["documents"] = [{key: page[key] for key in kept} for page in question["documents"]]
        pairs = zip(examples(question, True), examples(raw, True), strict=True)
        assert all(a["passages"] == b["passages"] and a["span"] == b["span"] for a, b in pairs)

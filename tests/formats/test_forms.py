"""What a record's fields mean, in each form in which people save them."""

import csv
import json
from collections import Counter

import numpy as np
import pytest

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.settings import DataSettings
from mrc_dist.tasks import task_named
from mrc_dist.tasks.multidoc import formats as multidoc
from mrc_dist.tasks.opinion import formats as opinion
from mrc_dist.tasks.selection import formats as selection
from tests.support import write_lines

CONTEXT = "Lund had the first clock. The clock of Lund still runs."
ASKED = {"question": "Whose clock runs?", "context": CONTEXT}
QA = {"id": 0, "question": ASKED["question"], "answers": [{"text": "Lund", "answer_start": 39}]}
ZIPPED = {"text": np.array(["Lund"], object), "answer_start": np.array([39], np.int32)}
SPANS = {"text": ["lund"], "char_spans": [{"start": [39], "end": [42]}]}


@pytest.fixture(params=["csv", "jsonl"])
def saved(request, tmp_path):
    """A task's records of some rows, after a table or JSON lines held them."""

    def save(task, *rows, kind=request.param, **columns):
        path = tmp_path / f"rows.{kind}"
        with path.open("w", encoding="utf-8", newline="") as file:
            if kind == "csv":
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row, default=np.ndarray.tolist) + "\n" for row in rows)
        return list(task_named(task).files.records(str(path), DataSettings(columns=columns)))

    return save


def squad(record):
    return SquadQuestion.read(fields_of(record))


def marked(records):
    (question,) = map(squad, records)
    counts = Counter()
    return str(question.id), question.answer_texts, question.locate(counts), counts


@pytest.mark.parametrize(
    "fields",
    [
        {"id": 0, "answers": ZIPPED},
        {"qid": 0, "answers": np.array(["Lund"]), "answer_start": [39]},
        {"question_id": 0, "answer": "Lund", "start": 39},
        {"id": 0, "answer": [{"start": 39, "end": 43, "text": "Lund", "labels": ["A"]}]},
        {"qid": 0, "answers": ["Lund"], "detected_answers": SPANS, "context_tokens": np.ones(2000)},
    ],
)
def test_rows_of_one_question(saved, fields):
    assert marked(saved("extractive", ASKED | fields)) == ("0", ["Lund"], (39, 43), {})


@pytest.mark.parametrize(
    "document",
    [
        {"data": [QA | {"context": CONTEXT}]},
        {"data": [{"context": CONTEXT, "qas": [QA]}]},
        {"paragraphs": [{"context": CONTEXT, "qas": [QA]}]},
        {"paragraphs": {"context": [CONTEXT], "qas": [{key: [QA[key]] for key in QA}]}},
        [
            {
                "context_text": CONTEXT,
                "qas": [{"query_id": 0, "query_text": "Whose?", "answers": QA["answers"]}],
            }
        ],
    ],
)
def test_documents_of_one_question(tmp_path, document):
    path = write_lines(tmp_path / "a.json", [document])
    for task in ("extractive", "multidoc"):
        records = task_named(task).files.records(str(path), DataSettings())
        assert marked(records) == ("0", ["Lund"], (39, 43), {})


def test_every_task_reads_rows_under_data_by_the_users_names(saved):
    row = {"ask": "Open?", "passage": "Till six.", "answer": False}
    (record,) = saved("opinion", {"data": [row]}, kind="jsonl", question="ask")
    assert (opinion.read_question(record).answer, record.place) == ("No", "line 1, data[0]")


def test_rows_from_pandas():
    row = ASKED | {"id": np.int64(0), "answers": ZIPPED, "is_impossible": float("nan")}
    assert marked([Record("", "", row)]) == ("0", ["Lund"], (39, 43), {})
    assert not squad(Record("", "", ASKED | {"answer": float("nan")})).answer_texts


@pytest.mark.parametrize("answer", ["[2, 5]", "['a']", "[]", '{"text": "a"}', "['a", 0, False])
def test_an_answer_that_the_passage_holds_is_text(saved, answer):
    row = {"question": "What?", "answer": answer}
    passage = f"Type {answer} there."
    (record,) = saved("extractive", row | {"context": passage})
    assert squad(record).answer_texts == [str(answer)]
    (record,) = saved("multidoc", row | {"documents": [passage]})
    assert multidoc.read_question(record, Counter())[0].answers == [str(answer)]


@pytest.mark.parametrize(
    ("name", "context", "texts"),
    [("answer", "2 or 5", ["2", "5"]), ("answer", "two", ["[2, 5]"]), ("answers", "", ["2", "5"])],
)
def test_numbers_in_brackets(saved, name, context, texts):
    row = {"question": "Which?", "context": context, name: "[2, 5]"}
    assert squad(*saved("extractive", row, kind="csv")).answer_texts == texts
    assert squad(*saved("extractive", row, kind="jsonl")).answer_texts == ["[2, 5]"]


@pytest.mark.parametrize("name", ["answers", "documents", "yesno_answers"])
def test_a_shortened_cell_is_named(saved, name):
    row = {"question": "Which?", "documents": "a", name: np.array(["a"] * 2000)}
    with pytest.raises(BadRecord, match=f"field {name} .*saved with"):
        multidoc.read_question(*saved("multidoc", row, kind="csv"), Counter())


@pytest.mark.parametrize(
    "documents",
    [
        np.array([{"title": t, "paragraphs": np.array([t, "b"], object)} for t in "xy"]),
        {"title": ["x", "y"], "paragraphs": [["x", "b"], ["y", "b"]], "is_selected": None},
    ],
)
def test_dureaders_lists(saved, documents):
    row = {"question_id": 0, "question": "?", "documents": documents, "answers": [None, "b"]}
    row |= {"yesno_answers": np.array(["No", "Yes"]), "entity_answers": [["b"], []]}
    question, _ = multidoc.read_question(*saved("multidoc", row), Counter())
    assert [document.paragraphs for document in question.documents] == [["x", "b"], ["y", "b"]]
    expected = {"answers": ["", "b"], "yesno": ["No", "Yes"], "entities": ["b"]}
    assert question.reference().items() >= expected.items()


@pytest.mark.parametrize(
    ("options", "answer"),
    [("0|1", 0), ([True, False], False), (np.array(["低", "高"]), "低"), ("[0]|[1]", "[0]")],
)
def test_options(saved, options, answer):
    row = {"query_id": 0, "query": "?", "passage": "a", "options": options, "answer": answer}
    question = opinion.read_question(*saved("opinion", row))
    assert (str(question.id), question.answer) == ("0", str(answer))
    assert str(answer) in question.statement.options


def test_candidates_and_labels(saved):
    row = {"question": "?", "candidates": np.array(["a", "b"]), "labels": np.array([0, 1])}
    question = selection.read_question(*saved("selection", row))
    assert (question.candidates, question.labels) == (["a", "b"], [False, True])


def test_an_faqs_answers_are_text_and_null_labels_make_no_faq(saved):
    answers = ["[2, 5]", '{"port": 80}', '{"port": PORT}', "0"]
    rows = [{"qid": 0, "question": "?", "answer": answer} for answer in answers]
    assert selection.read_question(*saved("selection", *rows)).reference()["answers"] == answers
    unlabelled = (row | {"label": None} for row in rows)
    assert selection.read_question(*saved("selection", *unlabelled)).reference() is None


def test_empty_lists_are_unanswerable_only_beside_answers(saved):
    empty, answered = ASKED | {"answers": []}, ASKED | {"answers": ["Lund"]}
    records = saved("extractive", empty, answered, ASKED | {"answers": None})
    assert [squad(record).is_impossible for record in records] == [True, False, False]
    assert not any(squad(record).is_impossible for record in saved("extractive", empty, empty))

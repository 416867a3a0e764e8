"""Where the report underlines a reference, and the labels beside it."""

from collections import Counter

import pytest

from mrc_dist.formats.records import Record
from mrc_dist.tasks import task_named
from tests.support import SAMPLES, config_of, read_lines

FERRY = "When does the ferry leave Oakford?"
ELSEWHERE, THERE = "In Elmton the ferry is off at noon.", "Oakford has its ferry at noon."


def underlined(record, **data):
    """Each part's document, the text before it in its paragraph, and its own."""
    settings = {f"data.{key}": value for key, value in ({"segmenter": "rjieba"} | data).items()}
    preparer = task_named("multidoc").preparer(config_of("demo", settings), None)
    example = preparer.eval_example(Record("a.json", "line 1", {"id": 1} | record), Counter())
    return [
        (document, text[:start], text[start:end])
        for document, paragraph, start, end in example.get("nearest", [])
        for text in [example["texts"][f"{document} {paragraph}"]]
    ]


def asked(documents, answer="noon", question=FERRY):
    return {
        "question": question,
        "question_type": "YES_NO",
        "documents": documents,
        "answers": [answer],
    }


def test_the_selected_document_wins_though_another_is_closer():
    selected = {"paragraphs": ["It goes at half past ten."], "is_selected": True}
    record = asked(["The ferry will leave Oakford at half past nine.", selected], "half past nine")
    assert [part[0] for part in underlined(record)] == [1]
    selected["paragraphs"] = ["Bring a coat."]
    assert [part[0] for part in underlined(record)] == [0]


@pytest.mark.parametrize(
    "documents",
    [
        [ELSEWHERE, THERE],
        [THERE, ELSEWHERE],
        [{"paragraphs": [ELSEWHERE, THERE]}],
        [f"{ELSEWHERE} {THERE} {ELSEWHERE}"],
    ],
)
@pytest.mark.parametrize("limits", [{}, {"max_documents": 1, "passage_words": 9}])
def test_of_equal_spans_the_one_about_the_question_wins(documents, limits):
    ((_, before, text),) = underlined(asked(documents), **limits)
    assert (before.endswith("Oakford has its ferry at "), text) == (True, "noon")


def test_a_title_tells_what_a_span_is_about():
    documents = [{"title": town, "paragraphs": ["渡船中午开。"]} for town in ("白沙村", "青石村")]
    assert underlined(asked(documents, "中午", "青石村的渡船几点开")) == [(1, "渡船", "中午")]


def test_a_span_that_was_read_wins_if_it_is_nearly_as_good():
    documents = [{"paragraphs": [text]} for text in ("a b c d e f g h i", "a b c d e f g h i j")]
    record = asked(documents, "a b c d e f g h i j", "which")
    assert [underlined(record, max_documents=n)[0][0] for n in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("There are other yards nearby.", "three years"),
        ("It lasts for five years.", "three years"),
        ("It opened in 2015.", "5"),
        ("门票是70元。", "105元。"),
        ("这里是终点站。", "是"),
        ("There is no ferry.", "No"),
    ],
)
def test_nothing_is_underlined_where_nothing_is_near(text, answer):
    assert underlined(asked([text], answer)) == []


def test_every_reference_of_the_demo_is_found_in_its_own_town():
    for record in read_lines(SAMPLES / "multidoc.dev.jsonl"):
        selected = [document.pop("is_selected") for document in record["documents"]]
        assert selected[underlined(record)[0][0]]


@pytest.mark.parametrize(
    ("kind", "answers", "stated", "labels"),
    [
        ("YES_NO", ["it may", "never", "ask"], ["Depends", "No"], ["Depends", "No", None]),
        ("", ["不是"], [], ["No"]),
        ("ENTITY", ["no"], [], None),
    ],
)
def test_the_labels_of_a_yes_or_no(kind, answers, stated, labels):
    reference = {"answers": answers, "yesno": stated, "type": kind}
    found = task_named("multidoc").scorer.labels({"answer": "so", "yesno": "Yes"}, reference)
    assert found == (labels and {"answer": "Yes", "references": labels})


def test_a_stated_offset_wins():
    context = f"{THERE} {ELSEWHERE}"
    answer = {"text": "noon", "answer_start": context.rindex("noon")}
    record = {"question": FERRY, "context": context, "answers": [answer]}
    assert underlined(record) == [(0, context.removesuffix("noon."), "noon")]

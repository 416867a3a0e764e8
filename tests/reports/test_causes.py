"""A limit is blamed only for the misses that it caused, and a mark is only on what is meant."""

import numpy as np
import pytest

from mrc_dist.evaluation.causes import cause_of_miss
from mrc_dist.tasks import task_named
from tests.support import parts, write_lines

ANSWER = "a b c d e f g h"


@pytest.mark.parametrize(
    ("peak", "none", "cause"),
    [
        ("answer", 0, "answer cut off"),
        ("elsewhere", 0, "wrong span"),
        ("answer", 1, "gave no answer"),
    ],
)
def test_an_answer_is_cut_off_if_it_is_right_without_the_limit(tmp_path, small, peak, none, cause):
    recipe, settings = small("extractive")
    row = {"question": "Which?", "context": f"x y {ANSWER} z", "answer": ANSWER}
    changes = {"data.dev": str(write_lines(tmp_path / "dev.jsonl", [row])), "data.test": None}
    changes |= {"model.answer_pieces": 2, "model.abstain": True}
    _, decoder, _, (example,) = parts(tmp_path, recipe, settings, changes)
    start, end = np.full((2, example["length"]), 0.001)
    first, last = example["gold"] if peak == "answer" else (0, 0)
    start[first] = end[last] = 0.9
    member = {"start": start, "end": end, "offsets": example["offsets"], "none": np.array([none])}
    averaged, scorer = decoder.average([member]), task_named("extractive").scorer
    answer = decoder.decode(example, averaged)
    assert not scorer.is_right(answer, example["reference"])
    assert cause_of_miss(decoder, scorer, example, averaged, answer) == cause


@pytest.mark.parametrize(
    ("read", "cause"), [("a b", "passage not read"), ("a b c d e", "wrong span")]
)
def test_unread_text_is_blamed_if_no_span_that_was_read_is_right(tmp_path, tiny, read, cause):
    row = {"question": "which", "documents": [read, f"{ANSWER} i"], "answer": f"{ANSWER} i"}
    row |= {"source": "search", "documents": [{"paragraphs": [one]} for one in row["documents"]]}
    changes = {"data.dev": str(write_lines(tmp_path / "dev.jsonl", [row])), "data.test": None}
    _, decoder, _, (example,) = parts(tmp_path, "demo", tiny, changes, {"data.max_documents": 1})
    answer = {"id": 1, "answer": "a b c", "document": 0, "spans": [{"start": 0, "end": 5}]}
    lost = decoder.points_lost(example, answer)
    assert max(lost, key=lost.get) == "passage not read"
    assert decoder.why_missed(example, answer) == cause


def test_extractive_underlines_what_the_question_is_about_or_nothing(tmp_path, small):
    recipe, settings = small("extractive")
    context = "Elmton dates from 1724. Oakford dates from 17245, or 1724. The old iron bridge fell."
    row = {"question": "When does Oakford date from?", "context": context}
    answers = ["1724", {"text": "1724", "answer_start": 18}, "1824", "the old stone bridge"]
    rows = [row | {"id": n, "answers": [answer]} for n, answer in enumerate(answers)]
    changes = {"data.dev": str(write_lines(tmp_path / "dev.jsonl", rows)), "data.test": None}
    _, decoder, _, examples = parts(tmp_path, recipe, settings, changes)
    marked = {}
    for example in examples:
        flat = np.zeros(example["length"])
        probabilities = {"start": flat, "end": flat, "offsets": example["offsets"]}
        (shown,) = decoder.explain(example, probabilities, {"start": None})["passages"]
        marked[example["id"]] = [(a, context[a:b].strip(" .")) for a, b, _ in shown["marks"]]
    assert [marked[n] for n in range(3)] == [[(53, "1724")], [(18, "1724")], []]
    assert "old iron bridge" in marked[3][0][1]

"""The best span that a question allows, and where an answer's points go."""

import json
from collections import Counter
from itertools import combinations_with_replacement
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.formats.records import Record
from mrc_dist.tasks import task_named
from mrc_dist.tasks.multidoc import ceilings
from mrc_dist.tasks.multidoc.auditing import points_lost
from mrc_dist.tasks.multidoc.positions import Spelled, spelled
from mrc_dist.tasks.multidoc.scorer import rouge_l
from tests.support import config_of, read_lines, train, write_lines

TEXTS = st.lists(st.lists(st.text("abcx😀", max_size=3), max_size=14), max_size=3)
QUESTION = {
    "id": 1,
    "question": "which",
    "question_type": "DESCRIPTION",
    "answers": ["a b c d e"],
    "documents": [
        {"paragraphs": ["x a b"]},
        {"paragraphs": ["a b c", "x x a b c d"]},
        {"paragraphs": []},
    ],
}


def score(answer, references=("abcde",)):
    return rouge_l(answer, references, [False] * len(references), 0)


def example_of(record, **data):
    settings = {f"data.{key}": value for key, value in ({"segmenter": "rjieba"} | data).items()}
    preparer = task_named("multidoc").preparer(config_of("demo", settings), None)
    return preparer.eval_example(Record("a.json", "line 1", record), Counter())


@given(TEXTS, st.lists(st.text("abcd😀", min_size=1, max_size=8), min_size=1, max_size=3))
def test_no_span_beats_the_ceiling(passages, references):
    texts = [Spelled("".join(words), np.cumsum([0, *map(len, words)])) for words in passages]
    with mock.patch.object(ceilings, "_STARTS_AT_ONCE", 3):
        found = ceilings.ceilings(texts, references)
    for words, text, best in zip(passages, texts, found, strict=True):
        spans = combinations_with_replacement(range(len(words)), 2)
        scores = [score("".join(words[first : last + 1]), references) for first, last in spans]
        assert best.rouge_l == pytest.approx(max(scores, default=0))
        assert score(text.between(best.first, best.last), references) == pytest.approx(best.rouge_l)


def test_tokens_that_share_a_character_spell_it_once():
    positions = np.array([[0, 0, *ends, 0] for ends in [(0, 1), (0, 1), (2, 8), (11, 12)]])
    found = spelled(positions, lambda document, paragraph: "猫 a&amp;<b>c", cleaning=True)
    assert (found.text, found.bounds.tolist()) == ("猫a&c", [0, 1, 1, 3, 4])


def test_the_oracle_goes_by_rouge_l_and_not_by_shared_words():
    record = QUESTION | {"documents": ["e d c b a", "a b c d"]}
    assert example_of(record)["oracle"]["answer"] == "abcd"


def test_the_four_losses_are_the_steps_between_the_ceilings():
    example = example_of(QUESTION, passage_words=3)
    steps = np.diff([100 * score(answer) for answer in ("a", "ab", "abc", "abcd", "abcde")])
    causes = "wrong span", "wrong document", "passage not read", "no matching span"
    assert points_lost(example, 0, score("a")) == pytest.approx(
        dict(zip(causes, steps, strict=True))
    )


def test_a_document_past_the_limit_is_a_passage_not_read():
    lost = points_lost(example_of(QUESTION, max_documents=1), 0, score("ab"))
    assert lost["passage not read"] == pytest.approx(100 * (score("abcd") - score("ab")))


@pytest.mark.parametrize("documents", [[], [{"paragraphs": []}], ["x y"]])
def test_a_question_without_a_match_loses_all_to_that(documents):
    lost = points_lost(example_of(QUESTION | {"documents": documents}), None, 0.0)
    assert +Counter(lost) == {"no matching span": 100}


def test_a_runs_losses_and_its_score_make_100(tmp_path, tiny):
    dev = write_lines(tmp_path / "dev.jsonl", [*read_lines(tiny["data.dev"]), QUESTION, {"a": 1}])
    changes = {"data.dev": dev, "data.skip_bad_records": True, "train.max_steps": 1}
    cell = train(tmp_path / "out", tiny, changes)
    lost = json.loads((tmp_path / "out/main/analysis/dev.json").read_text())["lost"]
    assert sum(lost.values()) + cell["ensemble"]["dev"]["rouge_l"] == pytest.approx(100)
    assert lost["unreadable record"] == pytest.approx(100 / 11)

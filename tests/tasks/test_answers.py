import numpy as np
import pytest

from mrc_dist.documents.passages import Passage
from mrc_dist.retrieval.questions import as_retrieved
from mrc_dist.tasks import config_type, spans, task_named
from mrc_dist.tasks.answers import Located, merged


def test_spans_are_the_best_that_overlap_no_better_one():
    start, end = np.random.default_rng(0).random((2, 12))
    left, expected = [(i, j) for i in range(12) for j in range(i, min(i + 3, 12))], []
    while left:
        first, last = max(left, key=lambda span: start[span[0]] * end[span[1]])
        expected.append((first, last))
        left = [(i, j) for i, j in left if j < first or i > last]
    assert [span[1:] for span in spans.best_spans(start, end, 3, answers=12)] == expected


@pytest.mark.parametrize("longest", [1, 3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_whole_spans_are_averaged_as_by_plain_loops(longest, seed):
    starts, ends = np.random.default_rng(seed).random((2, 12, 4))
    legal = [(i, j) for i in range(12) for j in range(i, min(i + longest, 12))]
    left, expected = [(np.mean(starts[i] * ends[j]), i, j) for i, j in legal], []
    while left:
        expected.append(max(left))
        left = [(p, i, j) for p, i, j in left if j < expected[-1][1] or i > expected[-1][2]]
    assert np.allclose(list(spans.best_spans(starts, ends, longest, answers=12)), expected)


def test_only_a_passages_best_answer_adds_up():
    given = [("Oslo", 0.3, 0), ("The Hague", 0.2, 1), ("hague.", 0.15, 2), ("Oslo", 0.1, 1)]
    located = [Located(*one, 0, 1) for one in [*given, ("Oslo", 1e-5, 2), (" ", 0.9, 3)]]
    hague, oslo = merged(located)
    assert hague == (pytest.approx(0.35), located[1:3])
    assert oslo == (0.3, [located[0], located[3]])
    assert [answer.probability for answer in merged(located, add=False)] == [0.3, 0.2]


@pytest.mark.parametrize(("none", "expected"), [(0.1, ["b", "a"]), (0.4, ["", "b"])])
def test_a_reader_abstains_against_its_merged_answer(tmp_path, none, expected):
    config = config_type("extractive").from_flat({"task": "extractive", "model.abstain": True})
    decoder = task_named("extractive").decoder(config, tmp_path)
    retrieved = [as_retrieved(Passage("file", 0, text)) for text in "abb"]
    example = {"id": 1, "context": "a\n\nb\n\nb", "retrieved": retrieved}
    shares = np.array([0.3, 0.25, 0.25])
    probabilities = {"start": shares, "end": shares, "none": np.full(2, none)}
    probabilities["offsets"] = np.array([[0, 1], [3, 4], [6, 7]])
    ranked = decoder.ranked(example, probabilities, 2)
    assert [one["answer"] for one in ranked] == expected
    assert decoder.decode(example, probabilities) == ranked[0]
    assert decoder.no_answer(probabilities) == pytest.approx(none**2)

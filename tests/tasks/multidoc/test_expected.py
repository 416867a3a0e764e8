"""model.decode=expected."""

from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest

import mrc_dist
from mrc_dist.tasks.multidoc.expected import expected_spans
from mrc_dist.tasks.multidoc.positions import Spelled
from mrc_dist.tasks.multidoc.scorer import rouge_l
from tests.support import SAMPLES, train


def decoded(documents, start, end, longest=99):
    """A document is a list of paragraphs, whose words are single characters."""
    rows = [
        [number, paragraph, at, at + 1, 0]
        for number, paragraphs in enumerate(documents)
        for paragraph, text in enumerate(paragraphs)
        for at in range(len(text))
    ]
    words = Spelled("".join(map("".join, documents)), np.arange(len(rows) + 1))
    return list(expected_spans(np.array(rows), words, np.array(start), np.array(end), longest))


@pytest.mark.parametrize("seed", range(20))
def test_it_comes_near_the_sum_over_all_spans(seed):
    random = np.random.default_rng(seed)
    text, (start, end) = "".join(random.choice(list("abcde"), 14)), random.dirichlet([0.5] * 14, 2)
    legal = {
        (i, j): start[i] * end[j] / end[i : min(i + 4, stop)].sum()
        for first, stop in pairwise([0, 6, 14])
        for i, j in combinations_with_replacement(range(first, stop), 2)
        if j - i < 4
    }
    exact = {
        (i, j): sum(
            share * rouge_l(text[i : j + 1], [text[a : b + 1]], [False], 0)
            for (a, b), share in legal.items()
        )
        for i, j in legal
    }
    found = decoded([[text[:6]], [text[6:]]], start, end, longest=4)
    for expected, *span in found:
        assert expected == pytest.approx(exact[tuple(span)], abs=0.02)
    assert found[0][0] > max(exact.values()) - 0.03
    assert found == sorted(found, key=lambda one: -one[0])
    words = [word for _, first, last in found for word in range(first, last + 1)]
    assert len(words) == len(set(words))


def test_two_documents_that_agree_beat_the_likeliest_one():
    shares = [0.4, 0.3, 0.3]
    expected, first, _ = decoded([["a"], ["b"], ["b"]], shares, shares)[0]
    assert (first > 0, expected) == (True, pytest.approx(0.6, abs=0.01))


def test_a_start_is_paired_with_its_own_paragraphs_end_unless_it_has_none():
    assert decoded([["ab", "cd"]], [1, 0, 0, 0], [0, 0.3, 0, 0.7])[0][1:] == (0, 1)
    assert decoded([["ab", "cd"]], [1, 0, 0, 0], [0, 0.001, 0, 0.999])[0][1:] == (0, 3)


def test_a_models_start_meets_only_its_own_end():
    start, end = np.eye(5)[:, [0, 3]], np.eye(5)[:, [1, 4]]
    assert decoded([["abcde"]], start, end) == [(0.5, 0, 1), (0.5, 3, 4)]


def test_passages_that_agree_are_not_counted_twice(tmp_path, tiny):
    train(tmp_path, tiny, {"model.decode": "expected", "train.max_steps": 2})
    (folder := tmp_path / "documents").mkdir()
    (folder / "a.txt").write_text("门票 门票", "utf-8")
    (folder / "b.txt").write_text("门票 门票 门票", "utf-8")
    model = mrc_dist.load(tmp_path)
    best = model.ask("门票", folder)["answers"][0]
    assert {source["file"] for source in best["sources"]} == set(map(str, folder.iterdir()))
    assert 0.5 < best["probability"] < 0.95
    asked = "鹤岩镇门票多少钱", SAMPLES / "guide/documents"
    assert model.ask(*asked, top=1)["answers"] == model.ask(*asked, top=3)["answers"][:1]

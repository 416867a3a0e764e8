import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.tasks.multidoc.assets import YesNoClassifier, fit_classifier
from mrc_dist.tasks.spans import best_span


@given(st.integers(1, 30), st.integers(1, 35), st.integers(0, 999))
def test_the_best_span_is_that_of_plain_loops(words, longest, seed):
    start, end = np.random.default_rng(seed).random((2, words))
    legal = [(i, j) for i in range(words) for j in range(i, min(words, i + longest))]
    first, last = max(legal, key=lambda span: start[span[0]] * end[span[1]])
    assert best_span(start, end, longest) == (start[first] * end[last], first, last)


@pytest.mark.parametrize("labels", [1, 2, 3])
def test_the_opinion_classifier_learns(tmp_path, labels):
    opinions = [("不 行", "No"), ("可以 的", "Yes"), ("看 情况", "Depends")][:labels]
    fit_classifier(opinions * 3, tmp_path)
    for words, label in opinions:
        assert YesNoClassifier(tmp_path)([*words.split(), "生词"]) == label

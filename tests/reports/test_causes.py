"""A limit is blamed only for the misses that it caused."""

import numpy as np
import pytest

from mrc_dist.reports.causes import cause_of_miss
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

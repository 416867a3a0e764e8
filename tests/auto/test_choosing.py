import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.auto.candidates import _ELSEWHERE, Candidates
from mrc_dist.auto.findings import _SCORED, Findings
from mrc_dist.auto.fit import Fit
from mrc_dist.auto.task import is_right
from mrc_dist.documents.passages import Passage
from mrc_dist.documents.sentences import sentences

TEXT = "The fee is 40 euros. Pay it at the desk on the ground floor. Keep the slip. Shut on Monday."
PASSAGE = Passage("a.md", 0, TEXT)


def candidates(logits, spans=(), text=TEXT):
    scored = [(0, *place, logit) for place, logit in zip(sentences(text), logits, strict=True)]
    arrays = np.array([max(logits)]), np.array(scored, _SCORED), np.array([*spans], _SCORED)
    return Candidates([Passage("a.md", 0, text)], np.zeros(1), Findings(*arrays, np.array(1e-4)))


def first(question, logits, spans=()):
    fit = Fit.shipped()
    answer, chance = fit.answers(candidates(logits, spans), fit.briefness(question))[0]
    return TEXT[answer.start : answer.end], chance >= fit.least


@given(st.lists(st.floats(0.01, 1), min_size=4, max_size=4))
def test_the_stretch_has_the_highest_expected_f1(chances):
    of_text = candidates([0.0] * 4)
    right, sizes = of_text.sizes * chances, of_text.sizes
    best = max(
        2 * sum(right[a:b]) / (sum(sizes[a:b]) + sum(right) + _ELSEWHERE)
        for b in range(5)
        for a in range(b)
    )
    assert np.isclose(of_text.stretches(np.array(chances), True)[0].features["expected_f1"], best)


def test_a_row_and_a_list_are_given_alone():
    parts = ["A | 1", "B | 2", "It is free.", "Do this:\n- Come in.\n- Sit down."]
    of_text = candidates([0.0] * 4, text=(text := "\n".join(parts)))
    for chances, expected in {(0.9, 0.8, 0, 0): parts[0], (0, 0, 0.9, 0.9): parts[3]}.items():
        (best,) = of_text.stretches(np.array(chances), True)
        assert text[best.start : best.end] == expected


def test_the_shipped_fit_gives_a_span_sentences_or_nothing():
    assert first("How much is the fee?", [9, -6, -9, -9], [(0, 11, 19, 0.95)]) == ("40 euros", True)
    steps, is_sure = first("How do I pay?", [-5, 6, 4, -10], [(0, 28, 39, 0.1)])
    assert is_sure and "Pay it at the desk on the ground floor. Keep the slip." in steps
    assert first("门票是多少？", [9, -6, -9, -9]) == ("The fee is 40 euros.", True)
    assert not first("Who won the cup?", [-11, -11, -11, -11], [(0, 11, 19, 1e-5)])[1]


def test_the_way_of_typing_does_not_count():
    briefness = Fit.shipped().briefness
    assert briefness("How many days do I get?") == briefness("how many days do i get")
    assert briefness("門票多少錢") == briefness("门票多少钱？") > briefness("门票怎么买")


def test_a_reference_may_be_shorter_or_longer_than_the_answer():
    def judged(answer, reference):
        return is_right(answer, PASSAGE, {"answers": [reference], "in_chinese": False})

    assert judged("40", "The fee is 40 euros.") and judged(TEXT[:60], "40 euros")
    assert not (judged("Monday", "The fee is 40 euros.") or judged(TEXT[:60], "4"))

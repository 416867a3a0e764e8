import numpy as np
import pytest
from scipy.special import expit

from mrc_dist.confidence.calibration import Calibration, Point, Retrieval
from mrc_dist.confidence.features import FEATURES, Candidate
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.errors import UserError
from mrc_dist.tasks import task_named


def question(number, answers=("right",)):
    reference = {"answers": list(answers), "in_chinese": False}
    return {"question_text": str(number), "reference": reference, "retrieved": []}


def candidate(text, **features):
    answer = {"answer": text, "probability": float(expit(features.get("probability", 0)))}
    return Candidate("first" if text else "none", answer, dict.fromkeys(FEATURES, 0.0) | features)


def drawn(count, seed):
    """Answers of a model that is too sure, and whose no-answer score knows better."""
    random = np.random.RandomState(seed)
    for probability, no_answer in random.normal(size=(count, 2)) * 2:
        right = random.rand() < expit(probability / 2 - no_answer)
        text = "right" if right else "wrong"
        yield candidate(text, probability=probability + 2, no_answer=no_answer)


def fitted(answers, made=(), unanswerable=(), share=0.25):
    fitting = Fitting(task_named("extractive").scorer.judges)
    for number, answer in enumerate(answers):
        fitting.add(question(number), [answer])
    for number, answer in enumerate(unanswerable):
        fitting.add(question(number, answers=[]), [answer])
    for number, answer in enumerate(made):
        fitting.add(question(number), [answer], made=True)
    return fitting.fit(share, Retrieval(passages=3))


def test_a_precision_holds_on_new_questions_and_answers_more_than_probability_would():
    calibration = Calibration.model_validate_json(fitted(drawn(1000, 0)).model_dump_json())
    new = list(drawn(3000, 1))
    confidence = np.array([calibration.confidence(one) for one in new])
    right = np.array([one.answer["answer"] == "right" for one in new])
    by_probability = right[np.argsort([-one.answer["probability"] for one in new])]
    assert abs(confidence.mean() - right.mean()) < 0.03 > calibration.error - 0.02
    for precision in (0.8, 0.9):
        promise = calibration.promise(precision)
        given = confidence >= promise.point.cut
        assert (right[given].mean(), promise.caveat) == (pytest.approx(precision, abs=0.03), None)
        assert by_probability[: given.sum()].mean() < precision - 0.05


@pytest.mark.parametrize(
    ("made", "unanswerable", "share", "weight"),
    [
        (5, 0, 0.25, 0.25),
        (60, 0, 0.25, 0.25),
        (5, 10, 0.5, 0.5),
        (0, 60, 0.25, 0.5),
        (0, 0, 0.25, 0),
    ],
)
def test_unanswerable_questions_weigh_their_share(made, unanswerable, share, weight):
    same = [candidate("right")]
    calibration = fitted(same * 60, same * made, same * unanswerable, share)
    assert calibration.unanswerable == pytest.approx(weight)
    assert calibration.confidence(same[0]) == pytest.approx(1 - weight, abs=0.01)


def test_an_abstention_is_no_answer_given():
    calibration = fitted([candidate("right")] * 45 + [candidate("")] * 15, [candidate("")] * 20)
    last = calibration.curve[-1]
    assert (last.answers, last.precision, last.coverage) == (45, 1, pytest.approx(45 / 80))
    assert calibration.confidence(candidate("")) == pytest.approx(20 / 35, abs=0.01)


def test_what_cannot_be_promised_is_said():
    assert fitted([candidate("right")] * 49) is None
    all_right = fitted([candidate("right")] * 50)
    assert all_right.promise(0.9).caveat is None
    assert "50 questions of the calibration are too few" in all_right.promise(0.98).caveat
    for text in ("wrong", ""):
        _, point, caveat = fitted([candidate(text)] * 50).promise(0.5)
        assert (point, "every answer is withheld" in caveat) == (None, True)
    for precision in (0, 1, 90, float("nan")):
        with pytest.raises(UserError, match="between 0 and 1"):
            all_right.promise(precision)


@pytest.mark.parametrize(("margin", "answers"), [(0, 120), (0.5, 100)])
def test_a_cut_exceeds_the_precision_by_the_margin(margin, answers):
    curve = [Point(0.9, 100, 0.5, 0.83), Point(0.8, 120, 0.6, 0.81)]
    calibration = fitted([candidate("right")] * 50)
    calibration = calibration.model_copy(update={"curve": curve, "margin": margin})
    assert calibration.promise(0.8).point.answers == answers

"""Fits each regression of `Fit` in turn, on what the default models find for public questions."""

import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress, pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, cast

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from mrc_dist.auto.candidates import Candidate, Candidates, size, words_of
from mrc_dist.auto.findings import Findings
from mrc_dist.auto.fit import Fit
from mrc_dist.auto.model import Auto
from mrc_dist.auto.task import EXTRACTIVE, Question, candidates_of, is_right, passages_of
from mrc_dist.confidence.regression import Regression
from mrc_dist.confidence.unanswerable import made_unanswerable
from mrc_dist.exports import of_auto, to_onnx
from mrc_dist.formats.locating import holds
from mrc_dist.saved_models.auto import Parts
from mrc_dist.tasks.schema import Prediction, Reference
from scripts.auto import sets
from scripts.work import Work

BRIEF, LONG = 40, 150  # bytes: at most, of a brief question's answer, and at least, of a long one
AGAIN = 0.2  # the share of the questions that are also asked without their own document
SPAN = 1.5  # how much more a missed span weighs; with 1, SQuAD falls below an F1 of 76
IN_PART = 0.3  # the F1 from which an answer is right in part
LOST = 0.02  # the share of any set's F1 that abstaining may cost
_RAREST, _SOURCES = 0.004, 3  # a word must be in that share of the questions of so many sources
_WEAKNESS = 0.1  # of the pull of their weights towards 0
_REGRESSIONS = [name for name, field in Fit.model_fields.items() if field.annotation is Regression]
UNFITTED = Fit(brief={}, least=0, **dict.fromkeys(_REGRESSIONS, Regression()))


class Asked(NamedTuple):
    source: str
    example: Question
    found: Findings
    is_made: bool  # whether its document was left out

    @property
    def reference(self) -> Reference:
        assert self.example["reference"]
        return self.example["reference"]

    @property
    def answers(self) -> list[str]:
        return [] if self.is_made else self.reference["answers"]

    def text(self, one: Candidate) -> str:
        return passages_of(self.example)[one.passage].text[one.start : one.end]

    def f1(self, one: Candidate) -> float:
        prediction = Prediction(id=0, answer=self.text(one))
        return EXTRACTIVE.scorer.measure(prediction, self.reference)[0]

    def is_right(self, one: Candidate) -> bool:
        passage = passages_of(self.example)[one.passage]
        return bool(self.answers) and (
            self.f1(one) >= IN_PART or is_right(self.text(one), passage, self.reference)
        )


class Case(NamedTuple):
    asked: Asked
    candidates: Candidates
    briefness: float


def in_int8(work: Work, name: str, fit: Fit) -> Path:
    """The default models, as an export that is twice as quick."""
    if not (folder := work.folder / name).exists():
        quantized = partial(to_onnx.export, int8=True, trust_code=False)
        of_auto.export(Parts(), fit, None, str(folder), quantized)
    return folder


def findings(work: Work, source: Callable[[Work, bool], sets.Questions]) -> list[Asked]:
    stored = work.folder / f"{source.__name__}.findings"
    if not stored.exists():
        (documents, rows), model = source(work, True), Auto(in_int8(work, "unfitted", UNFITTED))
        retriever = model.retriever([documents], "utf-8", None, None, None)
        assert retriever
        answering, records = model.answering(retriever, None), [*model.rows(rows, retriever)]
        made = made_unanswerable(records, AGAIN, retriever, model.files)
        asked = [
            (cast(Question, example), Findings.of(found), is_made)
            for is_made, some in enumerate([answering.with_passages(records), made])
            for example, _, found in answering.ensemble.read(some)
        ]
        stored.write_bytes(pickle.dumps(asked))
    every = (Asked(source.__name__, *one) for one in pickle.loads(stored.read_bytes()))
    return [one for one in every if len(one.found.sentences)]


def is_brief(answers: list[str]) -> bool:
    """CLAPnq's questions without an answer also ask for sentences."""
    return bool(answers) and min(map(size, answers)) <= BRIEF


def is_long(answers: list[str]) -> bool:
    return min(map(size, answers)) >= LONG


def _balanced(sources: Iterable[str]) -> np.ndarray:
    """Weights by which each source counts the same."""
    counts = Counter(sources := list(sources))
    return np.array([len(sources) / len(counts) / counts[source] for source in sources])


def fit_words(labelled: dict[str, tuple[str, bool]]) -> tuple[dict[str, float], dict[str, float]]:
    """The weights, and each question's logit by a fit on others.

    A word must be in the questions of several sources, or it would only tell their subject.
    """
    seen = defaultdict[str, Counter[str]](Counter)
    for question, (source, _) in labelled.items():
        for word in words_of(question):
            seen[word][source] += 1
    sizes = Counter(source for source, _ in labelled.values())
    common = {
        word
        for word, by in seen.items()
        if sum(by[one] >= _RAREST * sizes[one] for one in by) >= _SOURCES
    }
    vectorizer = DictVectorizer()
    rows = vectorizer.fit_transform(dict.fromkeys(words_of(one) & common, 1) for one in labelled)
    sources, brief = map(np.array, zip(*labelled.values(), strict=True))
    weights, unseen = _balanced(sources), np.empty(len(brief))

    def fitted(on: np.ndarray) -> LogisticRegression:
        return LogisticRegression(C=_WEAKNESS, max_iter=1000).fit(rows[on], brief[on], weights[on])

    for others, here in KFold(10, shuffle=True, random_state=0).split(rows):
        unseen[here] = fitted(others).decision_function(rows[here])
    whole = fitted(np.arange(len(brief)))
    words = {"": whole.intercept_[0]} | dict(
        zip(vectorizer.feature_names_, whole.coef_[0], strict=True)
    )
    kept = {word: round(float(weight), 2) for word, weight in words.items()}
    return kept, dict(zip(labelled, unseen, strict=True))


def _pairs(text: str) -> list[tuple[str, str]]:
    words = re.findall(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+", text.lower())
    return [*pairwise(words)]


def _belonging(sentence: str, answers: list[str]) -> float:
    """1 if it holds an answer, and else the share of it that the answers hold."""
    pairs = _pairs(sentence)
    held = ({*_pairs(answer)} for answer in answers)
    if not is_long(answers) or any(holds(sentence, answer) for answer in answers):
        return float(any(holds(sentence, answer) for answer in answers))
    return fmean(sum(pair in one for pair in pairs) / max(len(pairs), 1) for one in held)


def _weights(cases: list[Case]) -> np.ndarray:
    return _balanced(case.asked.source for case in cases)


def _fit_sentences(cases: list[Case]) -> Regression:
    columns, shares, weights = defaultdict[str, list[float]](list), [], []
    for (one, candidates, _), weight in zip(cases, _weights(cases), strict=True):
        for name, values in candidates.of_sentences().items():
            columns[name] += values.tolist()
        shares += [_belonging(text, one.answers) for text in candidates.texts]
        weights += (weight * candidates.sizes / candidates.sizes.mean()).tolist()
    twice = {name: np.tile(values, 2) for name, values in columns.items()}
    right = np.repeat([True, False], len(shares))
    return Regression.fit(
        twice, right, np.tile(weights, 2) * np.append(shares, 1 - np.array(shares))
    )


def _regression(rows: Iterable[tuple[dict[str, float], bool, float]]) -> Regression:
    features, right, weights = zip(*rows, strict=True)
    columns = {name: np.array([one[name] for one in features], float) for name in features[0]}
    return Regression.fit(columns, np.array(right), np.array(weights))


def fit_on(asked: list[Asked], words: dict[str, float], briefness: dict[str, float]) -> Fit:
    """`briefness` has each question's, by a fit on others."""
    cases = [
        Case(one, candidates_of(one.example, one.found), briefness[one.example["question_text"]])
        for one in asked
    ]
    answerable = [case for case in cases if case.asked.answers]
    long = np.array([is_long(case.asked.answers) for case in answerable])
    known = [case.candidates.of_question() | {"briefness": case.briefness} for case in answerable]
    fit = UNFITTED.model_copy(
        update={
            "brief": words,
            "is_long": _regression(zip(known, long, _weights(answerable), strict=True)),
            "in_long_answer": _fit_sentences([*compress(answerable, long)]),
            "in_short_answer": _fit_sentences([*compress(answerable, ~long)]),
        }
    )
    fit = fit.model_copy(update={"span_is_better": _fit_length(fit, answerable)})
    fit = fit.model_copy(
        update={
            "span_is_right": _fit_right(fit, cases, 0),
            "sentences_are_right": _fit_right(fit, cases, 1),
        }
    )
    sources = (
        [case for case in answerable if case.asked.source == one]
        for one in {one.source for one in asked}
    )
    return fit.model_copy(update={"least": min(_harmless_cut(fit, some) for some in sources)})


def _fit_length(fit: Fit, cases: list[Case]) -> Regression:
    """A question counts by how much F1 the choice decides. A span must be all that it needs."""
    rows = []
    for (one, candidates, briefness), weight in zip(cases, _weights(cases), strict=True):
        spans, stretches = fit.both_kinds(candidates, briefness)
        if spans:
            gain = one.f1(spans[0]) * is_brief(one.answers) - one.f1(stretches[0])
            rows.append((spans[0].features, gain > 0, weight * max(SPAN * gain, -gain)))
    return _regression(rows)


def _fit_right(fit: Fit, cases: list[Case], kind: int) -> Regression:
    return _regression(
        (candidate.features, one.is_right(candidate), weight)
        for (one, candidates, briefness), weight in zip(cases, _weights(cases), strict=True)
        for candidate in fit.both_kinds(candidates, briefness)[kind][:2]
    )


def _harmless_cut(fit: Fit, cases: list[Case]) -> float:
    firsts = [fit.answers(case.candidates, case.briefness)[0] for case in cases]
    scores = [case.asked.f1(first) for case, (first, _) in zip(cases, firsts, strict=True)]
    chances = [chance for _, chance in firsts]
    return round(float(np.quantile(chances, LOST, weights=scores, method="inverted_cdf")), 2)


def fitted(work: Work) -> Fit:
    asked = [one for source in sets.SETS for one in findings(work, source)]
    return fit_on(asked, *fit_words(labelled_questions(work, asked)))


def labelled_questions(work: Work, asked: list[Asked]) -> dict[str, tuple[str, bool]]:
    """Each with its source, and whether it is brief."""
    own = (
        (one.source, one.example["question_text"], one.answers) for one in asked if not one.is_made
    )
    every = (*sets.further_questions(work), *own)
    return {question: (source, is_brief(answers)) for source, question, answers in every}

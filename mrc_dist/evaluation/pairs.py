"""B minus A in the first metric, by a paired bootstrap over seeds and questions."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypedDict

import numpy as np

from mrc_dist.evaluation import analysis
from mrc_dist.evaluation.scoring import Answered
from mrc_dist.store import schemas
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Scorer


class Difference(TypedDict):
    questions: int
    a: float
    b: float
    difference: float
    interval: list[float]
    ensembles: float  # the difference between the two ensembles


class Pair(TypedDict):
    a: str
    b: str
    differences: dict[str, Difference]  # by group of questions
    flipped: list[dict[str, object]]  # the questions that only one ensemble gets right


class Comparison(TypedDict):
    metric: str
    pairs: list[Pair]
    unpaired: list[str]
    seeds: bool  # whether A and B are means over seeds, as opposed to one answer a question
    notes: list[str]


class Side(NamedTuple):
    """One system's answers. Two sides have the same questions, in the same order."""

    name: str
    seeds: list[str]
    questions: list[schemas.AnalysedQuestion]
    # (questions, the seeds and then the ensemble, totals). Unreadable records' rows come last.
    measured: np.ndarray


def side_of(name: str, scorer: Scorer, answers: Iterable[Answered], unreadable: int = 0) -> Side:
    """A system with one answer a question is its own only seed, and its own ensemble."""
    questions, rows, score = list[schemas.AnalysedQuestion](), [], analysis.first_metric(scorer)
    for identifier, question, prediction, reference in answers:
        rows.append(scorer.measure(prediction, reference).astype(float))
        questions.append(
            {
                "id": identifier,
                "question": question,
                "references": reference["answers"],
                "answer": prediction["answer"] if prediction else "",
                "score": score(rows[-1], 1),
                "groups": scorer.groups(reference),
                "right": scorer.counts_as_right(rows[-1]),
            }
        )
    measured = np.array(rows + [np.zeros_like(rows[0])] * unreadable)
    return Side(name, [], questions, np.stack([measured, measured], axis=1))


def common_task(one: str, other: str) -> str | None:
    """Of two tasks, the one whose metric can score both. If both can, the more specific one."""
    able = [name for name in (one, other) if task_named(name).scorer.scores_any_text]
    return min(able, key=lambda name: task_named(name).files.detection_order, default=None)


def pair(scorer: Scorer, a: Side, b: Side) -> Pair:
    groups = {"all": list(range(len(a.measured)))}
    flipped: list[dict[str, object]] = []
    for row, (in_a, in_b) in enumerate(zip(a.questions, b.questions, strict=True)):
        for kind, name in in_a["groups"].items():
            groups.setdefault(f"{kind} {name}", []).append(row)
        a_is_right, b_is_right = (scorer.counts_as_right(one.measured[row, -1]) for one in (a, b))
        if a_is_right != b_is_right:
            question = {key: in_a[key] for key in ("id", "question", "references")}
            right = "b" if b_is_right else "a"
            flipped.append({**question, "a": in_a["answer"], "b": in_b["answer"], "right": right})
    differences = {name: _difference(scorer, a, b, rows) for name, rows in sorted(groups.items())}
    return {"a": a.name, "b": b.name, "differences": differences, "flipped": flipped}


def _difference(scorer: Scorer, a: Side, b: Side, rows: list[int]) -> Difference:
    score, count = analysis.first_metric(scorer), len(rows)
    of_a, of_b = a.measured[rows], b.measured[rows]
    mean_a, mean_b, interval = paired(score, of_a[:, :-1], of_b[:, :-1], a.seeds == b.seeds)
    return {
        "questions": count,
        "a": mean_a,
        "b": mean_b,
        "difference": mean_b - mean_a,
        "interval": interval,
        "ensembles": score(of_b[:, -1].sum(0), count) - score(of_a[:, -1].sum(0), count),
    }


def paired(
    score: Callable[[np.ndarray, int], float], a: np.ndarray, b: np.ndarray, same_seeds: bool
) -> tuple[float, float, list[float]]:
    """The mean of A's runs, that of B's, and the interval of B minus A.

    Each is (questions, runs, totals). Both draw the same questions, and seeds if they share them.
    """
    count = len(a)

    def mean(measured: np.ndarray, questions: np.ndarray, seeds: np.ndarray) -> float:
        """`questions` and `seeds` say how often each was drawn."""
        members = np.tensordot(questions, measured, 1)
        return float(np.average([score(totals, count) for totals in members], weights=seeds))

    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)  # or every draw would copy them
    draws = zip(
        analysis.resamplings(count, seed=0),
        analysis.resamplings(a.shape[1], seed=1),
        analysis.resamplings(b.shape[1], seed=1 if same_seeds else 2),
        strict=True,
    )
    drawn = [mean(b, q, seeds_b) - mean(a, q, seeds_a) for q, seeds_a, seeds_b in draws]
    mean_a, mean_b = (mean(m, np.ones(count), np.ones(m.shape[1])) for m in (a, b))
    return mean_a, mean_b, analysis.interval(drawn)

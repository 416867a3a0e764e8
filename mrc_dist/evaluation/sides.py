"""What comparing experiments and comparing files have in common."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np

from mrc_dist.evaluation.analysis import first_metric
from mrc_dist.evaluation.pairs import Pair, Side
from mrc_dist.evaluation.scoring import Answered
from mrc_dist.store import schemas
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Scorer


class Comparison(TypedDict):
    metric: str
    pairs: list[Pair]
    unpaired: list[str]
    seeds: bool  # whether A and B are means over seeds, as opposed to one answer a question
    notes: list[str]


def side_of(name: str, scorer: Scorer, answers: Iterable[Answered], unreadable: int = 0) -> Side:
    """A system with one answer a question is its own only seed, and its own ensemble."""
    questions, rows, score = list[schemas.AnalysedQuestion](), [], first_metric(scorer)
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

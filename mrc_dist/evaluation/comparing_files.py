"""Compares two files of predictions, of any system, against the same references."""

from mrc_dist.errors import UserError
from mrc_dist.evaluation.pairs import Comparison, common_task, pair, side_of
from mrc_dist.evaluation.scoring import Answered, Scoring
from mrc_dist.store import layout, storage
from mrc_dist.tasks import task_named


def compare(a: str, b: str, scoring: Scoring, task: str | None) -> Comparison:
    a, b = storage.resolve(a), storage.resolve(b)
    for url in (a, b):
        if storage.names(url) not in ([], [storage.name(url)]):  # a file lists itself
            raise UserError(
                f"{url} is a folder. With references, name two files of predictions, such as "
                f"a cell's {layout.predictions_name('dev')}."
            )
    tasks = [scoring.task_of(url, task) for url in (a, b)]
    common, notes = tasks[0], []
    if tasks[0] != tasks[1]:
        mixed = f"{a} looks like predictions of {tasks[0]}, and {b} of {tasks[1]}."
        if not all(task_named(one).scorer.scores_any_text for one in tasks):
            raise UserError(f"{mixed} If both are of one task, name it with --task.")
        common = str(common_task(*tasks))
        notes.append(f"{mixed} Both are scored as in {common}; --task chooses another.")
    scorer, sides = task_named(common).scorer, []
    for url, written_by in zip((a, b), tasks, strict=True):
        answers: list[Answered] = []
        scores = scoring.score(url, common, written_by, answers.append)
        sides.append(side_of(url, scorer, answers, scores.get("skipped", 0)))
        if count := scores["missing"]:
            notes.append(f"{url} lacks {count:,} of the questions, which count as unanswered.")
        if count := scores["unmatched"]:
            notes.append(f"{url} has {count:,} predictions for no question, which are ignored.")
    if count := scores.get("skipped", 0):
        notes.append(f"{count:,} unreadable records count as unanswered on both sides.")
    return {
        "metric": scorer.metrics[0],
        "pairs": [pair(scorer, *sides)],
        "unpaired": [],
        "seeds": False,
        "notes": notes,
    }

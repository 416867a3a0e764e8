"""Stands in for people who mark answers on the page, by the references of a public set."""

from itertools import combinations_with_replacement
from pathlib import Path

import mrc_dist
from mrc_dist.documents.sentences import sentences
from mrc_dist.serving.feedback import FeedbackSheet
from mrc_dist.tasks.extractive.scorer import english
from scripts.auto.sets import Questions


def marked(asked: Questions, search: Path, path: Path) -> Path:
    """Of the ten passages that the page offers, the best sentences, if their F1 reaches 50."""
    if path.exists():
        return path
    model, sheet = mrc_dist.load(search), FeedbackSheet(path, [asked.documents])
    for row in asked.rows:
        offered = (
            (one["text"][first[0] : last[1]], one["file"])
            for one in model.search(row["question"], asked.documents)
            for first, last in combinations_with_replacement(
                sentences(one["text"], one["headings"]), 2
            )
        )
        scored = ((english(text, row["answers"][0])[0], text, file) for text, file in offered)
        f1, text, file = max(scored, default=(0, "", ""))
        if f1 >= 0.5:
            sheet.add(row["question"], text, text, Path(file).name)
    return path

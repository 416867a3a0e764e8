from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from mrc_dist.shards.format import Example
from mrc_dist.storage import to_json
from mrc_dist.tasks.multidoc.positions import TITLE, averaged, run_starts
from mrc_dist.tasks.multidoc.preparation import segmenter_of
from mrc_dist.tasks.multidoc.settings import TaskConfig
from mrc_dist.tasks.multidoc.yesno import Classifier
from mrc_dist.tasks.protocol import Decoder, Prediction, Probabilities
from mrc_dist.tasks.spans import best_span
from mrc_dist.text.cleaning import clean


class TaskDecoder(Decoder):
    submission_suffix = "json"

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.longest = config.model.answer_words
        self.segmenter = segmenter_of(config, assets)
        self.opinion = Classifier(assets)

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return averaged(members)

    def merged(self, views: Sequence[Example]) -> Example:
        return views[0] | {
            "texts": {k: text for view in views for k, text in view["texts"].items()}
        }

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        probability, positions = self._best(probabilities)
        answer, spans = "", []
        for first, stop in pairwise([*run_starts(positions), len(positions)]):
            (document, paragraph, start), end = (
                positions[first, :3].tolist(),
                int(positions[stop - 1, 3]),
            )
            piece = example["texts"][f"{document} {paragraph}"][start:end]
            answer = _join(answer, clean(piece).text if self.segmenter.cleaning else piece)
            number = None if paragraph == TITLE else paragraph
            spans.append({"paragraph": number, "start": start, "end": end})
        prediction = {
            "id": example["id"],
            "answer": answer,
            "probability": probability,
            "document": int(positions[0, 0]) if len(positions) else None,
            "spans": spans,
        }
        if example["type"] == "YES_NO":
            prediction["yesno"] = self.opinion(self.segmenter(answer).words)
        return prediction

    def _best(self, probabilities: Probabilities) -> tuple[float, np.ndarray]:
        """The best span within one document, as the positions of its words."""
        positions, start, end = (probabilities[key] for key in ("positions", "start", "end"))
        edges = [*np.flatnonzero(np.diff(positions[:, 0], prepend=-1)), len(positions)]
        longest = round(self.longest * float(probabilities.get("stretch", 1)))
        best, words = 0.0, positions[:0]
        for left, right in pairwise(edges):
            probability, first, last = best_span(start[left:right], end[left:right], longest)
            if probability > best:
                best, words = probability, positions[left + first : left + last + 1]
        return best, words

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        return to_json(
            {
                "question_id": prediction["id"],
                "question_type": example["type"] or "DESCRIPTION",
                "answers": [prediction["answer"]],
                "yesno_answers": [prediction["yesno"]] if "yesno" in prediction else [],
                "entity_answers": [[]],
            }
        )


def _join(left: str, right: str) -> str:
    """Across a paragraph break, only Latin text needs a space."""
    latin = left and right and (left[-1] + right[0]).isascii()
    return left + " " + right if latin else left + right

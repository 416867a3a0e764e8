from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mrc_dist.shards.format import Example
from mrc_dist.storage import to_json
from mrc_dist.tasks import spans
from mrc_dist.tasks.multidoc.positions import TITLE, averaged, run_starts
from mrc_dist.tasks.multidoc.preparation import segmenter_of
from mrc_dist.tasks.multidoc.settings import TaskConfig
from mrc_dist.tasks.multidoc.yesno import Classifier
from mrc_dist.tasks.protocol import Decoder, Found, Prediction, Probabilities, Shaded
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
        nothing = (0.0, probabilities["positions"][:0])
        probability, words = max(self._best(probabilities), key=lambda b: b[0], default=nothing)
        answer, places = self._slices(example, words)
        prediction = {
            "id": example["id"],
            "answer": answer,
            "probability": probability,
            "document": int(words[0, 0]) if len(words) else None,
            "spans": places,
        }
        if example["type"] == "YES_NO":
            prediction["yesno"] = self.opinion(self.segmenter(answer).words)
        return prediction

    def _best(self, probabilities: Probabilities) -> Iterator[tuple[float, np.ndarray]]:
        """Each document's best span, as the positions of its words."""
        longest = round(self.longest * float(probabilities.get("stretch", 1)))
        for positions, start, end in _by_document(probabilities):
            probability, first, last = spans.best_span(start, end, longest)
            yield probability, positions[first : last + 1]

    def _slices(self, example: Example, words: np.ndarray) -> tuple[str, list[dict[str, Any]]]:
        answer, places = "", []
        for first, stop in pairwise([*run_starts(words), len(words)]):
            (document, paragraph, start), end = words[first, :3].tolist(), int(words[stop - 1, 3])
            piece = example["texts"][f"{document} {paragraph}"][start:end]
            answer = _join(answer, clean(piece).text if self.segmenter.cleaning else piece)
            number = None if paragraph == TITLE else paragraph
            places.append({"paragraph": number, "start": start, "end": end})
        return answer, places

    def found(
        self, example: Example, probabilities: Probabilities, texts: Sequence[str]
    ) -> Iterator[Found]:
        for probability, words in self._best(probabilities):
            where = int(words[0, 0]), int(words[:, 2].min()), int(words[:, 3].max())
            yield Found(self._slices(example, words)[0], probability, *where)

    def shaded(self, example: Example, probabilities: Probabilities) -> list[Shaded]:
        """A document's paragraphs that were read, up to the last word read."""
        found = []
        for positions, start, end in _by_document(probabilities):
            text, offsets = "", positions[:, 2:4].copy()
            for paragraph in np.unique(positions[:, 1]):
                own = positions[:, 1] == paragraph
                part = example["texts"][f"{positions[0, 0]} {paragraph}"][: offsets[own].max()]
                offsets[own] += len(text)
                text += part + "\n"
            found.append(
                {"text": text[:-1], "shades": spans.shades(offsets, spans.inside(start, end))}
            )
        return found

    def why_missed(self, example: Example) -> str:
        too_long = example.get("oracle_words", 0) > self.longest
        return example.get("lost") or (spans.CUT_OFF if too_long else spans.WRONG_SPAN)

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


def _by_document(probabilities: Probabilities) -> Iterator[list[np.ndarray]]:
    documents = probabilities["positions"][:, 0]
    for left, right in pairwise([*np.flatnonzero(np.diff(documents, prepend=-1)), len(documents)]):
        yield [probabilities[key][left:right] for key in ("positions", "start", "end")]

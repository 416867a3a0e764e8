from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.characters import whole_graphemes
from mrc_dist.layout import Explanation
from mrc_dist.tasks import spans
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.explaining import CUT_OFF, WRONG_SPAN
from mrc_dist.tasks.inputs.choice import inputs_for
from mrc_dist.tasks.interface import Decoder, Explainer
from mrc_dist.tasks.multidoc import explaining
from mrc_dist.tasks.multidoc.positions import (
    DOCUMENT,
    TITLE,
    averaged,
    by_document,
    runs,
    word_offsets,
)
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocPrediction, Span, TaskConfig
from mrc_dist.tasks.multidoc.yesno import Classifier
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.soft_labels import on_characters
from mrc_dist.text.cleaning import clean


@final
class MultidocDecoder(
    Decoder[TaskConfig, MultidocEval, MultidocPrediction],
    Explainer[MultidocEval, MultidocPrediction],
):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self.longest = config.model.answer_words
        self.whole_spans = config.model.average == "spans"
        self.segmenter = inputs_for(config, assets).segmenter
        self.yes_or_no = Classifier(assets)

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return averaged(members)

    def soft_labels(self, example: MultidocEval, probabilities: Probabilities) -> Probabilities:
        offsets = word_offsets(probabilities["positions"])
        return on_characters(offsets, probabilities["start"], probabilities["end"])

    def merge(self, examples: Sequence[MultidocEval]) -> MultidocEval:
        texts = {key: text for example in examples for key, text in example["texts"].items()}
        return {**examples[0], "texts": texts}

    def decode(self, example: MultidocEval, probabilities: Probabilities) -> MultidocPrediction:
        return self.ranked(example, probabilities, 1)[0]

    def ranked(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> list[MultidocPrediction]:
        """The benchmark's answer is the one best span, so only retrieved passages add up."""
        places = self._places(example, probabilities, count)
        answers = [
            self._prediction(example, probability, places[best])
            for probability, (best, *_) in merged(places, add="retrieved" in example)[:count]
        ]
        return answers or [self._prediction(example, 0.0, probabilities["positions"][:0])]

    def _prediction(
        self, example: MultidocEval, probability: float, positions: np.ndarray
    ) -> MultidocPrediction:
        answer, answer_spans = self._text_at(example, positions)
        prediction: MultidocPrediction = {
            "id": example["id"],
            "answer": answer,
            "probability": probability,
            "document": int(positions[0, DOCUMENT]) if len(positions) else None,
            "spans": answer_spans,
        }
        if example["type"] == "YES_NO":
            prediction["yesno"] = self.yes_or_no(self.segmenter(answer).words)
        return prediction

    def _places(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> dict[Located, np.ndarray]:
        """Each document's best spans, with the positions of their words."""
        longest, places = round(self.longest * float(probabilities.get("stretch", 1))), {}
        several = "starts" in probabilities and probabilities["starts"].shape[1] > 1
        keys = ("starts", "ends") if self.whole_spans and several else ("start", "end")
        for positions, start, end in by_document(probabilities, *keys):
            document = int(positions[0, DOCUMENT])
            for probability, first, last in spans.best_spans(start, end, longest, count):
                words = positions[first : last + 1]
                answer, parts = self._text_at(example, words)
                bounds = min(part["start"] for part in parts), max(part["end"] for part in parts)
                places[Located(answer, probability, document, *bounds)] = words
        return places

    def _text_at(self, example: MultidocEval, positions: np.ndarray) -> tuple[str, list[Span]]:
        answer, answer_spans = "", list[Span]()
        for document, paragraph, *bounds in runs(positions):
            whole = example["texts"][f"{document} {paragraph}"]
            start, end = whole_graphemes(whole, *bounds)
            text = whole[start:end]
            answer = _join(answer, clean(text).text if self.segmenter.cleaning else text)
            number = None if paragraph == TITLE else paragraph
            answer_spans.append({"paragraph": number, "start": start, "end": end})
        return answer, answer_spans

    def locate(
        self,
        example: MultidocEval,
        probabilities: Probabilities,
        passages: Sequence[str],
        count: int = 1,
    ) -> Iterator[Located]:
        return iter(self._places(example, probabilities, count))

    def explain(
        self, example: MultidocEval, probabilities: Probabilities, answer: MultidocPrediction
    ) -> Explanation:
        return {"passages": explaining.passages(example, probabilities, answer)}

    def why_missed(self, example: MultidocEval, answer: MultidocPrediction) -> str:
        too_long = example.get("oracle_words", 0) > self.longest
        return example.get("lost") or (CUT_OFF if too_long else WRONG_SPAN)


def _join(left: str, right: str) -> str:
    """Across a paragraph break, only Latin text needs a space."""
    latin = left and right and (left[-1] + right[0]).isascii()
    return left + " " + right if latin else left + right

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.characters import whole_graphemes
from mrc_dist.store.schemas import Explanation
from mrc_dist.tasks import spans
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.explaining import NOT_READ, WRONG_SPAN, WRONG_YESNO
from mrc_dist.tasks.interface import RankingDecoder, inputs_for
from mrc_dist.tasks.multidoc import explaining, yesno
from mrc_dist.tasks.multidoc.assets import YesNoClassifier, read_wording
from mrc_dist.tasks.multidoc.auditing import points_lost
from mrc_dist.tasks.multidoc.expected import expected_spans
from mrc_dist.tasks.multidoc.positions import (
    DOCUMENT,
    TITLE,
    averaged,
    by_document,
    runs,
    spelled,
    word_offsets,
)
from mrc_dist.tasks.multidoc.schema import (
    MultidocEval,
    MultidocPrediction,
    Quote,
    TaskConfig,
    text_of,
)
from mrc_dist.tasks.multidoc.scorer import characters, rouge_l
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.soft_labels import on_characters
from mrc_dist.text.cleaning import clean


@final
class MultidocDecoder(RankingDecoder[TaskConfig, MultidocEval, MultidocPrediction]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self.segmenter = inputs_for(config, assets).segmenter
        self.classifier = YesNoClassifier(assets)
        self.wording = read_wording(assets) if config.model.yesno_head else {}

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        heads = [member["yesno"] for member in members if "yesno" in member]
        return averaged(members) | ({"yesno": np.mean(heads, axis=0)} if heads else {})

    def soft_labels(self, example: MultidocEval, probabilities: Probabilities) -> Probabilities:
        offsets = word_offsets(probabilities["positions"])
        head = {"yesno": probabilities["yesno"]} if "yesno" in probabilities else {}
        return on_characters(offsets, probabilities["start"], probabilities["end"]) | head

    def merge(self, examples: Sequence[MultidocEval]) -> MultidocEval:
        texts = {key: text for example in examples for key, text in example["texts"].items()}
        return {**examples[0], "texts": texts}

    def ranked(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> list[MultidocPrediction]:
        """The benchmark's answer is the one best span, so only retrieved passages add up."""
        places = self._places(example, probabilities, count)
        empty = MultidocPrediction(id=example["id"], answer="", probability=0.0)
        answers: list[MultidocPrediction] = []
        for probability, (best, *_) in merged(places, add="retrieved" in example)[:count]:
            answers.append(empty | {"answer": best.answer, "probability": probability})
            answers[-1] |= {"document": best.passage, "spans": places[best]}
        answers = answers or [empty | {"document": None, "spans": []}]
        for answer in answers:
            if _is_bare(answer):
                answer["yesno"] = yesno.bare_label(answer["answer"])
            elif example["type"] == "YES_NO":
                label = self._head_label(probabilities)
                answer["yesno"] = label or self.classifier(self.segmenter(answer["answer"]).words)
        return answers

    def _head_label(self, probabilities: Probabilities) -> str:
        """Empty without a head, or if its training data had no label."""
        if not (self.wording and "yesno" in probabilities):
            return ""
        return yesno.LABELS[probabilities["yesno"][:-1].argmax()]

    def _places(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> dict[Located, list[Quote]]:
        """Enough places for that many answers, each with its spans."""
        is_worded = self.wording.get(self._head_label(probabilities))
        if is_worded and example["type"] in yesno.TYPES and probabilities["yesno"][-1] > 0.5:
            return self._bare_places(example, probabilities)
        places, adds = {}, self.config.model.decode == "likeliest"
        for probability, words in self._spans(example, probabilities, count):
            document, (answer, parts) = int(words[0, DOCUMENT]), self._text_at(example, words)
            places[Located(answer, probability, document, *_bounds(parts), adds)] = parts
        return places

    def _bare_places(
        self, example: MultidocEval, probabilities: Probabilities
    ) -> dict[Located, list[Quote]]:
        """A yes or a no has no span. It cites what was read of the likeliest document."""
        words, _ = max(by_document(probabilities, "start"), key=lambda one: one[1].sum())
        document, bounds = int(words[0, DOCUMENT]), _bounds(self._text_at(example, words)[1])
        *labels, bare = probabilities["yesno"].tolist()
        return {
            Located(self.wording[label], bare * share, document, *bounds): []
            for label, share in zip(yesno.LABELS, labels, strict=True)
            if self.wording.get(label)
        }

    def _spans(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> Iterator[tuple[float, np.ndarray]]:
        """The best spans, each with the positions of its words."""
        settings = self.config.model
        longest = round(settings.answer_words * float(probabilities.get("stretch", 1)))
        several = "starts" in probabilities and probabilities["starts"].shape[1] > 1
        keys = ("starts", "ends") if settings.average == "spans" and several else ("start", "end")
        if settings.decode == "likeliest":
            for positions, start, end in by_document(probabilities, *keys):
                for probability, first, last in spans.best_spans(start, end, longest, count):
                    yield probability, positions[first : last + 1]
        elif len(positions := probabilities["positions"]):
            start, end = (probabilities[key] for key in keys)
            words = spelled(positions, partial(text_of, example), self.segmenter.cleaning)
            for expected, first, last in expected_spans(positions, words, start, end, longest):
                yield expected, positions[first : last + 1]

    def _text_at(self, example: MultidocEval, positions: np.ndarray) -> tuple[str, list[Quote]]:
        answer, answer_spans = "", list[Quote]()
        for document, paragraph, *bounds in runs(positions).tolist():
            whole = text_of(example, document, paragraph)
            start, end = whole_graphemes(whole, *bounds)
            text = whole[start:end]
            answer = _join(answer, clean(text).text if self.segmenter.cleaning else text)
            number = None if paragraph == TITLE else paragraph
            answer_spans.append({"paragraph": number, "start": start, "end": end})
        return answer, answer_spans

    def locate(
        self, example: MultidocEval, probabilities: Probabilities, count: int
    ) -> Iterator[Located]:
        return iter(self._places(example, probabilities, count))

    def explain(
        self, example: MultidocEval, probabilities: Probabilities, answer: MultidocPrediction
    ) -> Explanation:
        return {"passages": explaining.passages(example, probabilities, answer)}

    def points_lost(self, example: MultidocEval, answer: MultidocPrediction) -> dict[str, float]:
        if not (reference := example["reference"]) or "ceilings" not in example:
            return {}
        answers = list(map(characters, reference["answers"]))
        score = rouge_l(characters(answer["answer"]), answers, [False] * len(answers), 0)
        if _is_bare(answer) or yesno.is_bare(reference):
            return {WRONG_YESNO: 100 * (1 - score)}
        return points_lost(example, answer["document"], score)

    def why_missed(self, example: MultidocEval, answer: MultidocPrediction) -> str:
        lost = self.points_lost(example, answer)
        if example.get("read_right"):  # reading more was not needed
            lost.pop(NOT_READ, None)
        return max(lost, key=lost.__getitem__, default=example.get("lost") or WRONG_SPAN)


def _is_bare(prediction: MultidocPrediction) -> bool:
    return bool(prediction["answer"]) and not prediction["spans"]


def _bounds(parts: list[Quote]) -> tuple[int, int]:
    return min(part["start"] for part in parts), max(part["end"] for part in parts)


def _join(left: str, right: str) -> str:
    """Across a paragraph break, only Latin text needs a space."""
    latin = left and right and (left[-1] + right[0]).isascii()
    return left + " " + right if latin else left + right

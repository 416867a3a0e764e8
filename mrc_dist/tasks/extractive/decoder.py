import json
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import final

import numpy as np
from rapidfuzz.fuzz import partial_ratio_alignment

from mrc_dist.formats.characters import whole_graphemes
from mrc_dist.store.schemas import Explanation, Mark
from mrc_dist.tasks import explaining, spans
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.extractive.schema import ABSTAINS, ExtractiveEval, SpanPrediction, TaskConfig
from mrc_dist.tasks.extractive.windows import by_passage
from mrc_dist.tasks.files import offsets_of, texts_of
from mrc_dist.tasks.interface import RankingDecoder
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.soft_labels import on_characters

_MATCHED, _SEARCHED = 300, 20_000  # characters of a reference and a context; the cost is cubic
_NEAR = 60  # percent alike
_IN_WORD = string.ascii_letters + string.digits


@final
class ExtractiveDecoder(RankingDecoder[TaskConfig, ExtractiveEval, SpanPrediction]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self.longest = config.model.answer_pieces
        self.abstains = config.model.abstain
        if self.abstains == "auto":
            self.abstains = json.loads((assets / ABSTAINS).read_bytes())

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        none = np.mean([member["none"] for member in members], axis=0)
        return spans.averaged_on_characters(members) | {"none": none}

    def soft_labels(self, example: ExtractiveEval, probabilities: Probabilities) -> Probabilities:
        """What they lack to a sum of 1 is the probability of no answer."""
        offsets = by_passage(probabilities["offsets"], example.get("retrieved"))
        abstains = np.array(self.abstains and not self.decode(example, probabilities)["answer"])
        on_text = on_characters(offsets, probabilities["start"], probabilities["end"])
        return on_text | {"abstains": abstains}

    def ranked(
        self, example: ExtractiveEval, probabilities: Probabilities, count: int
    ) -> list[SpanPrediction]:
        offsets, answers = offsets_of(_passages(example)), list[SpanPrediction]()
        empty = SpanPrediction(id=example["id"], answer="", start=None, end=None)
        for probability, (best, *_) in merged(self.locate(example, probabilities, count)):
            start, end = offsets[best.passage] + best.start, offsets[best.passage] + best.end
            answers.append(empty | {"answer": best.answer, "start": start, "end": end})
            answers[-1]["probability"] = probability
        none = self.no_answer(probabilities) if self.abstains else 0.0
        if not answers or none > answers[0]["probability"]:
            answers.insert(0, empty | {"probability": none})
        return answers[:count]

    def no_answer(self, probabilities: Probabilities) -> float:
        return float(probabilities["none"].prod())

    def locate(
        self, example: ExtractiveEval, probabilities: Probabilities, count: int
    ) -> Iterator[Located]:
        longest = round(self.longest * float(probabilities.get("stretch", 1)))
        starts, ends = probabilities["offsets"].T
        passages = _passages(example)
        for number, offset in enumerate(offsets_of(passages)):
            passage = passages[number]
            tokens = np.flatnonzero((offset <= starts) & (starts < offset + len(passage)))
            scores = probabilities["start"][tokens], probabilities["end"][tokens]
            for probability, first, last in spans.best_spans(*scores, longest, count):
                start, end = int(starts[tokens[first]]) - offset, int(ends[tokens[last]]) - offset
                # A token may reach into the gap between two passages.
                start, end = whole_graphemes(passage, start, min(end, len(passage)))
                if "retrieved" in example and (text := passage[start:end]).strip():
                    # Some tokenizers have tokens for line ends.
                    start, end = end - len(text.lstrip()), start + len(text.rstrip())
                yield Located(passage[start:end], probability, number, start, end)

    def explain(
        self, example: ExtractiveEval, probabilities: Probabilities, answer: SpanPrediction
    ) -> Explanation:
        marks: list[Mark] = []
        if example["gold"] is not None:
            first, last = example["offsets"][list(example["gold"])].tolist()
            marks.append((first[0], last[1], "reference"))
        elif example["reference"] and example["reference"]["answers"]:
            marks += _nearest(example["reference"]["answers"][0], example["context"])
        if answer["start"] is not None and answer["end"] is not None:
            marks.append((answer["start"], answer["end"], "answer"))
        shares = explaining.inside(probabilities["start"], probabilities["end"])
        shades = explaining.shades(probabilities["offsets"], shares, float(shares.max(initial=0)))
        return {"passages": [{"text": example["context"], "shades": shades, "marks": marks}]}

    def why_missed(self, example: ExtractiveEval, answer: SpanPrediction) -> str:
        if example["reference"] and not example["reference"]["answers"]:
            return explaining.UNANSWERABLE
        if example["gold"] is None:
            return explaining.NOT_CHOSEN if "retrieved" in example else explaining.NOT_QUOTED
        first, last = example["gold"]
        if last - first >= self.longest:
            return explaining.CUT_OFF
        return explaining.WRONG_SPAN if answer["answer"] else explaining.ABSTAINED


def _passages(example: ExtractiveEval) -> list[str]:
    return texts_of(example.get("retrieved")) or [example["context"]]


def _nearest(reference: str, context: str) -> list[Mark]:
    found = partial_ratio_alignment(reference[:_MATCHED], context[:_SEARCHED], score_cutoff=_NEAR)
    if not found:
        return []
    # The alignment is by characters, and may cut a word.
    start = len(context[: found.dest_start + 1].rstrip(_IN_WORD))
    end = len(context) - len(context[found.dest_end - 1 :].lstrip(_IN_WORD))
    start, end = min(start, found.dest_start), max(end, found.dest_end)
    is_near = explaining.is_near(context[start:end], [reference[:_MATCHED]])
    return [(start, end, "reference")] if is_near else []

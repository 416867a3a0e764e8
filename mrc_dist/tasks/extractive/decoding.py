import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrc_dist.shards.format import Example
from mrc_dist.storage import to_json
from mrc_dist.tasks import spans
from mrc_dist.tasks.extractive.preparation import ABSTAINS, BETWEEN
from mrc_dist.tasks.extractive.settings import TaskConfig
from mrc_dist.tasks.protocol import Decoder, Found, Prediction, Probabilities, Shaded


class TaskDecoder(Decoder):
    submission_suffix = "json"
    submission_frame = (b"{\n", b",\n", b"\n}\n")

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.longest = config.model.answer_pieces
        self.abstains = config.model.abstain
        if self.abstains == "auto":
            self.abstains = json.loads((assets / ABSTAINS).read_bytes())

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        none = np.mean([member["none"] for member in members], axis=0)
        return spans.averaged_on_characters(members) | {"none": none}

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        offsets, none = probabilities["offsets"], float(probabilities["none"].prod())
        nothing = {"id": example["id"], "answer": "", "start": None, "end": None}
        if not len(offsets):
            return nothing | {"probability": none if self.abstains else 0.0}
        probability, start, end = self._best(probabilities, slice(None))
        if self.abstains and none > probability:
            return nothing | {"probability": none}
        answer = example["context"][start:end]
        return nothing | {"answer": answer, "start": start, "end": end, "probability": probability}

    def _best(self, probabilities: Probabilities, part: Any) -> tuple[float, int, int]:
        offsets, start, end = (probabilities[key][part] for key in ("offsets", "start", "end"))
        longest = round(self.longest * float(probabilities.get("stretch", 1)))
        probability, first, last = spans.best_span(start, end, longest)
        return probability, int(offsets[first, 0]), int(offsets[last, 1])

    def found(
        self, example: Example, probabilities: Probabilities, texts: Sequence[str]
    ) -> Iterator[Found]:
        first, starts = 0, probabilities["offsets"][:, 0]
        floor = probabilities["none"].prod() if self.abstains else 0
        for number, text in enumerate(texts):
            if (part := (first <= starts) & (starts < first + len(text))).any():
                probability, start, end = self._best(probabilities, part)
                if probability >= floor:
                    start, end = start - first, end - first
                    yield Found(text[start:end], probability, number, start, end)
            first += len(text) + len(BETWEEN)

    def shaded(self, example: Example, probabilities: Probabilities) -> list[Shaded]:
        shares = spans.inside(probabilities["start"], probabilities["end"])
        return [
            {"text": example["context"], "shades": spans.shades(probabilities["offsets"], shares)}
        ]

    def why_missed(self, example: Example) -> str:
        if not example["reference"]["answers"]:
            return "no answer was right"
        if example["gold"] is None:
            return spans.NOT_CHOSEN
        first, last = example["gold"]
        return spans.CUT_OFF if last - first >= self.longest else spans.WRONG_SPAN

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        return to_json({str(prediction["id"]): prediction["answer"]}).strip()[1:-1]

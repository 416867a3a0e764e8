import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrc_dist.shards.format import Example
from mrc_dist.storage import to_json
from mrc_dist.tasks.extractive.preparation import ABSTAINS
from mrc_dist.tasks.extractive.settings import TaskConfig
from mrc_dist.tasks.protocol import Decoder, Prediction, Probabilities
from mrc_dist.tasks.spans import averaged_on_characters, best_span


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
        return averaged_on_characters(members) | {"none": none}

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        offsets, none = probabilities["offsets"], float(probabilities["none"].prod())
        nothing = {"id": example["id"], "answer": "", "start": None, "end": None}
        if not len(offsets):
            return nothing | {"probability": none if self.abstains else 0.0}
        longest = round(self.longest * float(probabilities.get("stretch", 1)))
        probability, first, last = best_span(probabilities["start"], probabilities["end"], longest)
        if self.abstains and none > probability:
            return nothing | {"probability": none}
        start, end = int(offsets[first, 0]), int(offsets[last, 1])
        answer = example["context"][start:end]
        return nothing | {"answer": answer, "start": start, "end": end, "probability": probability}

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        return to_json({str(prediction["id"]): prediction["answer"]}).strip()[1:-1]

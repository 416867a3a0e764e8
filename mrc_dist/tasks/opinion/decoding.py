from collections.abc import Iterator, Sequence
from pathlib import Path

from mrc_dist.shards.format import Example
from mrc_dist.tasks.opinion.settings import TaskConfig
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.protocol import Decoder, Found, Prediction, Probabilities, Shaded


class TaskDecoder(Decoder):
    submission_suffix = "txt"

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        pass

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        """Only classes that have an option compete."""
        found = zip(example["options"], probabilities["classes"].tolist(), strict=True)
        offered = {option: max(value, 1e-30) for option, value in found if option is not None}
        shares = {option: value / sum(offered.values()) for option, value in offered.items()}
        answer = max(shares, key=shares.__getitem__)
        return {
            "id": example["id"],
            "answer": answer,
            "probability": shares[answer],
            "class": CLASSES[example["options"].index(answer)],
            "options": shares,
        }

    def found(
        self, example: Example, probabilities: Probabilities, texts: Sequence[str]
    ) -> Iterator[Found]:
        for option, share in self.decode(example, probabilities)["options"].items():
            yield Found(option, share, 0, 0, len(texts[0]))

    def shaded(self, example: Example, probabilities: Probabilities) -> list[Shaded]:
        return [{"text": example["passage"]["text"], "shades": []}]

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        cells = (" ".join(str(prediction[key]).split()) for key in ("id", "answer"))
        return ("\t".join(cells) + "\n").encode(errors="replace")

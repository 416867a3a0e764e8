from collections.abc import Iterator, Sequence
from typing import final

from mrc_dist.layout import Shaded
from mrc_dist.tasks.interface import Decoder, Explainer, Located
from mrc_dist.tasks.opinion.schema import OpinionEval, OpinionPrediction, TaskConfig
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.schema import Probabilities


@final
class OpinionDecoder(Decoder[TaskConfig, OpinionEval, OpinionPrediction], Explainer[OpinionEval]):
    def decode(self, example: OpinionEval, probabilities: Probabilities) -> OpinionPrediction:
        """Only classes that have an option compete."""
        by_class = zip(example["options"], probabilities["classes"].tolist(), strict=True)
        offered = {option: max(value, 1e-30) for option, value in by_class if option is not None}
        options = {option: value / sum(offered.values()) for option, value in offered.items()}
        answer = max(options, key=lambda option: options[option])
        return {
            "id": example["id"],
            "answer": answer,
            "probability": options[answer],
            "class": CLASSES[example["options"].index(answer)],
            "options": options,
        }

    def locate(
        self, example: OpinionEval, probabilities: Probabilities, passages: Sequence[str]
    ) -> Iterator[Located]:
        for option, probability in self.decode(example, probabilities)["options"].items():
            yield Located(option, probability, passage=0, start=0, end=len(passages[0]))

    def shade(self, example: OpinionEval, probabilities: Probabilities) -> list[Shaded]:
        return [{"text": example["passage"]["text"], "shades": []}]

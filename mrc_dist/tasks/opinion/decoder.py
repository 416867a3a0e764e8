from collections.abc import Iterator
from typing import final

from mrc_dist.store.schemas import Choice, Explanation, Shaded
from mrc_dist.tasks.answers import Located
from mrc_dist.tasks.files import texts_of
from mrc_dist.tasks.interface import RankingDecoder
from mrc_dist.tasks.opinion.schema import OpinionEval, OpinionPrediction, TaskConfig
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.schema import Probabilities


@final
class OpinionDecoder(RankingDecoder[TaskConfig, OpinionEval, OpinionPrediction]):
    question_fields = ("id", "options")

    def ranked(
        self, example: OpinionEval, probabilities: Probabilities, count: int
    ) -> list[OpinionPrediction]:
        """Only classes that have an option compete."""
        by_class = zip(example["options"], probabilities["classes"].tolist(), strict=True)
        offered = {option: max(value, 1e-30) for option, value in by_class if option is not None}
        options = {option: value / sum(offered.values()) for option, value in offered.items()}
        return [
            {
                "id": example["id"],
                "answer": answer,
                "probability": options[answer],
                "class": CLASSES[example["options"].index(answer)],
                "options": options,
            }
            for answer in sorted(options, key=lambda option: -options[option])[:count]
        ]

    def locate(
        self, example: OpinionEval, probabilities: Probabilities, count: int
    ) -> Iterator[Located]:
        end = len(texts_of(example["retrieved"])[0])
        for option, probability in self.decode(example, probabilities)["options"].items():
            yield Located(option, probability, passage=0, start=0, end=end)

    def explain(
        self, example: OpinionEval, probabilities: Probabilities, answer: OpinionPrediction
    ) -> Explanation:
        right = example["reference"]["answers"] if example["reference"] else []
        best = sorted(answer["options"].items(), key=lambda option: -option[1])
        choices = [
            Choice(rank=rank, text=text, probability=round(share, 4), right=text in right)
            for rank, (text, share) in enumerate(best, 1)
        ]
        passage: Shaded = {"text": example["passage"]["text"], "shades": []}
        return {"passages": [passage], "choices": choices}

from collections.abc import Iterator, Sequence
from typing import final

from mrc_dist.store.schemas import Choice, Explanation
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.interface import Decoder, Explainer
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.selection.schema import Ranking, SelectionEval, TaskConfig

_SHOWN = 5  # the report shows that many of the best candidates, and of the right ones


@final
class SelectionDecoder(
    Decoder[TaskConfig, SelectionEval, Ranking], Explainer[SelectionEval, Ranking]
):
    question_fields = ("id", "probabilities")

    def decode(self, example: SelectionEval, probabilities: Probabilities) -> Ranking:
        return self.ranked(example, probabilities, 1)[0]

    def ranked(
        self, example: SelectionEval, probabilities: Probabilities, count: int
    ) -> list[Ranking]:
        located = self.locate(example, probabilities, example["candidates"])
        best: list[tuple[str, float, int | None]] = [
            (place.answer, probability, place.passage)
            for probability, (place, *_) in merged(located, add="retrieved" in example)[:count]
        ]
        values = probabilities["candidates"].tolist()
        return [
            Ranking(
                id=example["id"], answer=text, probability=share, candidate=n, probabilities=values
            )
            for text, share, n in best or [("", 0.0, None)]
        ]

    def locate(
        self,
        example: SelectionEval,
        probabilities: Probabilities,
        passages: Sequence[str],
        count: int = 1,
    ) -> Iterator[Located]:
        """In the order of their texts, so that no tie is won by a candidate's place in the file."""
        values = probabilities["candidates"].tolist()
        for n in sorted(range(len(values)), key=passages.__getitem__, reverse=True):
            yield Located(passages[n], values[n], n, 0, len(passages[n]))

    def explain(
        self, example: SelectionEval, probabilities: Probabilities, answer: Ranking
    ) -> Explanation:
        """As in the scores, a right candidate comes after a wrong one with which it ties."""
        texts, shares = example["candidates"], answer["probabilities"]
        labels = example["reference"]["labels"] if example["reference"] else [False] * len(texts)
        order = sorted(range(len(texts)), key=lambda n: (-shares[n], labels[n]))
        choices = [
            Choice(rank=rank, text=texts[n], probability=round(shares[n], 4), right=labels[n])
            for rank, n in enumerate(order, 1)
        ]
        right = [choice for choice in choices[_SHOWN:] if choice["right"]]
        return {"choices": choices[:_SHOWN] + right[:_SHOWN], "choices_in_all": len(choices)}

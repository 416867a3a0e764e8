from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import final

from mrc_dist.store.schemas import Choice, Explanation
from mrc_dist.tasks.answers import Located, merged
from mrc_dist.tasks.interface import RankingDecoder
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.selection.schema import Ranking, SelectionEval, TaskConfig
from mrc_dist.tasks.selection.whole_corpus import WholeCorpus, averaged

_SHOWN = 5  # the report shows that many of the best candidates, and of the right ones


@final
class SelectionDecoder(RankingDecoder[TaskConfig, SelectionEval, Ranking]):
    question_fields = ("id", "probabilities", "entries")

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self._corpus = WholeCorpus(assets)

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return averaged(members) if "found" in members[0] else super().average(members)

    def ranked(
        self, example: SelectionEval, probabilities: Probabilities, count: int
    ) -> list[Ranking]:
        example = self._corpus.with_found(example, probabilities)
        located = self.locate(example, probabilities, count)
        empty = Ranking(id=example["id"], answer="", probability=0.0, candidate=None)
        empty["probabilities"] = probabilities["candidates"].tolist()
        if "entries" in example:
            empty["entries"] = example["entries"]
        answers: list[Ranking] = [
            empty | {"answer": best.answer, "probability": share, "candidate": best.passage}
            for share, (best, *_) in merged(located, add="retrieved" in example)[:count]
        ]
        return answers or [empty]

    def locate(
        self, example: SelectionEval, probabilities: Probabilities, count: int
    ) -> Iterator[Located]:
        """In the order of their texts, so that no tie is won by a candidate's place in the file."""
        texts, values = example["candidates"], probabilities["candidates"].tolist()
        for n in sorted(range(len(values)), key=texts.__getitem__, reverse=True):
            yield Located(texts[n], values[n], n, 0, len(texts[n]))

    def explain(
        self, example: SelectionEval, probabilities: Probabilities, answer: Ranking
    ) -> Explanation:
        """As in the scores, a right candidate comes after a wrong one with which it ties."""
        example = self._corpus.with_found(example, probabilities)
        texts, shares = example["candidates"], answer["probabilities"]
        labels = example["reference"]["labels"] if example["reference"] else [False] * len(texts)
        order = sorted(range(len(texts)), key=lambda n: (-shares[n], labels[n]))
        choices = [
            Choice(rank=rank, text=texts[n], probability=round(shares[n], 4), right=labels[n])
            for rank, n in enumerate(order, 1)
        ]
        right = [choice for choice in choices[_SHOWN:] if choice["right"]]
        return {"choices": choices[:_SHOWN] + right[:_SHOWN], "choices_in_all": len(choices)}

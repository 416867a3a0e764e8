from collections.abc import Iterator, Sequence
from typing import final

from mrc_dist.layout import Shaded
from mrc_dist.tasks.interface import Decoder, Explainer, Located
from mrc_dist.tasks.schema import Probabilities
from mrc_dist.tasks.selection.schema import Ranking, SelectionEval, TaskConfig

_SHOWN = 10  # candidates in the report


@final
class SelectionDecoder(Decoder[TaskConfig, SelectionEval, Ranking], Explainer[SelectionEval]):
    def decode(self, example: SelectionEval, probabilities: Probabilities) -> Ranking:
        texts, values = example["candidates"], probabilities["candidates"].tolist()
        best = max(range(len(texts)), key=lambda n: (values[n], texts[n]), default=None)
        return {
            "id": example["id"],
            "answer": "" if best is None else texts[best],
            "probability": max(values, default=0.0),
            "candidate": best,
            "probabilities": values,
        }

    def locate(
        self, example: SelectionEval, probabilities: Probabilities, passages: Sequence[str]
    ) -> Iterator[Located]:
        for number, probability in enumerate(probabilities["candidates"].tolist()):
            yield Located(passages[number], probability, number, 0, len(passages[number]))

    def shade(self, example: SelectionEval, probabilities: Probabilities) -> list[Shaded]:
        pairs = zip(probabilities["candidates"].tolist(), example["candidates"], strict=True)
        best = sorted(pairs, reverse=True)[:_SHOWN]
        return [{"text": text, "shades": [(0, len(text), round(p, 2))]} for p, text in best]

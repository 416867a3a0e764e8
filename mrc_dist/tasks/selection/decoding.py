from collections.abc import Iterator, Sequence
from pathlib import Path

from mrc_dist.shards.format import Example
from mrc_dist.tasks.protocol import Decoder, Found, Prediction, Probabilities, Shaded
from mrc_dist.tasks.selection.settings import TaskConfig


class TaskDecoder(Decoder):
    submission_suffix = "rank"

    def __init__(self, config: TaskConfig, assets: Path) -> None:
        pass

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        texts, shares = example["candidates"], probabilities["candidates"].tolist()
        best = max(range(len(texts)), key=lambda n: (shares[n], texts[n]), default=None)
        return {
            "id": example["id"],
            "answer": "" if best is None else texts[best],
            "probability": max(shares, default=0.0),
            "candidate": best,
            "probabilities": shares,
        }

    def found(
        self, example: Example, probabilities: Probabilities, texts: Sequence[str]
    ) -> Iterator[Found]:
        for number, share in enumerate(probabilities["candidates"].tolist()):
            yield Found(texts[number], share, number, 0, len(texts[number]))

    def shaded(self, example: Example, probabilities: Probabilities) -> list[Shaded]:
        best = sorted(zip(probabilities["candidates"].tolist(), example["candidates"], strict=True))
        return [{"text": t, "shades": [(0, len(t), round(p, 2))]} for p, t in best[:-11:-1]]

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        """trec_eval's lines, as WikiQA's authors wrote them."""
        question = "_".join(str(prediction["id"]).split())
        lines = (f"{question} 0 {n} 0 {p!r} 0\n" for n, p in enumerate(prediction["probabilities"]))
        return "".join(lines).encode(errors="replace")

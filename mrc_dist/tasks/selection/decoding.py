from pathlib import Path

from mrc_dist.shards.format import Example
from mrc_dist.tasks.protocol import Decoder, Prediction, Probabilities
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

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        """trec_eval's lines, as WikiQA's authors wrote them."""
        question = "_".join(str(prediction["id"]).split())
        lines = (f"{question} 0 {n} 0 {p!r} 0\n" for n, p in enumerate(prediction["probabilities"]))
        return "".join(lines).encode(errors="replace")

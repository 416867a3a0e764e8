"""What a cell's dev answers show beyond one score: for the report, and for `mrc compare`."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from mrc_dist import storage
from mrc_dist.shards.format import Example, to_npy
from mrc_dist.tasks.protocol import Decoder, Prediction, Probabilities, Scorer

ANALYSIS, QUESTIONS, MEASURED = (f"analysis/{n}" for n in ("dev.json", "dev.jsonl", "dev.npy"))
DRAWS = 1000
RIGHT = 50  # a question whose first metric is below this counts as missed
_SAMPLES = 200


def resamplings(count: int, seed: int) -> Iterator[np.ndarray]:
    """How often each of `count` things comes in each bootstrap draw."""
    chance = np.random.RandomState(seed)
    return (np.bincount(chance.randint(count, size=count), minlength=count) for _ in range(DRAWS))


def interval(values: Sequence[float]) -> list[float]:
    return np.percentile(values, [2.5, 97.5]).tolist()


def headline(scorer: Scorer) -> Callable[[np.ndarray, int], float]:
    return lambda totals, count: float(scorer.summarise(totals, count)[scorer.metrics[0]])


class Analysis:
    """`lines` gets one for each labelled question, in the order of `MEASURED`'s rows."""

    def __init__(self, decoder: Decoder, scorer: Scorer, lines: IO[bytes]) -> None:
        self._decoder, self._scorer, self._lines = decoder, scorer, lines
        self._score = headline(scorer)
        self._measured = bytearray()  # (questions, each member and then the ensemble, totals)
        self._shape: tuple[int, ...] = ()
        self._growing: Any = 0
        self._misses: Counter[str] = Counter()
        self._samples: list[tuple[str, dict[str, Any]]] = []

    def add(self, example: Example, members: Sequence[Probabilities], answer: Prediction) -> None:
        reference, decoder = example["reference"], self._decoder

        def measure(some: Sequence[Probabilities]) -> np.ndarray:
            whole = len(some) == len(members)
            found = answer if whole else decoder.decode(example, decoder.average(some))
            return self._scorer.measure(found, reference)

        measured = np.array([*(measure([one]) for one in members), measure(members)], np.float32)
        self._measured += measured.tobytes()
        self._shape = measured.shape
        firsts = [measure(members[:count]) for count in range(2, len(members))]
        self._growing += np.array([measured[0], *firsts, measured[-1]][: len(members)], float)
        line = {
            "id": example["id"],
            "question": example["question_text"],
            "references": reference["answers"],
            "answer": answer["answer"],
            "score": round(self._score(measured[-1].astype(float), 1), 2),
            "groups": self._scorer.groups(reference),
        }
        if line["score"] < RIGHT and (why := decoder.why_missed(example)):
            self._misses[why] += 1
            line["missed"] = why
        self._lines.write(storage.to_json(line))
        # By a hash of the id, so that all cells show the same questions.
        key = storage.fingerprint(str(example["id"]))
        if len(self._samples) < _SAMPLES or key > self._samples[0][0]:
            line["passages"] = decoder.shaded(example, decoder.average(members))
            keep = heapq.heappush if len(self._samples) < _SAMPLES else heapq.heappushpop
            keep(self._samples, (key, line))

    def finish(self, folder: str, unreadable: int) -> None:
        """Unreadable records count as questions that scored nothing."""
        self._measured += np.zeros((unreadable, *self._shape), np.float32).tobytes()
        measured = np.frombuffer(self._measured, np.float32).reshape(-1, *self._shape)
        count, flat = len(measured), measured.reshape(len(measured), -1)
        draws = [
            [
                self._score(totals, count)
                for totals in (times.astype("f4") @ flat).reshape(self._shape)
            ]
            for times in resamplings(count, seed=0)
        ]
        *members, ensemble = (interval(column) for column in zip(*draws, strict=True))
        storage.write(f"{folder}/{MEASURED}", to_npy(measured))
        storage.write_document(
            f"{folder}/{ANALYSIS}",
            {
                "intervals": {"members": members, "ensemble": ensemble},
                "growth": [self._score(totals, count) for totals in self._growing],
                "misses": dict(self._misses.most_common()),
                "samples": [line for _, line in sorted(self._samples, reverse=True)],
            },
        )

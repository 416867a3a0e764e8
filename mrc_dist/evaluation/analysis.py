"""What a cell's dev answers show beyond one score: for the report, and for `mrc compare`."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from mrc_dist.evaluation.causes import cause_of_miss
from mrc_dist.shards.format import to_npy
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import CellFolder
from mrc_dist.tasks.interface import Decoder, Explainer, Scorer
from mrc_dist.tasks.schema import EvalExample, Prediction, Probabilities

DRAWS = 1000
_SAMPLES = 200


def resamplings(count: int, seed: int) -> Iterator[np.ndarray]:
    """How often each of `count` things comes in each bootstrap draw."""
    random = np.random.RandomState(seed)
    return (np.bincount(random.randint(count, size=count), minlength=count) for _ in range(DRAWS))


def interval(values: Sequence[float]) -> list[float]:
    return np.percentile(values, [2.5, 97.5]).tolist()


def first_metric(scorer: Scorer) -> Callable[[np.ndarray, int], float]:
    return lambda totals, count: float(scorer.summarise(totals, count)[scorer.metrics[0]])


class Analysis:
    """Writes a line to `lines` for each labelled question, in the order of the stored totals."""

    def __init__(self, decoder: Decoder, scorer: Scorer, lines: IO[bytes]) -> None:
        self._decoder, self._scorer, self._lines = decoder, scorer, lines
        self._score = first_metric(scorer)
        self._measured = bytearray()  # (questions, each member and then the ensemble, totals)
        self._shape: tuple[int, ...] = ()
        self._growth = np.zeros(())  # (members, totals): row n is of the first n + 1 averaged
        self._misses: Counter[str] = Counter()
        self._lost = defaultdict[str, float](float)
        self._samples: list[tuple[str, schemas.AnalysedQuestion]] = []  # a heap

    def add(
        self,
        example: EvalExample,
        members: Sequence[Probabilities],
        own: Sequence[Prediction],
        answer: Prediction,
    ) -> None:
        """`own` has each member's answer, and `answer` is that of their average."""
        reference, decoder = example["reference"], self._decoder
        assert reference is not None
        explainer = decoder if isinstance(decoder, Explainer) else None

        def measure(subset: Sequence[Probabilities]) -> np.ndarray:
            return self._scorer.measure(decoder.decode(example, decoder.average(subset)), reference)

        measured = np.array(
            [self._scorer.measure(one, reference) for one in (*own, answer)], np.float32
        )
        self._measured += measured.tobytes()
        self._shape = measured.shape
        prefixes = [measure(members[:count]) for count in range(2, len(members))]
        growth = [measured[0], *prefixes, measured[-1]] if len(members) > 1 else [measured[0]]
        self._growth = self._growth + np.array(growth, float)
        line: schemas.AnalysedQuestion = {
            "id": example["id"],
            "question": example["question_text"],
            "references": reference["answers"],
            "answer": answer["answer"],
            "score": round(self._score(measured[-1].astype(float), 1), 2),
            "groups": self._scorer.groups(reference),
            "right": self._scorer.counts_as_right(measured[-1]),
        }
        scorer = self._scorer
        if labels := scorer.labels(answer, reference):
            line["labels"] = labels
        if not line["right"] and (
            why := cause_of_miss(decoder, scorer, example, decoder.average(members), answer)
        ):
            self._misses[why] += 1
            line["missed"] = why
        for cause, points in explainer.points_lost(example, answer).items() if explainer else ():
            self._lost[cause] += points
        self._lines.write(storage.to_json(line))
        # Sample by a hash of the id, so that all cells show the same questions.
        key = storage.fingerprint(str(example["id"]))
        if len(self._samples) < _SAMPLES or key > self._samples[0][0]:
            if explainer:
                line = {**line, **explainer.explain(example, decoder.average(members), answer)}
            heapq.heappush(self._samples, (key, line))
            if len(self._samples) > _SAMPLES:
                heapq.heappop(self._samples)

    def finish(self, folder: CellFolder, unreadable: int) -> None:
        """Unreadable records count as questions that scored nothing."""
        self._measured += np.zeros((unreadable, *self._shape), np.float32).tobytes()
        measured = np.frombuffer(self._measured, np.float32).reshape(-1, *self._shape)
        if self._lost and unreadable:
            self._lost["unreadable record"] = 100.0 * unreadable
        count, flat = len(measured), measured.reshape(len(measured), -1)
        draws = []
        for times in resamplings(count, seed=0):
            drawn = (times.astype(np.float32) @ flat).reshape(self._shape)
            draws.append([self._score(totals, count) for totals in drawn])
        *members, ensemble = (interval(column) for column in zip(*draws, strict=True))
        record: schemas.AnalysisRecord = {
            "intervals": {"members": members, "ensemble": ensemble},
            "growth": [self._score(totals, count) for totals in self._growth],
            "misses": dict(self._misses.most_common()),
            "lost": {cause: points / count for cause, points in self._lost.items()},
            "samples": [line for _, line in sorted(self._samples, reverse=True)],
        }
        storage.write(f"{folder}/{layout.ANALYSIS_TOTALS}", to_npy(measured))
        folder.analysis.write(record)

"""What a task provides: all that training, prediction and scoring know of it.

*Examples* are what shards hold. Each has an `id`, a `length` and the `question_text`. A training
record gives any number of them. Any other record gives one. If labelled, that holds a `reference`
with at least the right `answers`, and perhaps an `oracle`: the best prediction still possible.

*Assets* are the files that a task derives from its training examples, such as a vocabulary.
They travel with every model, except those under `INITIAL`, which only start the weights.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from mrc_dist.formats import tables
from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example

if TYPE_CHECKING:
    import torch

Batch = dict[str, Any]
Probabilities = dict[str, np.ndarray]
Prediction = dict[str, Any]
Reference = dict[str, Any]
# Like the built-in `map`, but perhaps across a cluster.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
# {"text": ..., "shades": [(start, end, probability of lying in the answer), ...]}
Shaded = dict[str, Any]


class Found(NamedTuple):
    answer: str
    probability: float
    passage: int
    start: int
    end: int


class Preparer(Protocol):
    """Files to examples and assets. It is sent to the workers, which cannot see the files."""

    data: Any  # the task's DataSettings
    retrieves: int = 5  # passages from a corpus, for a question without any
    answers_are_text: bool = True  # of the passages, so that retrieval can be said to miss them
    refines: bool = False  # whether training examples go through `refine`

    def records(self, url: str, encoding: str) -> Iterator[Record]:
        return tables.records(url, encoding, self.data.columns)

    def given(self, records: Iterable[Record]) -> Iterator[Record]:
        """Records that a program hands over, as `records` would yield them from a file."""
        return iter(records)

    def passage_fields(self, texts: list[str]) -> dict[str, Any]:
        """What a record would hold if it came with these passages."""

    def origin(self, url: str) -> str:
        """Whatever a file's name, rather than its content, means for its examples."""
        return ""

    def example_keys(self, training: bool) -> list[str]:
        """The config keys that examples depend on. With the files, they key the cache."""

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        """Raises BadRecord. Counts what it drops or repairs, by reason."""

    def asset_keys(self) -> list[str]:
        """The config keys that assets depend on. "data.train" stands for the examples."""

    def refining_keys(self) -> list[str]:
        return []

    def refine(self, train: Iterable[Example], counts: Counter[str]) -> Iterator[Example]:
        """Training examples that need a view of all the others. `train` may be read again."""
        return iter(train)

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        """Fill `folder`, and return figures to show to the user."""


class Reader(Protocol):
    """Examples to losses and to answer probabilities."""

    loss_names: Sequence[str] = ("loss",)

    def build(self, pretrained: bool) -> torch.nn.Module:
        """A model to start training from or, without `pretrained`, to load weights into."""

    def collate(self, examples: list[Example], seed: int) -> Batch:
        """A random choice may depend on `seed` and the example, never on its batch-mates."""

    def losses(self, model: torch.nn.Module, batch: Batch, epoch: int) -> dict[str, torch.Tensor]:
        """Each of `loss_names`, summed over the examples. "loss" is minimised; all are logged."""

    def predictor(
        self, model: torch.nn.Module, device: torch.device
    ) -> Callable[[list[Example]], list[Probabilities]]:
        """A function for one pass over questions, during which the weights stay fixed."""


class Decoder(Protocol):
    """Answer probabilities to answers."""

    submission_suffix: str
    # Before, between and after the examples' parts.
    submission_frame: tuple[bytes, bytes, bytes] = (b"", b"", b"")

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return {key: np.mean([member[key] for member in members], axis=0) for key in members[0]}

    def merged(self, views: Sequence[Example]) -> Example:
        """One example to decode, where members made different ones of the same record."""
        return views[0]

    def decode(self, example: Example, probabilities: Probabilities) -> Prediction:
        """At least `id`, `answer` and `probability`."""

    def found(
        self, example: Example, probabilities: Probabilities, texts: Sequence[str]
    ) -> Iterator[Found]:
        """The best answers to a record that `Preparer.passage_fields(texts)` filled."""

    def shaded(self, example: Example, probabilities: Probabilities) -> list[Shaded]: ...

    def why_missed(self, example: Example) -> str | None:
        """The cause to report, if the example's answer turned out wrong."""
        return None

    def submission(self, example: Example, prediction: Prediction) -> bytes:
        """The example's part of a file in the benchmark's official format."""


class Scorer(Protocol):
    """Official metrics, as totals that can be added up over questions in any grouping."""

    metrics: Sequence[str]  # the headline ones; the first picks the best weights

    def recognises(self, reference: Set[str], prediction: Set[str]) -> bool:
        """Whether files are this task's, by the fields of their first records."""

    def records(self, url: str, encoding: str, columns: Mapping[str, str]) -> Iterator[Record]:
        return tables.records(url, encoding, columns)

    def reference(self, record: Record) -> tuple[str, Reference | None]:
        """A question's id, and its reference unless it is unlabelled."""

    def other_id(self, identifier: str, position: int) -> str:
        """What the official format may call the question at that position, counted from 1."""
        return identifier

    def predictions(self, url: str) -> Iterator[tuple[Record, Prediction]]:
        """Read a file of predictions, ours or in the official format."""

    def measure(self, prediction: Prediction | None, reference: Reference) -> np.ndarray: ...

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, Any]: ...

    def groups(self, reference: Reference) -> dict[str, str]:
        """The kinds that a question is reported under, such as {"type": "ENTITY"}."""
        return {}

"""What a task implements. Preparing, training, predicting and scoring know nothing else of it.

    record ─Preparer→ examples ─Collator→ batch ─Network→ losses, or outputs
    outputs ─Collator→ probabilities ─Decoder→ prediction ─Scorer→ scores

`Network` alone needs torch, and is in network.py. `Files` and `Explainer` are optional.
Mark each subclass @final, so that mypy reports any member that it lacks.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

import numpy as np
from typing_extensions import TypeVar

from mrc_dist.formats.records import Record
from mrc_dist.settings import Config
from mrc_dist.store.schemas import Explanation
from mrc_dist.tasks.answers import Located
from mrc_dist.tasks.files import Files
from mrc_dist.tasks.inputs.tokens import TokenInputs
from mrc_dist.tasks.inputs.words import SEGMENTER_KEYS, WordInputs
from mrc_dist.tasks.schema import (
    Batch,
    Compute,
    Eval,
    EvalExample,
    Example,
    Labels,
    Map,
    P,
    Probabilities,
    R,
)

C = TypeVar("C", bound=Config, default=Config)
Train = TypeVar("Train", bound=Example, default=Example)

RIGHT = 50  # by default, an answer whose first metric is below this counts as missed
# `Network.outputs` with numpy on both sides, so that another runtime can stand in for torch.
Forward = Callable[[Batch], np.ndarray]
Predict = Callable[[Sequence[Eval]], list[Probabilities]]


def inputs_for(config: Config, assets: Path | None) -> WordInputs | TokenInputs:
    return (TokenInputs if config.model.uses_encoder else WordInputs)(config, assets)


class Preparer(ABC, Generic[C, Train, Eval]):
    """Records to examples, and training examples to assets, such as a vocabulary.

    It is sent to workers that cannot see the user's files. `assets` is None while preparing.
    """

    vocabulary_keys: Sequence[str] = SEGMENTER_KEYS  # the config keys that `sentences` reads
    augments = False  # whether training examples go through `augment`
    teachers: Sequence[str] = ()  # the tasks whose `soft_labels` it takes from `Record.teacher`

    def __init__(self, config: C, assets: Path | None) -> None:
        self.config = config
        self.inputs = inputs_for(config, assets)

    @property
    def searches_corpus(self) -> bool:
        """Whether the model is scored on all passages of a corpus, which then are an asset."""
        return False

    @abstractmethod
    def example_keys(self, training: bool) -> list[str]:
        """The config keys that examples depend on. With the files, they key the cache."""

    @abstractmethod
    def train_examples(self, record: Record, counts: Counter[str]) -> list[Train]:
        """Raises BadRecord. Counts what it drops or repairs, by reason.

        The user sees each count. One whose reason begins with "mean:" is divided by the examples.
        """

    @abstractmethod
    def eval_example(self, record: Record, counts: Counter[str]) -> Eval | None:
        """The same for a question to answer. None if the record asks nothing."""

    def passages(self, example: Eval) -> Sequence[str]:
        """The texts that a question is asked about. It gets no answer if none can be read."""
        return ()

    def sentences(self, train: Iterable[Train]) -> Iterable[str]:
        """The training text as space-separated words, for the models that need a vocabulary."""
        raise NotImplementedError(f"{type(self).__name__} lacks `sentences`")

    def asset_keys(self) -> list[str]:
        """The config keys that assets depend on. "data.train" stands for the examples."""
        return self.inputs.asset_keys(self.vocabulary_keys)

    def make_assets(self, train: Iterable[Train], folder: Path, compute: Compute) -> dict[str, str]:
        """Fill `folder`, and return figures to show to the user."""
        return self.inputs.make_assets(lambda: self.sentences(train), folder, compute)

    def inherit_assets(self, model: Path, folder: Path) -> None:
        """For `train.init_from`: copy that model's assets that the new data cannot rebuild."""

    def augment(self, train: Iterable[Train], counts: Counter[str]) -> Iterator[Train]:
        """All training examples and new ones made from them. `train` may be read again."""
        return iter(train)


class Collator(ABC, Generic[C, Train, Eval]):
    """Examples to batches of numpy arrays, and the network's outputs to probabilities."""

    def __init__(self, config: C, assets: Path) -> None:
        self.config = config
        self.inputs = inputs_for(config, assets)

    @abstractmethod
    def collate(self, examples: Sequence[Train], seed: int) -> Batch:
        """A random choice may depend on `seed` and the example, never on the rest of the batch."""

    @abstractmethod
    def predict(self, examples: Sequence[Eval], forward: Forward) -> list[Probabilities]:
        """Batch the questions in any way, and call `forward` as often as that takes."""

    def predictor(self, forward: Forward, shared: Map | None = None) -> Predict[Eval]:
        """Override this to cache outputs within one evaluation, while the weights are fixed.

        In a run, `shared` deals work out to the ranks, and gives each of them all the results.
        """
        return lambda examples: self.predict(examples, forward)

    @property
    def way_of_embedding(self) -> object:
        """What `vectors` depend on besides the weights, as JSON. None if the model has none."""
        return None

    def vectors(self, texts: list[str], are_questions: bool, forward: Forward) -> np.ndarray:
        """(texts, width), each of length 1."""
        raise NotImplementedError(f"{type(self).__name__} lacks `vectors`")

    def logits(self, question: str, texts: Sequence[str], forward: Forward) -> np.ndarray:
        """For a reranker: how well each text answers, whatever the others do."""
        raise NotImplementedError(f"{type(self).__name__} lacks `logits`")


class Decoder(ABC, Generic[C, Eval, P]):
    """Probabilities to answers."""

    question_fields: Sequence[str] = ("id",)  # of a prediction: the same for all of its answers

    def __init__(self, config: C, assets: Path) -> None:
        self.config = config

    @abstractmethod
    def decode(self, example: Eval, probabilities: Probabilities) -> P: ...

    def ranked(self, example: Eval, probabilities: Probabilities, count: int) -> list[P]:
        """At most `count` different answers, each with its probability.

        The first is `decode`'s, which is empty where the model abstains. The others get worse.
        """
        return [self.decode(example, probabilities)]

    def no_answer(self, probabilities: Probabilities) -> float:
        """The probability that there is no answer, whether or not the model ever abstains."""
        return 0.0

    def soft_labels(self, example: Eval, probabilities: Probabilities) -> Probabilities:
        """What a student is given of a teacher's averaged probabilities."""
        return probabilities

    def average(self, members: Sequence[Probabilities]) -> Probabilities:
        return {key: np.mean([member[key] for member in members], axis=0) for key in members[0]}

    def merge(self, examples: Sequence[Eval]) -> Eval:
        """One example to decode, where an ensemble's members made different ones of a record."""
        return examples[0]


class Explainer(ABC, Generic[Eval, P]):
    """A decoder that also extends this shows where its answers come from."""

    @abstractmethod
    def locate(self, example: Eval, probabilities: Probabilities, count: int) -> Iterator[Located]:
        """Where its best `count` answers, or more, stand in the passages that it was given.

        Merged, they must give `ranked`'s answers in its order.
        """

    @abstractmethod
    def explain(self, example: Eval, probabilities: Probabilities, answer: P) -> Explanation:
        """For the report: what `answer` was chosen from, and where the reference is."""

    def why_missed(self, example: Eval, answer: P) -> str | None:
        """Of an answer that turned out wrong: one of `explaining.CAUSES`."""
        return None

    def points_lost(self, example: Eval, answer: P) -> dict[str, float]:
        """By those causes, what the answer's first metric lacks of 100. Empty if unknown."""
        return {}


class RankingDecoder(Decoder[C, Eval, P], Explainer[Eval, P]):
    """It answers with the first of `ranked`."""

    @abstractmethod
    def ranked(self, example: Eval, probabilities: Probabilities, count: int) -> list[P]: ...

    def decode(self, example: Eval, probabilities: Probabilities) -> P:
        return self.ranked(example, probabilities, 1)[0]


class Scorer(ABC, Generic[R, P]):
    """Official metrics, as totals that can be added up over questions in any grouping."""

    scores_any_text = False  # whether it can score another task's answers, with `plain_reference`
    further_metrics: Sequence[str] = ()  # that only some questions have; tables then show them too
    rule: str | None = None  # what `EvalExample.rule` answers, where the task has such a baseline

    @property
    @abstractmethod
    def metrics(self) -> Sequence[str]:
        """The headline ones. The first picks the best weights."""

    @abstractmethod
    def reference(self, record: Record) -> tuple[int | str, R | None]:
        """A question's id, and its reference unless it is unlabelled."""

    def plain_reference(self, question: str, answers: list[str]) -> R:
        """The reference of a question of which only these are known."""
        raise NotImplementedError(f"{type(self).__name__} lacks `plain_reference`")

    @abstractmethod
    def measure(self, prediction: P | None, reference: R) -> np.ndarray:
        """A vector that is summed over questions: by default, a value from 0 to 1 for each metric.

        `prediction` is None if the question was not answered.
        """

    def summarise(self, totals: np.ndarray, questions: int) -> dict[str, float]:
        """By default each total is a metric's, and its mean is given in percent."""
        return dict(zip(self.metrics, (100 * totals / questions).tolist(), strict=True))

    def counts_as_right(self, measured: np.ndarray) -> bool:
        """`measured` is one question's. If it is not right, it is missed."""
        return round(self.summarise(measured.astype(float), 1)[self.metrics[0]], 2) >= RIGHT

    @property
    def missed_means(self) -> str:
        """Completes "A question counts as missed when"."""
        return f"its {self.metrics[0]} is below {RIGHT}"

    def is_right(self, prediction: P, reference: R) -> bool:
        """What a confidence is the chance of. `prediction` is any of `Decoder.ranked`'s."""
        return self.counts_as_right(self.measure(prediction, reference))

    def judges(self, example: EvalExample[R, P], prediction: P) -> bool:
        """The same for a labelled question."""
        assert example["reference"]
        return self.is_right(prediction, example["reference"])

    def confusion(self, totals: np.ndarray) -> tuple[Sequence[str], np.ndarray] | None:
        """Where the answer is one of a few classes: their names, and (true, predicted) counts.

        A last row and column may count all that has no class.
        """
        return None

    def labels(self, prediction: P, reference: R) -> Labels | None:
        """Where answers carry a label, such as Yes or No. A confusion matrix's are its classes."""
        return None

    def groups(self, reference: R) -> dict[str, str]:
        """The kinds that a question is reported under, such as {"type": "ENTITY"}."""
        return {}


@dataclass(frozen=True)
class Task(Generic[C, Train, Eval, R, P]):
    """mypy checks that the parts agree on the config, examples, references and predictions."""

    preparer: Callable[[C, Path | None], Preparer[C, Train, Eval]]
    collator: Callable[[C, Path], Collator[C, Train, Eval]]
    decoder: Callable[[C, Path], Decoder[C, Eval, P]]
    scorer: Scorer[R, P]
    files: Files[Eval, P] = field(default_factory=Files)

"""What all tasks' data has in common. Each task's own schema extends these types."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NotRequired, Protocol, TypedDict

from typing_extensions import TypeVar

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from mrc_dist.formats.records import Retrieved

# A batch's arrays are numpy's when it is collated, and tensors when the network gets it. Those
# whose names end in "lengths" stay numpy's, on the host.
Array = TypeVar("Array", "np.ndarray", "Tensor")
Batch = Mapping[str, object]
# One question's answer probabilities: what a run stores, and what an ensemble averages.
Probabilities = dict[str, "np.ndarray"]


T = TypeVar("T")
U = TypeVar("U")
Result = TypeVar("Result", covariant=True)
Say = Callable[[str], None]  # shows what is being done now


class Map(Protocol):
    """Like the built-in `map`, but perhaps across a cluster."""

    def __call__(self, function: Callable[[T], U], items: Iterable[T], /) -> Iterator[U]: ...


class ThreadedWork(Protocol[Result]):
    """Work on a folder's files that only the threads of one machine can share. It is pickled."""

    @property
    def core_seconds(self) -> float:
        """Roughly how long it takes on one core."""

    def __call__(self, folder: Path, threads: int, say: Say) -> Result: ...


class OnCores(Protocol):
    """Runs a job on at most that many threads, perhaps on another node."""

    def __call__(self, job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T: ...


def on_one_thread(job: ThreadedWork[T], folder: Path, most: int, say: Say) -> T:
    return job(folder, 1, say)


@dataclass(frozen=True)
class Compute:
    """Where assets are made. The defaults do all in this process, silently."""

    map: Map = map
    on_cores: OnCores = on_one_thread
    say: Say = lambda text: None
    with_weights: bool = True  # a dry run needs only the sizes of a generative model


class TextBatch(TypedDict, Generic[Array]):
    """Texts end to end, without padding."""

    # Word ids (tokens,), or for an encoder (tokens, 3): id, segment, and whether it is attended to.
    tokens: Array
    token_lengths: "np.ndarray"  # (texts,)


class Reference(TypedDict):
    """What a prediction is scored against."""

    answers: list[str]


class Prediction(TypedDict):
    """A line of a predictions file."""

    id: int | str
    answer: str
    probability: NotRequired[float]  # a submission has none
    confidence: NotRequired[float]  # the chance that it is right, if the model is calibrated


class Labels(TypedDict):
    answer: str | None
    references: list[str | None]  # one for each reference


class Example(TypedDict):
    """An entry of a shard. Its values are JSON or numpy arrays."""

    id: int | str
    question_text: str
    length: int  # its size in any unit, by which batches are sorted and balanced
    asked: NotRequired[list[int]]  # conversion adds these hashes of it, which are stored apart
    teacher: NotRequired["np.ndarray"]  # in distillation: its probabilities, as the task keeps them
    unlabelled: NotRequired[bool]  # then the label is only the teacher's best answer


R = TypeVar("R", bound=Reference, default=Reference)
P = TypeVar("P", bound=Prediction, default=Prediction)


class EvalExample(Example, Generic[R, P]):
    """A question to answer."""

    reference: R | None  # None if it is unlabelled
    oracle: NotRequired[P]  # the best prediction left after cutting the text; it is not stored
    rule: NotRequired[P]  # what the scorer's `rule` answers, without any training
    retrieved: NotRequired["list[Retrieved]"]  # its passages in order, if a corpus gave them


Eval = TypeVar("Eval", bound=Example, default=EvalExample)

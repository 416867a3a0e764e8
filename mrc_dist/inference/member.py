"""One member of an ensemble, loaded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError

from mrc_dist.errors import Damaged, UserError
from mrc_dist.saved_models.folder import read_config, remedy_for, verify_model, weights_at
from mrc_dist.settings import Config
from mrc_dist.shards import plan
from mrc_dist.shards.asked import read_asked
from mrc_dist.store import layout, storage
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Forward, Predict
from mrc_dist.tasks.schema import Batch, EvalExample, Probabilities
from mrc_dist.text.literacy import Knows

Runtime = Callable[[Path, Config], Forward]  # loads the network of a model's folder
Advance = Callable[[float], None]  # is told how many more questions are done


class Turns(NamedTuple):
    """For a caller that shares the network with others."""

    through: Callable[[Forward, Batch], np.ndarray] = call  # it may call later, or not at all
    batch_size: int | None = None  # at most, so that each turn is short


ALONE = Turns()


class Member:
    def __init__(self, config: Config, folder: Path, forward: Forward) -> None:
        """`folder` has the assets, and is not needed afterwards."""
        self.config, self._forward, task = config, forward, task_named(config.task)
        self.preparer = task.preparer(config, folder)
        self.decoder = task.decoder(config, folder)
        self.weights, self.trained_on = weights_at(str(folder)), read_asked(str(folder))
        self.chosen_on = read_asked(str(folder), layout.DEV_HASHES)
        self._collator = task.collator(config, folder)
        settings = [config.flat()[key] for key in self.preparer.example_keys(training=False)]
        files = [folder / layout.DICTIONARY, folder / layout.TOKENIZER]
        digests = [storage.digest(str(path)) for path in files if path.exists()]
        # Members with the same key make the same examples of a record.
        self.example_key = storage.fingerprint([settings, digests])

    @cached_property
    def knows(self) -> Knows:
        return self.preparer.inputs.knows()

    def predictor(self, advance: Advance = lambda questions: None, turns: Turns = ALONE) -> Predict:
        """It batches a round as a run's own evaluation does, so that the answers are the same."""
        collator, train = copy(self._collator), self.config.train
        size = min(train.eval_batch_size, turns.batch_size or train.eval_batch_size)
        train = train.model_copy(update={"eval_batch_size": size})
        collator.config = self.config.model_copy(update={"train": train})
        predict = collator.predictor(partial(turns.through, self._forward))

        def predict_round(examples: Sequence[EvalExample]) -> list[Probabilities]:
            lengths = np.array([example["length"] for example in examples])
            by_position: dict[int, Probabilities] = {}
            for batch in plan.evaluation_batches(lengths, size):
                by_position.update(zip(batch, predict([examples[n] for n in batch]), strict=True))
                advance(len(batch))
            return [by_position[position] for position in range(len(examples))]

        return predict_round


def stored_member(url: str, runtime: Runtime, trust_code: bool) -> Member:
    with stored_folder(url, trust_code) as (config, folder):
        return Member(config, folder, runtime(folder, config))


@contextmanager
def unchanging(folder: Path) -> Iterator[None]:
    """Raises if the block may have loaded parts of two models."""

    def stamps() -> list[tuple[int, int]]:
        files = (path.stat() for path in sorted(folder.glob("*")) if path.is_file())
        return [(status.st_ino, status.st_ctime_ns) for status in files]

    before = stamps()
    yield
    if stamps() != before:
        raise UserError(f"{folder} changed while it was being loaded. Try again.")


@contextmanager
def stored_folder(url: str, trust_code: bool) -> Iterator[tuple[Config, Path]]:
    """A verified local copy, for loading the model."""
    try:
        with storage.local_copy(url) as folder, unchanging(folder):
            verify_model(url, folder)
            config = read_config(folder)
            if config.model.custom and not trust_code:
                raise UserError(
                    f"{url} holds code of its own, for {config.model.type}. If you trust "
                    "it, add --trust-code (or trust_code=True, or for a teacher "
                    "train.trust_code=true)."
                )
            yield config, folder
    except UserError:
        raise
    except (FileNotFoundError, SafetensorError, ValueError) as error:  # it has no checksums
        raise Damaged(f"The model in {url} is damaged: {error}. {remedy_for(url)}") from error

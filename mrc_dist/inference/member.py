"""One member of an ensemble, loaded."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrc_dist.saved_models.folder import weights_id
from mrc_dist.settings import Config
from mrc_dist.shards import plan
from mrc_dist.shards.asked import read_asked
from mrc_dist.store import layout, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks import task_named
from mrc_dist.tasks.interface import Forward, Predict
from mrc_dist.tasks.schema import Batch, EvalExample, Probabilities
from mrc_dist.text.literacy import Knows

Advance = Callable[[float], None]  # is told how many more questions are done


class Turns(NamedTuple):
    """For a caller that shares the network with others."""

    through: Callable[[Forward, Batch], np.ndarray] = call  # it may call later, or not at all
    batch_size: int | None = None  # at most, so that each turn is short


ALONE = Turns()


class Member:
    def __init__(self, config: Config, folder: Path, forward: Forward) -> None:
        """`folder` has the assets, and is not needed afterwards."""
        self.config, self.forward, task = config, forward, task_named(config.task)
        self.preparer = task.preparer(config, folder)
        self.decoder = task.decoder(config, folder)
        self.weights, self.trained_on = weights_id(ModelFolder(folder)), read_asked(str(folder))
        self.chosen_on = read_asked(str(folder), layout.DEV_HASHES)
        self.collator = task.collator(config, folder)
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
        collator, train = copy(self.collator), self.config.train
        size = min(train.eval_batch_size, turns.batch_size or train.eval_batch_size)
        train = train.model_copy(update={"eval_batch_size": size})
        collator.config = self.config.model_copy(update={"train": train})
        predict = collator.predictor(partial(turns.through, self.forward))

        def predict_round(examples: Sequence[EvalExample]) -> list[Probabilities]:
            lengths = np.array([example["length"] for example in examples])
            by_position: dict[int, Probabilities] = {}
            for batch in plan.evaluation_batches(lengths, size):
                by_position.update(zip(batch, predict([examples[n] for n in batch]), strict=True))
                advance(len(batch))
            return [by_position[position] for position in range(len(examples))]

        return predict_round

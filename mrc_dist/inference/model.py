import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.inference.members import member_folders
from mrc_dist.nn.devices import choose_device, tune_cpu
from mrc_dist.nn.weights import set_weights
from mrc_dist.shards import plan
from mrc_dist.shards.format import Example
from mrc_dist.tasks import Task
from mrc_dist.tasks.conversion import Conversion
from mrc_dist.tasks.model_folder import read_config, read_weights
from mrc_dist.tasks.protocol import Prediction, Probabilities
from mrc_dist.text.files import Record


class _Member:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.config = read_config(folder)
        task = Task(self.config.task)
        self.preparer = task.preparer(self.config, folder)
        self.decoder = task.decoder(self.config, folder)
        self.reader = task.reader(self.config, folder)
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            self.network = self.reader.build(pretrained=False)
        set_weights(self.network, read_weights(folder))
        self.network.to(device).eval()


class Model:
    """A run's model, or a cell's ensemble. Only `predict` is public."""

    def __init__(self, url: str, device: str | None = None) -> None:
        self._device = choose_device(device)
        self._members = []
        for folder in member_folders(storage.resolve(url)):
            try:
                with storage.local_copy(folder) as local:
                    self._members.append(_Member(local, self._device))
            except UserError:
                raise
            except (FileNotFoundError, SafetensorError, ValueError) as error:
                raise UserError(f"The model in {folder} is damaged: {error}") from error

    def predict(
        self, questions: str | os.PathLike[str] | Iterable[Mapping[str, Any]]
    ) -> list[dict[str, Any]]:
        """The lines that `mrc predict` writes, for a file or for records such as a file holds."""
        conversion = Conversion(self._members[0].preparer, False, skip_bad_records=False)
        if isinstance(questions, str | os.PathLike):
            files = storage.matching([os.fspath(questions)])
            examples = conversion.of_files(files, self._members[0].config.data.encoding)
        else:
            records = [questions] if isinstance(questions, Mapping) else questions
            examples = conversion.of(
                Record("questions", f"item {n}", dict(item) if isinstance(item, Mapping) else item)
                for n, item in enumerate(records, 1)
            )
        return [prediction for _, prediction in self._answers(examples)]

    def _answers(self, examples: Iterator[Example]) -> Iterator[tuple[Example, Prediction]]:
        """In the rounds and batches of a run's own evaluation, so that the answers are its own."""
        first = self._members[0]
        predictors = [m.reader.predictor(m.network, self._device) for m in self._members]
        while round_ := list(islice(examples, plan.EVALUATION_ROUND)):
            lengths = np.array([example["length"] for example in round_])
            averaged: dict[int, Probabilities] = {}
            for batch in plan.evaluation_batches(lengths, first.config.train.eval_batch_size):
                with torch.no_grad():
                    members = [predict([round_[i] for i in batch]) for predict in predictors]
                for position, *probabilities in zip(batch, *members, strict=True):
                    averaged[position] = first.decoder.average(probabilities)
            for position, example in enumerate(round_):
                yield example, first.decoder.decode(example, averaged[position])


def predict_files(
    model: str,
    patterns: list[str],
    output: str,
    *,
    submission: bool,
    encoding: str | None,
    skip_bad_records: bool,
    device: str | None,
) -> Conversion:
    files, output = storage.matching(patterns), storage.resolve(output)
    if os.path.realpath(output) in map(os.path.realpath, files):
        raise UserError(f"{output} is one of the inputs. Write the predictions elsewhere.")
    tune_cpu()
    loaded = Model(model, device)
    first = loaded._members[0]
    conversion = Conversion(first.preparer, False, skip_bad_records)
    encoding = encoding or first.config.data.encoding
    with storage.writing(output) as file:
        for example, prediction in loaded._answers(conversion.of_files(files, encoding)):
            official = first.decoder.submission(example, prediction) if submission else None
            file.write(official or storage.to_json(prediction))
    return conversion

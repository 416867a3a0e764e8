import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.nn.devices import choose_device, tune_cpu
from mrc_dist.nn.weights import set_weights
from mrc_dist.shards import plan
from mrc_dist.shards.format import Example
from mrc_dist.tasks import Task
from mrc_dist.tasks.conversion import Conversion
from mrc_dist.tasks.members import member_folders
from mrc_dist.tasks.model_folder import read_config, read_weights
from mrc_dist.tasks.protocol import Prediction, Probabilities
from mrc_dist.tasks.submission import prediction_file
from mrc_dist.text.files import Record


class _Member:
    def __init__(self, url: str, device: torch.device, columns: Mapping[str, str] | None) -> None:
        try:
            with storage.local_copy(url) as folder:
                self._load(folder, columns)
        except UserError:
            raise
        except (FileNotFoundError, SafetensorError, ValueError) as error:
            raise UserError(f"The model in {url} is damaged: {error}") from error
        self._device = device
        self._network.to(device).eval()

    def _load(self, folder: Path, columns: Mapping[str, str] | None) -> None:
        self.config = config = read_config(folder, {"data.columns": columns} if columns else {})
        task = Task(config.task)
        self.preparer = task.preparer(config, folder)
        self.decoder = task.decoder(config, folder)
        self._reader = task.reader(config, folder)
        with torch.random.fork_rng(devices=[]):  # leave the caller's random numbers alone
            self._network = self._reader.build(pretrained=False)
        set_weights(self._network, read_weights(folder))
        # Members that agree on this make the same examples of a record.
        keys = [config.flat()[key] for key in self.preparer.example_keys(training=False)]
        words = [folder / name for name in ("dictionary.txt", "tokenizer.json")]
        self.view = repr([keys, [storage.digest(str(path)) for path in words if path.exists()]])

    def predictor(self) -> Callable[[list[Example]], list[Probabilities]]:
        """For rounds, in the batches of a run's own evaluation, so the answers are its own."""
        predict = self._reader.predictor(self._network, self._device)

        @torch.no_grad()
        def of_round(examples: list[Example]) -> list[Probabilities]:
            lengths = np.array([example["length"] for example in examples])
            found: dict[int, Probabilities] = {}
            for batch in plan.evaluation_batches(lengths, self.config.train.eval_batch_size):
                found.update(zip(batch, predict([examples[i] for i in batch]), strict=True))
            return [found[position] for position in range(len(examples))]

        return of_round


class Model:
    """A run's model, or an ensemble. Only `predict` is public."""

    def __init__(
        self,
        urls: Sequence[str],
        device: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        chosen = choose_device(device)
        folders = [folder for url in urls for folder in member_folders(storage.resolve(url))]
        self._members = [_Member(folder, chosen, columns) for folder in folders]
        self._first = self._members[0]
        if len(tasks := sorted({member.config.task for member in self._members})) > 1:
            raise UserError(f"Models of different tasks cannot be averaged: {', '.join(tasks)}.")

    def predict(
        self, questions: str | os.PathLike[str] | Iterable[Mapping[str, Any]]
    ) -> list[dict[str, Any]]:
        """The lines that `mrc predict` writes, for a file or for records such as a file holds."""
        if isinstance(questions, str | os.PathLike):
            records = self._records(storage.matching([os.fspath(questions)]), None)
        else:
            items = [questions] if isinstance(questions, Mapping) else questions
            records = self._first.preparer.given(
                Record("questions", f"item {n}", dict(item) if isinstance(item, Mapping) else item)
                for n, item in enumerate(items, 1)
            )
        return [prediction for _, prediction in self._answers(records, self._conversions(False))]

    def _records(self, files: list[str], encoding: str | None) -> Iterator[Record]:
        read, encoding = self._first.preparer.records, encoding or self._first.config.data.encoding
        return (record for url in files for record in read(url, encoding))

    def _conversions(self, skip_bad_records: bool) -> dict[str, Conversion]:
        return {m.view: Conversion(m.preparer, False, skip_bad_records) for m in self._members}

    def _answers(
        self, records: Iterator[Record], conversions: dict[str, Conversion]
    ) -> Iterator[tuple[Example, Prediction]]:
        copies = zip(conversions.items(), tee(records, len(conversions)), strict=True)
        streams = {view: conversion.of(copy) for (view, conversion), copy in copies}
        predictors = [(member.view, member.predictor()) for member in self._members]
        decoder = self._first.decoder
        while True:
            rounds = {v: list(islice(s, plan.EVALUATION_ROUND)) for v, s in streams.items()}
            if not rounds[self._first.view]:
                return
            found = zip(*(predict(rounds[view]) for view, predict in predictors), strict=True)
            for views, members in zip(zip(*rounds.values(), strict=True), found, strict=True):
                example = decoder.merged(views)
                yield example, decoder.decode(example, decoder.average(members))


def predict_files(
    model: str,
    patterns: list[str],
    output: str,
    *,
    others: list[str],
    submission: bool,
    encoding: str | None,
    columns: Mapping[str, str] | None,
    skip_bad_records: bool,
    device: str | None,
) -> Conversion:
    files, output = storage.matching(patterns), storage.resolve(output)
    if os.path.realpath(output) in map(os.path.realpath, files):
        raise UserError(f"{output} is one of the inputs. Write the predictions elsewhere.")
    tune_cpu()
    loaded = Model([model, *others], device, columns)
    conversions, first = loaded._conversions(skip_bad_records), loaded._first
    with prediction_file(output, first.decoder, submission) as write:
        for example, prediction in loaded._answers(loaded._records(files, encoding), conversions):
            write(example, prediction)
    return conversions[first.view]

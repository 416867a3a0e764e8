import copy
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, tee
from typing import Any

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.member import Member
from mrc_dist.layout import model_folders
from mrc_dist.nn.devices import choose_device, tune_cpu
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.questions import with_passages
from mrc_dist.shards import plan
from mrc_dist.shards.format import Example
from mrc_dist.tasks.protocol import Probabilities
from mrc_dist.tasks.submission import prediction_file

Path = str | os.PathLike[str]
_AROUND = 80  # characters on each side of an answer


class Model:
    """A run's model, or an ensemble. `predict` and `ask` are public, and safe from any thread."""

    def __init__(
        self, urls: Sequence[str], device: str | None = None, trust_code: bool = False
    ) -> None:
        chosen = choose_device(device)
        folders = [folder for url in urls for folder in model_folders(storage.resolve(url))]
        self._members = [Member(folder, chosen, trust_code) for folder in folders]
        self._first = self._members[0]
        self._corpora: dict[tuple[str, ...], Corpus] = {}
        self._indexing = threading.Lock()
        if len(tasks := sorted({member.config.task for member in self._members})) > 1:
            raise UserError(f"Models of different tasks cannot be averaged: {', '.join(tasks)}.")

    def predict(
        self, questions: Path | Iterable[Mapping[str, Any]], *, encoding: str = "utf-8"
    ) -> list[dict[str, Any]]:
        """The lines that `mrc predict` writes, for a file or for records such as a file holds."""
        if isinstance(questions, str | os.PathLike):
            records = self._records(storage.matching([os.fspath(questions)]), encoding, None)
        else:
            items = [questions] if isinstance(questions, Mapping) else questions
            records = self._first.preparer.given(
                Record("questions", f"item {n}", dict(item) if isinstance(item, Mapping) else item)
                for n, item in enumerate(items, 1)
            )
        averaged = self._averaged(records, self._conversions(False))
        return [self._first.decoder.decode(*pair) for pair in averaged]

    def ask(
        self,
        question: str,
        *paths: Path,
        top: int = 3,
        min_probability: float = 0.0,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """What `mrc ask --json` prints."""
        if not (question.strip() and paths):
            raise UserError("Give a question, and the files or folders that may answer it.")
        urls = [storage.resolve(path) for path in paths]
        with self._indexing:
            corpus = self._corpora.setdefault((encoding, *urls), Corpus(urls, encoding))
            corpus.update()
            counts = {"files": corpus.files, "unread": dict(corpus.unread)}
        preparer, answers = self._first.preparer, []
        passages = corpus.search(question, preparer.retrieves)
        texts = [passage.text for passage in passages]
        record = Record(
            "ask", "the question", {"question": question} | preparer.passage_fields(texts)
        )
        for pair in self._averaged(iter([record] if texts else []), self._conversions(False)):
            found = sorted(self._first.decoder.found(*pair, texts), key=lambda f: -f.probability)
            for answer, probability, number, start, end in found[:top]:
                file, first, text = passages[number]
                place = {"file": file, "start": first + start, "end": first + end}
                place["context"] = text[max(start - _AROUND, 0) : end + _AROUND]
                if probability >= min_probability:
                    answers.append({"answer": answer, "probability": probability} | place)
        return {"question": question, "answers": answers} | counts

    def _records(
        self, files: list[str], encoding: str, columns: Mapping[str, str] | None
    ) -> Iterator[Record]:
        preparer = copy.copy(self._first.preparer)
        if columns is not None:
            preparer.data = preparer.data.model_copy(update={"columns": columns})
        return (record for url in files for record in preparer.records(url, encoding))

    def _conversions(self, skip_bad_records: bool) -> dict[str, Conversion]:
        return {m.view: Conversion(m.preparer, False, skip_bad_records) for m in self._members}

    def _averaged(
        self, records: Iterator[Record], conversions: dict[str, Conversion]
    ) -> Iterator[tuple[Example, Probabilities]]:
        copies = zip(conversions.items(), tee(records, len(conversions)), strict=True)
        streams = {view: conversion.of(own) for (view, conversion), own in copies}
        predictors = [(member.view, member.predictor()) for member in self._members]
        decoder = self._first.decoder
        while True:
            rounds = {v: list(islice(s, plan.EVALUATION_ROUND)) for v, s in streams.items()}
            if not rounds[self._first.view]:
                return
            found = zip(*(predict(rounds[view]) for view, predict in predictors), strict=True)
            for views, members in zip(zip(*rounds.values(), strict=True), found, strict=True):
                yield decoder.merged(views), decoder.average(members)


def predict_files(
    model: str,
    patterns: list[str],
    output: str,
    *,
    others: list[str],
    submission: bool,
    encoding: str,
    columns: Mapping[str, str] | None,
    skip_bad_records: bool,
    corpus: str | None,
    text_encoding: str,
    device: str | None,
    trust_code: bool,
) -> Conversion:
    files, output = storage.matching(patterns), storage.resolve(output)
    if os.path.realpath(output) in map(os.path.realpath, files):
        raise UserError(f"{output} is one of the inputs. Write the predictions elsewhere.")
    tune_cpu()
    loaded = Model([model, *others], device, trust_code)
    conversions, first = loaded._conversions(skip_bad_records), loaded._first
    records = loaded._records(files, encoding, columns)
    if corpus:
        records = with_passages(records, first.preparer, Corpus([corpus], text_encoding))
    with prediction_file(output, first.decoder, submission) as write:
        for example, probabilities in loaded._averaged(records, conversions):
            write(example, first.decoder.decode(example, probabilities))
    return conversions[first.view]

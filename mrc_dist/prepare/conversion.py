"""Turns a stream of records into examples, in order, on however many processes there are."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeVar

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.fields import distinct, fields_of
from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import EvalExample, Example, Map

E = TypeVar("E", bound=Example)
Convert = Callable[[Record, Counter[str]], Sequence[E]]
Part = Literal["all", "kept", "held out"]  # of a training file from which dev is held out

_CHUNK_RECORDS = 256
_CHUNK_CHARACTERS = 400_000
_SKIPPED_SHOWN = 5


@dataclass
class Conversion:
    """One pass over a split, and what it counted."""

    preparer: Preparer
    skip_bad_records: bool
    part: Part = "all"
    records: int = 0
    skipped: int = 0
    first_skipped: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def train_examples(self, records: Iterable[Record], map: Map = map) -> Iterator[Example]:
        seen: set[str] = set()
        for _, examples in self._converted(self.preparer.train_examples, records, map):
            if str(examples[0]["id"]) in seen:
                self.counts["kept: the id or the text of an earlier record"] += 1
            seen.add(str(examples[0]["id"]))
            yield from examples

    def eval_examples(self, records: Iterable[Record], map: Map = map) -> Iterator[EvalExample]:
        seen: set[str] = set()
        for where, (example,) in self._converted(partial(_listed, self.preparer), records, map):
            example["id"] = distinct(example["id"], seen)
            if str(example["id"]) in seen:
                self._bad(where, f"an earlier record has the same id ({example['id']})")
                continue
            seen.add(str(example["id"]))
            yield example

    def _converted(
        self, convert: Convert[E], records: Iterable[Record], map: Map
    ) -> Iterator[tuple[str, Sequence[E]]]:
        """Each record that gives any examples, by its place."""
        work = partial(_convert_chunk, convert, self.part, self.preparer.config.data.holdout)
        for results, counts in map(work, _chunks(records)):
            self.counts.update(counts)
            for where, examples in results:
                self.records += 1
                if isinstance(examples, str):
                    self._bad(where, examples)
                elif examples:
                    yield where, examples

    def _bad(self, where: str, cause: str) -> None:
        if not self.skip_bad_records:
            raise UserError(
                f"{where}: {cause}. Mend it, or skip such records with "
                "data.skip_bad_records=true (or --skip-bad-records)."
            )
        self.skipped += 1
        self.counts["skipped: " + re.sub(r"\[\d+\]| \(.*\)$", "", cause)] += 1
        if len(self.first_skipped) < _SKIPPED_SHOWN:
            self.first_skipped.append(f"{where}: {cause}")


def _listed(preparer: Preparer, record: Record, counts: Counter[str]) -> list[EvalExample]:
    example = preparer.eval_example(record, counts)
    return [example] if example else []


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        characters += 0 if record.parsed else len(record.body)
        if len(chunk) == _CHUNK_RECORDS or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _convert_chunk(
    convert: Convert[E], part: Part, holdout: float, chunk: list[Record]
) -> tuple[list[tuple[str, Sequence[E] | str]], Counter[str]]:
    """For each record its place, and its examples or why it is bad."""
    counts: Counter[str] = Counter()
    results: list[tuple[str, Sequence[E] | str]] = []
    for record in chunk:
        if part != "all" and part != _part_of(record, holdout):
            continue
        try:
            results.append((record.where, convert(record, counts)))
            if record.note:
                counts[record.note] += 1
        except BadRecord as error:
            results.append((record.where, str(error)))
    return results, counts


def _part_of(record: Record, holdout: float) -> Part:
    """By the question's text alone, so all its rows stay together and new rows move no old one."""
    try:
        fields = fields_of(record)
    except BadRecord:  # it is then reported with the training data
        return "kept"
    question = str(fields.get("question", fields.get("query")))
    return "held out" if question_hash(question) < holdout * 2**64 else "kept"


def question_hash(question: str) -> int:
    return int(storage.fingerprint("".join(question.lower().split())), 16)

"""Turns a stream of records into examples, in order, on however many processes there are."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.fields import distinct, fields_of
from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example
from mrc_dist.tasks.protocol import Map, Preparer

_CHUNK_RECORDS = 256
_CHUNK_CHARACTERS = 400_000
_SKIPPED_SHOWN = 5


@dataclass
class Conversion:
    """One pass over a split, and what it found."""

    preparer: Preparer
    training: bool
    skip_bad_records: bool
    part: Literal["all", "kept", "held out"] = "all"
    records: int = 0
    skipped: int = 0
    first_skipped: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def of(self, records: Iterable[Record], map: Map = map) -> Iterator[Example]:
        seen: set[str] = set()
        convert = partial(_convert, self.preparer, self.training, self.part)
        for results, counts in map(convert, _chunks(records)):
            self.counts.update(counts)
            for where, examples in results:
                self.records += 1
                if isinstance(examples, str):
                    self._bad(where, examples)
                elif examples and self._admits(where, examples[0], seen):
                    yield from examples

    def _admits(self, where: str, example: Example, seen: set[str]) -> bool:
        if not self.training:
            example["id"] = distinct(example["id"], seen)
        identifier = str(example["id"])
        if identifier not in seen:
            seen.add(identifier)
        elif self.training:
            self.counts["kept: the id or the text of an earlier record"] += 1
        else:
            self._bad(where, f"an earlier record has the same id ({identifier})")
            return False
        return True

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


def _convert(
    preparer: Preparer, training: bool, part: str, chunk: list[Record]
) -> tuple[list[tuple[str, list[Example] | str]], Counter[str]]:
    """For each record its place, and its examples or why it is bad."""
    counts: Counter[str] = Counter()
    results: list[tuple[str, list[Example] | str]] = []
    for record in chunk:
        held_out = False  # a record without a readable question counts as training data
        try:
            held_out = part != "all" and _held_out(record, preparer.data.holdout)
            if held_out == (part == "held out"):
                results.append((record.where, preparer.examples(record, training, counts)))
                counts.update(filter(None, [record.note]))
        except BadRecord as error:
            if held_out == (part == "held out"):
                results.append((record.where, str(error)))
    return results, counts


def _held_out(record: Record, share: float) -> bool:
    """By the question's text alone, so all its rows stay together and new rows move no old one."""
    fields = fields_of(record)
    return question_hash(str(fields.get("question", fields.get("query")))) < share * 2**64


def question_hash(question: str) -> int:
    return int(storage.fingerprint("".join(question.lower().split())), 16)

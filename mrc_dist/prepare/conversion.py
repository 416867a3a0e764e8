"""Turns a stream of records into examples, in order, on however many processes there are."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Generic, Literal, NamedTuple, TypeVar

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.fields import Ids, fields_of
from mrc_dist.formats.records import Fields, Record, is_shard
from mrc_dist.shards.asked import asked_in
from mrc_dist.store import storage
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import EvalExample, Example, Map

E = TypeVar("E", bound=Example)
Convert = Callable[[Record, Counter[str]], Sequence[E]]
Part = Literal["all", "kept", "held out"]  # of a training file from which dev is held out

_CHUNK_RECORDS = 256
_CHUNK_CHARACTERS = 400_000
_SKIPPED_SHOWN = 5
_NOT_CONTENT = re.compile(r"(.*_|q|question)?id|segmented_.*")
_TOKENISED_AWAY = b""" "'`\\"""  # a tokeniser adds spaces, and respells quotes


class _Converted(NamedTuple, Generic[E]):
    file: str  # empty for shards, which count as one file
    where: str
    content: bytes  # a hash, which is empty where repeats are not looked for
    examples: Sequence[E] | str  # or why the record is bad
    counts: Counter[str]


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
        for _, examples in self._converted(self.preparer.train_examples, records, map, once=True):
            if str(examples[0]["id"]) in seen:
                self.counts["kept: the id or the text of an earlier record"] += 1
            seen.add(str(examples[0]["id"]))
            yield from examples

    def eval_examples(self, records: Iterable[Record], map: Map = map) -> Iterator[EvalExample]:
        ids, convert = Ids(), partial(_listed, self.preparer)
        for where, (example,) in self._converted(convert, records, map, once=self.part != "all"):
            try:
                example["id"] = ids.add(example["id"])
            except BadRecord as error:
                self._bad(where, str(error))
            else:
                yield example

    def _converted(
        self, convert: Convert[E], records: Iterable[Record], map: Map, once: bool
    ) -> Iterator[tuple[str, Sequence[E]]]:
        """Each record that gives any examples, by its place.

        With `once`, none that an earlier file gave: a pattern may match two forms of one data set.
        """
        work = partial(_convert_chunk, convert, self.part, self.preparer.config.data.holdout, once)
        first_files: dict[bytes, str] = {}  # by content
        results = chain.from_iterable(map(work, chunks(records)))
        for file, where, content, examples, counts in results:
            self.records += 1
            if content and first_files.setdefault(content, file) != file:
                self.counts["dropped: an earlier file holds the same record"] += 1
                continue
            self.counts.update(counts)
            if isinstance(examples, str):
                self._bad(where, examples)
            elif examples:
                yield where, examples

    def _bad(self, where: str, cause: str) -> None:
        if not self.skip_bad_records:
            raise bad_record(where, cause)
        self.skipped += 1
        self.counts["skipped: " + re.sub(r"\[\d+\]| \(.*\)$", "", cause)] += 1
        if len(self.first_skipped) < _SKIPPED_SHOWN:
            self.first_skipped.append(f"{where}: {cause}")


def bad_record(where: str, cause: str) -> UserError:
    return UserError(
        f"{where}: {cause}. Mend it, or skip such records with "
        "data.skip_bad_records=true (or --skip-bad-records)."
    )


def _listed(preparer: Preparer, record: Record, counts: Counter[str]) -> list[EvalExample]:
    example = preparer.eval_example(record, counts)
    if example and record.retrieved is not None:
        example["retrieved"] = record.retrieved
    return [example] if example else []


def chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        texts = record.body.values() if isinstance(record.body, dict) else [record.body]
        characters += sum(len(text) for text in texts if isinstance(text, str))
        if len(chunk) == _CHUNK_RECORDS or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _convert_chunk(
    convert: Convert[E], part: Part, holdout: float, once: bool, chunk: list[Record]
) -> list[_Converted[E]]:
    results = []
    for record in chunk:
        fields, counts = _checked(record), Counter[str]()
        if part != "all" and not record.unlabelled and part != _part_of(fields, holdout):
            continue
        examples: Sequence[E] | str
        try:
            examples = convert(record, counts)
            own = fields if record.retrieved is None else {}
            for example in examples:
                example["asked"] = asked_in(example["question_text"], own)
            if record.note:
                counts[record.note] += 1
        except BadRecord as error:
            examples = str(error)
        content = _content(fields) if once else b""
        file = "" if is_shard(record.file) else record.file
        results.append(_Converted(file, record.where, content, examples, counts))
    return results


def _checked(record: Record) -> Fields:
    try:
        return fields_of(record)
    except BadRecord:  # it is reported with the training data
        return {}


def _content(fields: Fields) -> bytes:
    """A hash that is the same for a record's tokenised form, and under another id."""
    kept = sorted(
        (name, value) for name, value in fields.items() if not _NOT_CONTENT.fullmatch(name)
    )
    squeezed = repr(kept).encode().translate(None, _TOKENISED_AWAY)
    return hashlib.sha256(squeezed).digest()[:16] if kept else b""


def _part_of(fields: Fields, holdout: float) -> Part:
    """By the question's text alone, so all its rows stay together and new rows move no old one."""
    question = str(fields.get("question", fields.get("query")))
    return "held out" if fields and _question_hash(question) < holdout * 2**64 else "kept"


def _question_hash(question: str) -> int:
    return int(storage.fingerprint("".join(question.lower().split())), 16)

"""Gives each training record a teacher's probabilities, which are computed once.

They are stored in parts that are named by their records. So a pass that was stopped goes on where
it was, and all students of a teacher share one pass.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain, groupby

from mrc_dist.errors import BadRecord, damaged
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record
from mrc_dist.prepare.conversion import bad_record, chunks
from mrc_dist.prepare.parts import Parts
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.settings import Config
from mrc_dist.shards.format import from_npy, to_npy
from mrc_dist.store import storage
from mrc_dist.tasks.schema import Map, Probabilities, Say

# For each record its soft labels, or why the teacher cannot read it.
SoftLabels = Callable[[list[Record]], list[Probabilities | str]]
Teach = Callable[[Config], AbstractContextManager[tuple[Map, SoftLabels]]]  # with where to run it


def taught(
    config: Config, folder: str, records: Callable[[], Iterator[Record]], teach: Teach, say: Say
) -> Iterator[Record]:
    """The teacher reads all first, so that its workers have left when the records are converted."""
    parts, done = Parts(folder, lambda chunk: [*map(_content, chunk)]), 0

    def missing() -> Iterator[list[Record]]:
        nonlocal done
        for chunk in _parts(records()):
            if parts.stored(chunk) is None:
                yield chunk
            else:
                done += len(chunk)

    say("asking the teacher")
    if first := next(rest := missing(), None):  # or no worker need start
        with teach(config) as (spread, soft_labels):
            asked = parts.results(spread, soft_labels, chain([first], rest), _as_json)
            for chunk, results, _ in asked:
                for record, result in zip(chunk, results, strict=True):
                    if isinstance(result, str) and not config.data.skip_bad_records:
                        raise bad_record(record.where, result)
                done += len(chunk)
                say(f"asking the teacher: {done:,} records")
    return (record for chunk in _parts(records()) for record in _with_labels(chunk, parts))


def _as_json(results: list[Probabilities | str]) -> list[dict[str, str] | str]:
    def encoded(labels: Probabilities) -> dict[str, str]:
        return {name: b64encode(to_npy(array)).decode() for name, array in labels.items()}

    return [one if isinstance(one, str) else encoded(one) for one in results]


def _with_labels(chunk: list[Record], parts: Parts) -> Iterator[Record]:
    if (results := parts.stored(chunk)) is None:
        raise damaged(f"A part of {parts.folder}")
    for record, result in zip(chunk, results, strict=True):
        if isinstance(result, str):
            yield record._replace(body=BadRecord(result), parsed=True)
        else:
            yield record._replace(teacher={k: from_npy(b64decode(v)) for k, v in result.items()})


def _parts(records: Iterable[Record]) -> Iterator[list[Record]]:
    """File by file, so that a change to one file moves no other's parts."""
    for _, of_file in groupby(records, lambda record: record.file):
        yield from chunks(of_file)


def _content(record: Record) -> str:
    """All that the teacher's reading depends on. DuReader's files tell their source by name."""
    try:
        fields: object = fields_of(record)
    except BadRecord as error:
        fields = error
    passages = [as_passage(one).text for one in record.retrieved or []]
    return repr([storage.name(record.file), fields, passages])

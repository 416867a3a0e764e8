"""Gives each training record a teacher's probabilities, which are computed once.

They are stored in parts that are named by their records. So a pass that was stopped goes on where
it was, and all students of a teacher share one pass.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from mrc_dist.errors import BadRecord
from mrc_dist.formats.fields import fields_of
from mrc_dist.formats.records import Record
from mrc_dist.prepare.conversion import bad_record, chunks
from mrc_dist.retrieval.questions import as_passage
from mrc_dist.settings import Config
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store import layout, storage
from mrc_dist.tasks.schema import Probabilities

# For each chunk of records: each one's soft labels, or why the teacher cannot read it.
Teach = Callable[[Config, Iterable[list[Record]]], Iterator[list[Probabilities | str]]]


class TeacherPass:
    def __init__(self, config: Config, folder: str) -> None:
        self._config, self._folder = config, folder

    def run(self, records: Iterable[Record], teach: Teach, say: Callable[[str], None]) -> None:
        """Have the teacher read all that is not stored yet."""
        waiting, done = deque[tuple[str, list[str]]](), 0

        def missing() -> Iterator[list[Record]]:
            nonlocal done
            for chunk in _parts(records):
                part = self._folder_of(chunk)
                if storage.exists(f"{part}/{layout.MANIFEST}") and not damage_in(part):
                    done += len(chunk)
                else:
                    waiting.append((part, [record.where for record in chunk]))
                    yield chunk

        say("asking the teacher")
        for results in teach(self._config, missing()):
            part, places = waiting.popleft()
            writer = ShardWriter(part)
            for where, result in zip(places, results, strict=True):
                if isinstance(result, str) and not self._config.data.skip_bad_records:
                    raise bad_record(where, result)
                writer.add({"bad": result} if isinstance(result, str) else result)
            writer.finish()
            done += len(results)
            say(f"asking the teacher: {done:,} records")

    def taught(self, records: Iterable[Record]) -> Iterator[Record]:
        """The same records, after `run`."""
        for chunk in _parts(records):
            for record, stored in zip(chunk, Dataset[Any](self._folder_of(chunk)), strict=True):
                if "bad" in stored:
                    yield record._replace(body=BadRecord(stored["bad"]), parsed=True)
                else:
                    yield record._replace(teacher=stored)

    def _folder_of(self, chunk: list[Record]) -> str:
        return f"{self._folder}/{storage.fingerprint(list(map(_content, chunk)))}"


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

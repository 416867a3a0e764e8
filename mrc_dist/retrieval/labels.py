"""Finds the passages that answer a question, from the files, passages or answers it names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from rapidfuzz import fuzz

from mrc_dist.documents.passages import Passage
from mrc_dist.errors import BadRecord
from mrc_dist.formats.answers import answer_field, answer_texts
from mrc_dist.formats.characters import folded
from mrc_dist.formats.locating import holds, locate_answer
from mrc_dist.formats.records import Fields, Labelled, Record, Target
from mrc_dist.retrieval.meaning import words_for_fusion
from mrc_dist.retrieval.questions import (
    PASSAGE_FIELDS,
    PassageForm,
    as_passage,
    as_retrieved,
    with_retrieved,
)
from mrc_dist.retrieval.view import View

NAMED = "named"  # the field of a record that lists them
_HITS = 50  # among which a text is looked for
_LONG, _ALIKE = 20, 85  # a text of so many characters may differ from its passage, by that percent


class Named(NamedTuple):
    """One thing that a search should find. If it has both, the text lies in the file."""

    file: str = ""
    text: str = ""
    is_passage: bool = False  # then the text may also be its heading


def given_texts(fields: Fields, *names: str) -> list[str]:
    given = (text for name in names if name in fields for text in answer_texts(fields, name))
    return [text for text in given if text.strip()]


def named_in(fields: Fields, answers: list[str]) -> list[Named]:
    files = given_texts(fields, "file", "files")
    passages = given_texts(fields, "passage", "passages", "context")
    if len(files) > 1 or not (texts := passages or given_texts(fields, "evidence") or answers):
        return [Named(file) for file in files]
    return [Named("".join(files), text, bool(passages)) for text in texts]


class Labeller:
    def __init__(self, view: View) -> None:
        self._view, self._note, self._examples = view, "", dict[str, str]()
        self._files = defaultdict[str, list[str]](list)  # by each way to name them
        for url in view.files:
            path = PurePosixPath(url)
            for parts in (path.parts, path.with_suffix("").parts):
                for first in range(len(parts)):
                    self._files[_spelling("/".join(parts[first:]))].append(url)

    def labelled(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if record.retrieved is None:  # it is bad
                yield record
                continue
            question, named = str(record.body["question"]), record.body[NAMED]
            self._note = ""
            targets = [self._target(question, one) for one in named]
            distinct = {tuple(one["entries"]) or n: one for n, one in enumerate(targets)}
            _, by_words = words_for_fusion(self._view, question)
            scores = [(entry, passage.score) for entry, passage in by_words.items()]
            yield record._replace(labelled=Labelled([*distinct.values()], scores), note=self._note)

    def with_named_passage(self, record: Record, form: PassageForm) -> Record:
        """For training a reader: a row that says where its answer stands is read there.

        That passage takes the place of the last one, unless the search found it.
        """
        if record.retrieved is None or not record.body.keys() & {"file", "files", "evidence"}:
            return record
        fields = {name: value for name, value in record.body.items() if name not in PASSAGE_FIELDS}
        try:
            answers = given_texts(fields, answer_field(fields))
            named = named_in(fields, answers) if answers else []
        except BadRecord:  # reported, or skipped, when the record is converted
            return record
        for one in named:
            best = self._target(str(fields["question"]), one)["best"]
            if (
                best
                and (start := _answer_start(as_passage(best).text, one.text, answers[0]))
                is not None
            ):
                entries = [as_passage(found).entry for found in record.retrieved]
                is_found = as_passage(best).entry in entries
                retrieved = record.retrieved if is_found else [*record.retrieved[:-1], best]
                place = entries.index(as_passage(best).entry) if is_found else len(retrieved) - 1
                texts = [as_passage(found).text for found in retrieved]
                fields |= form.place_fields(texts, place, start)
                return with_retrieved(record, fields, retrieved, form)
        return record

    def _remark(self, cause: str, example: str) -> None:
        """Notes are counted by their text, so all of one cause show its first example."""
        self._note = f"corpus: {cause}, such as {self._examples.setdefault(cause, example)[:60]!r}"

    def _target(self, question: str, named: Named) -> Target:
        """Any of its passages will do. The best is the one that matches the question best."""
        view, weights = self._view, self._view.weights(question, by_characters=True)
        if named.file:
            entries = view.entries_of(self._files.get(_spelling(named.file), []))
            found = view.fetch(entries.tolist(), weights)
        else:
            queries = (named.text, f"{question} {named.text}")
            hits = (entry for one in queries for entry in view.search(view.weights(one), _HITS))
            found = view.fetch(hits, weights)
        right = _with_text([*found.values()], named) if named.text else []
        if named.file and not found:
            self._remark("it has no file of that name", named.file)
        elif named.file and not right:
            right = [*found.values()]
            if named.text:
                self._remark("the file lacks the text, so all of it counts as right", named.text)
        elif not right:
            self._remark("no passage has the text", named.text)
        best = min(right, key=lambda one: (-one.score, one.file, one.start), default=None)
        return {
            "best": as_retrieved(best) if best else None,
            "entries": sorted(p.entry for p in right),
        }


def _answer_start(passage: str, evidence: str, answer: str) -> int | None:
    around = locate_answer(passage, [(evidence, None)], Counter()) or (0, len(passage))
    place = locate_answer(passage[slice(*around)], [(answer, None)], Counter())
    return around[0] + place[0] if place else None


def _spelling(name: str) -> str:
    return folded(name).replace("\\", "/").removeprefix("./").lstrip("/")


def _with_text(passages: list[Passage], named: Named) -> list[Passage]:
    """Those under that heading, or else with that text, within it, or nearly so."""
    text = folded(named.text)
    headed = [one for one in passages if named.is_passage and text in map(folded, one.headings)]
    if right := headed or [one for one in passages if holds(one.text, named.text)]:
        return right
    long = (one for one in passages if min(len(text), len(folded(one.text))) >= _LONG)
    return [one for one in long if fuzz.partial_ratio(text, folded(one.text), score_cutoff=_ALIKE)]

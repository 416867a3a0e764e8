"""Official scores for a file of predictions."""

from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from itertools import islice

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.evaluation.tally import Tally
from mrc_dist.formats.fields import Ids, fields_of
from mrc_dist.formats.records import Record
from mrc_dist.formats.rows import peek, read_rows
from mrc_dist.formats.tables import QUESTION_FIELDS
from mrc_dist.retrieval.questions import without_passages
from mrc_dist.settings import DataSettings
from mrc_dist.store import patterns, storage
from mrc_dist.store.schemas import Scores
from mrc_dist.tasks import TASKS, task_named
from mrc_dist.tasks.files import Files, is_withheld
from mrc_dist.tasks.schema import Prediction, Reference

_READABLE_WITHIN = 50  # records
# A question's id and text, its prediction if it has one, and its reference.
Answered = tuple[int | str, str, Prediction | None, Reference]


class Scoring:
    """`encoding` is that of the references. Predictions are UTF-8, as we write them."""

    def __init__(
        self, references: list[str], encoding: str, skip_bad: bool, columns: Mapping[str, str]
    ) -> None:
        self._files = patterns.matching(references)
        if not self._files:
            raise UserError("Name the files that hold the questions and their answers.")
        self._data = DataSettings.model_construct(encoding=encoding, columns=columns)
        self._skip_bad = skip_bad

    def evaluate(self, predictions: str, named: str | None) -> Scores:
        task = self.task_of(predictions, named)
        return self.score(predictions, task, written_by=task)

    def task_of(self, predictions: str, named: str | None) -> str:
        """The one that the user named, or else the one whose fields the files have."""
        if named not in (None, *TASKS):
            raise UserError(f"--task should be one of: {', '.join(TASKS)}.")
        if named:
            return named
        reference_fields = _first_fields(self._files[0], self._data.encoding, self._data.columns)
        predicted_fields = _first_fields(storage.resolve(predictions), "utf-8", {})
        for task in sorted(TASKS, key=lambda name: task_named(name).files.detection_order):
            if task_named(task).files.recognises(reference_fields, predicted_fields):
                return task
        raise UserError(
            f"{self._files[0]} has the fields of no task: "
            f"{', '.join(sorted(reference_fields)[:10])}. "
            "Give the predictions first and the questions after them. Name your fields with "
            f"--columns, or the task with --task ({', '.join(TASKS)})."
        )

    def score(
        self,
        predictions: str,
        task: str,
        written_by: str,
        on_answer: Callable[[Answered], None] | None = None,
    ) -> Scores:
        """`task` reads the references and scores. The task `written_by` reads the predictions."""
        chosen, form = task_named(task), task_named(written_by).files
        scorer, files = chosen.scorer, ", ".join(self._files)
        predicted, withheld = _read_predictions(form, storage.resolve(predictions))
        tally, ids, seen, missing = Tally(scorer), Ids(), set[str](), 0
        given = right = 0
        records = chosen.files.all_records(self._files, self._data)
        for position, record in enumerate(records, 1):
            try:
                own_id, reference = scorer.reference(_with_empty_passage(record))
                # An empty passage counts in a generated id only if no corpus filled it.
                if str(retrieved_id := (without_passages(record) or {}).get("id")) in predicted:
                    own_id = retrieved_id or own_id
                identifier = str(own_id := ids.add(own_id))
            except BadRecord as error:
                if not self._skip_bad:
                    raise UserError(
                        f"{record.where}: {error}. Mend it, or count such records as unanswered "
                        "with --skip-bad-records."
                    ) from None
                tally.add_unreadable()
                continue
            if identifier not in predicted:
                identifier = form.submission_id(identifier, position)
            seen.add(identifier)
            if reference is not None and identifier not in predicted:
                missing += 1
            prediction = predicted.get(identifier)
            if identifier in withheld:  # which is right only where there is no answer
                prediction = None if reference and reference["answers"] else prediction
            elif withheld and prediction and reference:
                given += 1
                right += scorer.is_right(prediction, reference)
            tally.add(prediction, reference)
            if on_answer and reference:
                on_answer((own_id, _question_of(record), prediction, reference))
        scores = tally.scores()
        if scores is None:
            raise UserError(f"No question in {files} has an answer.")
        if not seen & predicted.keys():
            raise UserError(f"No id in {predictions} is that of a question in {files}.")
        if withheld:
            scores |= {"withheld": len(withheld & seen), "given": given, "right": right}
        return scores | {"missing": missing, "unmatched": len(predicted.keys() - seen)}


def _question_of(record: Record) -> str:
    fields = peek(record)
    return str(next((fields[name] for name in sorted(QUESTION_FIELDS & fields.keys())), ""))


def _with_empty_passage(record: Record) -> Record:
    """Give an empty passage to a question answered through retrieval: scoring needs none."""
    fields = without_passages(record)
    if fields is None or "yesno_answer" in fields or fields_of(record).keys() - fields.keys():
        return record  # it has a passage, though perhaps an empty one
    return Record(record.file, record.place, fields | {"context": ""})


def _first_fields(url: str, encoding: str, columns: Mapping[str, str]) -> Set[str]:
    """The first readable record's fields. Empty if there is none: the task's reader says why."""
    with suppress(UserError):
        for record in islice(read_rows(url, encoding, columns), _READABLE_WITHIN):
            if fields := peek(record):
                return fields.keys()
    return set()


def _read_predictions(files: Files, url: str) -> tuple[dict[str, Prediction], set[str]]:
    """By id, and the ids of those that were withheld."""
    predicted, withheld = dict[str, Prediction](), set[str]()
    for record, prediction in files.predictions(url):
        if predicted.setdefault(str(prediction["id"]), prediction) is not prediction:
            raise UserError(f"{record.where}: the id {prediction['id']} is predicted twice.")
        if not prediction["answer"] and is_withheld(_line(record)):
            withheld.add(str(prediction["id"]))
    return predicted, withheld


def _line(record: Record) -> object:
    with suppress(BadRecord):  # a submission need not be JSON
        return record.value()
    return None

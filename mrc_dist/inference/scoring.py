"""Official scores for a file of predictions."""

from collections.abc import Mapping, Set

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import tables
from mrc_dist.formats.fields import distinct, fields_of
from mrc_dist.formats.records import Record, field_name
from mrc_dist.layout import Scores
from mrc_dist.retrieval.questions import without_passages
from mrc_dist.settings import DataSettings
from mrc_dist.tasks import TASKS, task_named
from mrc_dist.tasks.files import Files
from mrc_dist.tasks.schema import Prediction
from mrc_dist.tasks.scores import Tally


def score_files(
    predictions: str,
    references: list[str],
    encoding: str,
    skip_bad_records: bool = False,
    task: str | None = None,
    columns: Mapping[str, str] = {},
) -> Scores:
    """`encoding` is that of the references. Predictions are UTF-8, as we write them."""
    files = storage.matching(references)
    if not files:
        raise UserError("Name the files that hold the questions and their answers.")
    if task not in (None, *TASKS):
        raise UserError(f"--task should be one of: {', '.join(TASKS)}.")
    if task:
        chosen = task_named(task)
    else:
        reference_fields = _first_fields(files[0], encoding, columns)
        predicted_fields = _first_fields(storage.resolve(predictions), "utf-8", {})
        tasks = sorted(map(task_named, TASKS), key=lambda one: one.files.detection_order)
        chosen = next(t for t in tasks if t.files.recognises(reference_fields, predicted_fields))
    scorer, data = chosen.scorer, DataSettings.model_construct(encoding=encoding, columns=columns)
    predicted = _read_predictions(chosen.files, storage.resolve(predictions))
    tally, seen, missing = Tally(scorer), set[str](), 0
    for record in (record for url in files for record in chosen.files.records(url, data)):
        try:
            given, reference = scorer.reference(_with_empty_passage(record))
            identifier = str(distinct(given, seen))
            if identifier in seen:
                raise BadRecord(f"an earlier record has the same id ({identifier})")
        except BadRecord as error:
            if not skip_bad_records:
                raise UserError(f"{record.where}: {error}.") from None
            tally.add_unreadable()
            continue
        if identifier not in predicted:
            identifier = chosen.files.submission_id(identifier, len(seen) + 1)
        seen.add(identifier)
        if reference is not None and identifier not in predicted:
            missing += 1
        tally.add(predicted.get(identifier), reference)
    scores = tally.scores()
    if scores is None:
        raise UserError(f"No question in {', '.join(files)} has an answer.")
    if not seen & predicted.keys():
        raise UserError(f"No id in {predictions} is that of a question in {', '.join(files)}.")
    return scores | {"missing": missing, "unmatched": len(predicted.keys() - seen)}


def _with_empty_passage(record: Record) -> Record:
    """Give an empty passage to a question answered through retrieval: scoring needs none."""
    fields = without_passages(record)
    if fields is None or "yesno_answer" in fields or fields_of(record).keys() - fields.keys():
        return record  # it has a passage, though perhaps an empty one
    return Record(record.file, record.place, fields | {"context": ""})


def _first_fields(url: str, encoding: str, columns: Mapping[str, str]) -> Set[str]:
    """The first record's fields. Empty if it is unreadable: the task's reader will say why."""
    try:
        value = next(tables.records(url, encoding, columns)).value()
    except UserError:
        return set()
    return {field_name(key) for key in value} if isinstance(value, dict) else set()


def _read_predictions(files: Files, url: str) -> dict[str, Prediction]:
    predicted: dict[str, Prediction] = {}
    for record, prediction in files.predictions(url):
        if predicted.setdefault(str(prediction["id"]), prediction) is not prediction:
            raise UserError(f"{record.where}: the id {prediction['id']} is predicted twice.")
    return predicted

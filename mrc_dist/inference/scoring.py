"""Official scores for a file of predictions."""

from typing import Any

from mrc_dist import storage
from mrc_dist.errors import BadRecord, UserError
from mrc_dist.tasks import Task
from mrc_dist.tasks.protocol import Prediction, Scorer
from mrc_dist.tasks.scores import Tally


def score_files(
    predictions: str, references: list[str], encoding: str, skip_bad_records: bool = False
) -> dict[str, Any]:
    """`encoding` is that of the references. Predictions are UTF-8, as we write them."""
    files = storage.matching(references)
    scorer = Task("multidoc").scorer()
    predicted = _read_predictions(scorer, storage.resolve(predictions))
    tally, seen, missing = Tally(scorer), set(), 0
    for record in (record for url in files for record in scorer.records(url, encoding)):
        try:
            identifier, reference = scorer.reference(record)
            if identifier in seen:
                raise BadRecord(f"an earlier record has the same id ({identifier})")
        except BadRecord as error:
            if not skip_bad_records:
                raise UserError(f"{record.where}: {error}.") from None
            tally.add_unreadable()
            continue
        seen.add(identifier)
        missing += reference is not None and identifier not in predicted
        tally.add(predicted.get(identifier), reference)
    scores = tally.scores()
    if scores is None:
        raise UserError(f"No question in {', '.join(files) or 'the references'} has an answer.")
    if not seen & predicted.keys():
        raise UserError(f"No id in {predictions} is that of a question in {', '.join(files)}.")
    return scores | {"missing": missing, "unmatched": len(predicted.keys() - seen)}


def _read_predictions(scorer: Scorer, url: str) -> dict[str, Prediction]:
    predicted: dict[str, Prediction] = {}
    for record, prediction in scorer.predictions(url, "utf-8"):
        if predicted.setdefault(str(prediction["id"]), prediction) is not prediction:
            raise UserError(f"{record.where}: the id {prediction['id']} is predicted twice.")
    return predicted

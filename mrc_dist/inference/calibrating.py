"""`mrc calibrate`: has a model answer labelled questions, and fits its confidence on them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.confidence.evidence import Evidence, left_out
from mrc_dist.confidence.features import candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.confidence.unanswerable import made_unanswerable
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.inference.answering import why_unreadable
from mrc_dist.inference.ensemble import Converted, Ensemble
from mrc_dist.inference.member import Advance, Member
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.retrieval.questions import with_found
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.tasks.schema import Say

Counting = Callable[[int], AbstractContextManager[Advance]]  # is told how many questions there are


def calibrate(
    ensemble: Ensemble,
    records: Callable[[], Iterator[Record]],
    retriever: Retriever | None,
    unanswerable: float,
    skip_bad_records: bool,
    progress: Counting,
    say: Say,
) -> tuple[Calibration, Conversion]:
    """With what reading the files found. A retriever replaces any passages that they hold."""
    files, fitting = ensemble.task.files, Fitting(ensemble.is_right)

    def rows() -> Iterator[Record]:
        return map(files.for_corpus, records()) if retriever else records()

    def answer(asked: Iterator[Record], total: int, made: bool) -> Conversion:
        evidence = Evidence(member.trained_on for member in _members(ensemble, retriever))
        questions, conversion = ensemble.convert(asked, skip_bad_records)
        admitted = (question for question in questions if _admits(evidence, question))
        with progress(total) as advance:
            for example, members, _ in ensemble.readings(admitted, advance):
                fitting.add(example, candidates(ensemble.decoder, example, members), made)
        return conversion

    evidence, is_dev = _examined(ensemble, rows(), retriever, skip_bad_records)
    total = evidence.admitted
    say(" ".join([f"Calibrating on {total:,} questions.", *left_out(evidence.left_out)]))
    asked = retriever.with_passages(rows(), files) if retriever else rows()
    conversion = answer(asked, total, made=False)
    if retriever:
        share = fitting.retrieved.to_ask_again(unanswerable)
        again = made_unanswerable(rows(), share, retriever, files)
        answer(again, round(min(share, 1) * fitting.retrieved.answerable), made=True)
    retrieval = retriever.retrieval if retriever else None
    calibration = fitting.fit(unanswerable, retrieval, evidence.left_out, is_dev)
    if calibration is None:
        raise UserError("The questions changed while they were being read. Try again.")
    return calibration, conversion


def _examined(
    ensemble: Ensemble, rows: Iterator[Record], retriever: Retriever | None, skip_bad_records: bool
) -> tuple[Evidence, bool]:
    """Refuse unfit questions before any is answered. Also tells whether most chose the weights."""
    if retriever:
        rows = with_found(rows, lambda questions: ([] for _ in questions), ensemble.task.files)
    questions, conversion = ensemble.convert(rows, skip_bad_records)
    evidence = Evidence(member.trained_on for member in _members(ensemble, retriever))
    beyond_dev = Evidence(member.chosen_on for member in _members(ensemble, retriever))
    reasons = Counter[str | None]()
    for question in questions:
        if _admits(evidence, question):
            _admits(beyond_dev, question)
            reasons[why_unreadable(ensemble, next(iter(question.values())), retriever)] += 1
    if reasons and (reason := max(reasons, key=reasons.__getitem__)):
        raise UserError(f"For {reasons[reason]:,} of the questions, {reason}.")
    if conversion.skipped:
        evidence.left_out["the record is bad"] = conversion.skipped
    evidence.require_enough()
    return evidence, beyond_dev.admitted < evidence.admitted / 2


def _members(ensemble: Ensemble, retriever: Retriever | None) -> list[Member]:
    """A search that was trained on a question flatters its answer too."""
    searching = (
        one for model in (retriever.models if retriever else []) for one in model.ensemble.members
    )
    return [*ensemble.members, *searching]


def _admits(evidence: Evidence, question: Converted) -> bool:
    example = next(iter(question.values()))
    return evidence.admits(example["asked"], example["reference"] is not None)

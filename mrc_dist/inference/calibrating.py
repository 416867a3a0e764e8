"""`mrc calibrate`: has a model answer labelled questions, and fits its confidence on them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.confidence.counting import FEWEST_QUESTIONS
from mrc_dist.confidence.evidence import FEWEST_WORDINGS, TRAINED, Evidence
from mrc_dist.confidence.features import candidates
from mrc_dist.confidence.fitting import Fitting
from mrc_dist.confidence.summary import left_out
from mrc_dist.confidence.unanswerable import withheld
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record, Retrieved
from mrc_dist.inference.ensemble import Converted, Ensemble
from mrc_dist.inference.lines import why_unreadable
from mrc_dist.inference.member import Advance
from mrc_dist.inference.retriever import Retriever
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.retrieval.questions import with_found
from mrc_dist.tasks.schema import Say

Progress = Callable[[int], AbstractContextManager[Advance]]  # given how many questions there are


def calibrate(
    ensemble: Ensemble,
    records: Callable[[], Iterator[Record]],
    retriever: Retriever | None,
    unanswerable: float,
    skip_bad_records: bool,
    progress: Progress,
    say: Say,
) -> tuple[Calibration, Conversion]:
    """With what reading the files found. A retriever replaces any passages that they hold."""
    files, fitting = ensemble.task.files, Fitting(ensemble.task.scorer)
    trained = [member.trained_on for member in ensemble.members]

    def asked(search: Callable[[str], list[Retrieved]]) -> Iterator[Record]:
        return (
            with_found(map(files.for_corpus, records()), search, files) if retriever else records()
        )

    def sifted(
        rows: Iterator[Record], evidence: Evidence
    ) -> tuple[Iterator[Converted], Conversion]:
        questions, conversion = ensemble.convert(rows, skip_bad_records)
        return (one for one in questions if _admits(evidence, one)), conversion

    def answer(rows: Iterator[Record], total: int, made: bool) -> Conversion:
        questions, conversion = sifted(rows, Evidence(trained))
        with progress(total) as advance:
            for example, members, _ in ensemble.readings(questions, advance):
                fitting.add(example, candidates(ensemble.decoder, example, members), made)
        return conversion

    unread, conversion = sifted(asked(lambda question: []), evidence := Evidence(trained))
    dev = Evidence(member.chosen_on for member in ensemble.members)
    fresh, reasons = 0, Counter[str | None]()
    for question in unread:
        fresh += _admits(dev, question)
        example = next(iter(question.values()))
        reasons[why_unreadable(ensemble, example, retriever.corpus if retriever else None)] += 1
    if reasons and (reason := max(reasons, key=reasons.__getitem__)):
        raise UserError(f"For {reasons[reason]:,} of the questions, {reason}.")
    total = evidence.admitted
    if conversion.skipped:
        evidence.left_out["the record is bad"] = conversion.skipped
    _require_enough(evidence)
    say(" ".join([f"Calibrating on {total:,} questions.", *left_out(evidence.left_out)]))
    conversion = answer(asked(retriever.search) if retriever else records(), total, made=False)
    if retriever:
        share, rows = fitting.retrieved.to_ask_again(unanswerable), map(files.for_corpus, records())
        again = withheld(rows, share, retriever.corpus, retriever.pool, files, retriever.choose)
        answer(again, round(min(share, 1) * fitting.retrieved.answerable), made=True)
    retrieval, is_dev = retriever.retrieval if retriever else None, fresh < total / 2
    calibration = fitting.fit(unanswerable, retrieval, evidence.left_out, is_dev)
    if calibration is None:
        raise UserError("The questions changed while they were being read. Try again.")
    return calibration, conversion


def _admits(evidence: Evidence, question: Converted) -> bool:
    example = next(iter(question.values()))
    return evidence.admits(example["asked"], example["reference"] is not None)


def _require_enough(evidence: Evidence) -> None:
    """What is left of a training file is what training could not use, and so is no fair sample."""
    trained, causes = evidence.left_out[TRAINED], left_out(evidence.left_out)
    if trained > evidence.admitted / 3:
        raise UserError(
            f"The model was trained on {trained:,} of these {trained + evidence.admitted:,} "
            "questions, so they say nothing of its precision. Calibrate on others."
        )
    if evidence.admitted < FEWEST_QUESTIONS:
        refusal = (
            f"{evidence.admitted:,} questions with answers are too few to calibrate on, or to "
            f"promise a precision. It takes {FEWEST_QUESTIONS} distinct ones, and a few hundred "
            "are better."
        )
        raise UserError(" ".join([refusal, *causes]))
    if evidence.wordings < FEWEST_WORDINGS:
        raise UserError(
            f"The rows ask only {evidence.wordings} distinct questions, of different passages. "
            f"That is too few to promise a precision: it takes {FEWEST_WORDINGS}."
        )

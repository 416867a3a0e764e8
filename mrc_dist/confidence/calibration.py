"""What a calibrated model stores, and what it can promise."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

from pydantic import ValidationError

from mrc_dist.confidence.features import FEATURES, Candidate, Standing, candidates
from mrc_dist.confidence.regression import Regression
from mrc_dist.errors import UserError, damaged
from mrc_dist.retrieval.retriever import Retrieval
from mrc_dist.saved_models.origins import Name, cell_named
from mrc_dist.settings import Settings
from mrc_dist.store.folders import CellFolder
from mrc_dist.tasks.interface import Decoder
from mrc_dist.tasks.schema import EvalExample, Prediction, Probabilities

_ERROR = 0.05  # the largest standard error of a precision that is promised
_MISTAKES = 3  # that a promise must expect among the answers it rests on


class Point(NamedTuple):
    """What giving only the answers at or above `cut` did, on questions that were not fitted on."""

    cut: float
    answers: int
    coverage: float  # the share of all questions that got an answer
    precision: float  # the share of those answers that were right


class Promise(NamedTuple):
    precision: float  # that was asked for
    point: Point | None  # None if no cut reaches it
    caveat: str | None  # why it may not be kept


class Calibration(Settings):
    retrieval: Retrieval | None  # None if the questions came with their passages
    questions: int
    made: int  # further questions, asked again without their own document
    unanswerable: float  # the share of the weight that questions without an answer have
    regressions: dict[Standing, Regression]
    curve: list[Point]  # the highest cut first
    by_probability: list[Point]  # the same for cuts on `probability`, to compare with
    error: float  # between confidence and precision, the mean over ten bins
    left_out: dict[str, int] = {}  # how many further rows were no evidence, by cause
    margin: float = 0.0  # in standard errors, by how much a cut must exceed a precision

    def holds(self, retrieved: bool) -> bool:
        """For a question whose passages were retrieved, or else came with it."""
        return retrieved == (self.retrieval is not None)

    def confidence(self, candidate: Candidate) -> float:
        return float(self.regressions[candidate.role](candidate.features))

    def promise(self, precision: float) -> Promise:
        """The lowest cut that kept it."""
        if not (isinstance(precision, Real) and 0 < precision < 1):
            raise UserError(
                f"A precision lies between 0 and 1, such as 0.9, and {precision!r} does not."
            )
        margin = self.margin * math.sqrt(precision * (1 - precision))
        kept = [one for one in self.curve if one.precision >= precision + margin / one.answers**0.5]
        if not kept:
            caveat = (
                f"No cut reached precision {precision:g} on the {self.questions:,} questions of "
                "the calibration, so every answer is withheld. Ask for less, or calibrate on more "
                "questions or a better model."
            )
            return Promise(precision, None, caveat)
        needed = max(precision * (1 - precision) / _ERROR**2, _MISTAKES / (1 - precision))
        if kept[-1].answers >= round(needed):
            return Promise(precision, kept[-1], None)
        caveat = (
            f"The {self.questions:,} questions of the calibration are too few to promise precision "
            f"{precision:g}: {kept[-1].answers:,} of their answers pass its cut, and that takes "
            f"{needed:,.0f}. Calibrate on about "
            f"{10 * math.ceil(self.questions * needed / kept[-1].answers / 10):,} or more."
        )
        return Promise(precision, kept[-1], caveat)


def ranked(
    decoder: Decoder,
    example: EvalExample,
    members: Sequence[Probabilities],
    count: int,
    calibration: Calibration | None,
) -> list[Prediction]:
    """The members' best answers. They have a confidence if the calibration holds for them."""
    if not (calibration and calibration.holds("retrieved" in example)):
        return decoder.ranked(example, decoder.average(members), count)
    return [
        {**candidate.answer, "confidence": calibration.confidence(candidate)}
        for candidate in candidates(decoder, example, members, count)
    ]


def calibration_of(name: Name) -> Calibration | None:
    """One run of a cell has none: it is their average that is fitted."""
    cell = cell_named(name)
    return read_calibration(cell) if cell else None


def read_calibration(cell: CellFolder) -> Calibration | None:
    """It is a part of the file that lists the members."""
    record = cell.read_ensemble()
    if not record or "calibration" not in record:
        return None
    return validated(record["calibration"], cell.ensemble.url, cell.remedy())


def validated(stored: object, url: str, remedy: str) -> Calibration:
    try:
        calibration = Calibration.model_validate(stored)
    except ValidationError as error:
        raise damaged(url, remedy) from error
    if any(one.terms.keys() - set(FEATURES) for one in calibration.regressions.values()):
        raise UserError(f"The calibration in {url} needs a newer mrc-dist.")
    return calibration

"""Whether a model's calibration holds for the way it is used, and which answers it withholds."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from mrc_dist.confidence.calibration import Calibration, Promise, calibration_of
from mrc_dist.errors import UserError
from mrc_dist.retrieval.retriever import Retrieval
from mrc_dist.saved_models.origins import Name, has_its_members

_NO_CALIBRATION = (
    "A precision needs a calibrated model, and this one has no calibration. Make one with "
    "`mrc calibrate MODEL FILE... [--corpus DIR] -o OUT`, or name the cell or the experiment of a "
    "run that has one."
)
_ONE = {"embedder": "an embedder", "reranker": "a reranker"}


class Policy(NamedTuple):
    """For one call. By default, answers have no confidence and none is withheld."""

    calibration: Calibration | None = None
    promise: Promise | None = None
    caveat: str | None = None  # for the user
    least: float = 0.0  # the probability that an answer needs, unless a precision is promised

    def objection(self, probability: float, confidence: float | None) -> str | None:
        """Why an answer is withheld, if it is."""
        if self.promise is None:
            return (
                "the model is not sure enough of any answer" if probability < self.least else None
            )
        precision, point, _ = self.promise
        if confidence is None:
            return "the question has a passage of its own, and the calibration is for a corpus"
        if point is None:
            return f"the model reaches precision {precision:g} at no confidence"
        if confidence < point.cut:
            needed = f"precision {precision:g} needs a confidence of {point.cut:.3f}"
            return f"{needed}, and the best answer has {confidence:.3f}"
        return None


class ModelCalibration(NamedTuple):
    calibration: Calibration | None
    other_members: str | None = None  # how it was calibrated, if not with the present ones

    @classmethod
    def of(cls, names: Sequence[Name], weights: list[str]) -> Self:
        """For the models that are averaged. `weights` are those of the members that were loaded."""
        calibration = next(filter(None, map(calibration_of, names)), None)
        if len(names) > 1:
            return cls(calibration, "without further models (--with)")
        is_its_own = has_its_members(names[0], weights)
        return cls(calibration, None if is_its_own else "with other members than it has now")

    def policy(self, retrieval: Retrieval | None, precision: float | None) -> Policy:
        calibration = self.calibration
        if calibration is None:
            if precision is not None:
                raise UserError(_NO_CALIBRATION)
            return Policy()
        if misuse := self.other_members or self._misuse(calibration.retrieval, retrieval):
            cause = f"The model was calibrated {misuse}"
            remedy = "Use it that way, or run `mrc calibrate` with the options of this use."
            if precision is not None:
                raise UserError(f"{cause}, so it can promise no precision here. {remedy}")
            return Policy(caveat=f"{cause}, so these answers have no confidence. {remedy}")
        if precision is None:
            return Policy(calibration)
        promise = calibration.promise(precision)
        return Policy(calibration, promise, promise.caveat)

    def _misuse(self, then: Retrieval | None, now: Retrieval | None) -> str | None:
        if then is None:
            return "on questions with their own passages, without --corpus" if now else None
        if now is None:
            return "on passages from a corpus (--corpus)"
        for kind in ("embedder", "reranker"):
            used, name, named = (
                getattr(then, kind),
                getattr(then, f"{kind}_name"),
                getattr(now, kind),
            )
            # A name on the hub without a commit stands for any.
            if used not in (named, named and named.partition("@")[0]):
                return f"with --{kind} {name}" if used else f"without {_ONE[kind]}"
        return f"with --passages {then.passages}" if then.passages != now.passages else None

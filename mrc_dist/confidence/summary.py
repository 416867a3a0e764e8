"""A calibration in words and as a table, for the terminal and the report."""

from mrc_dist.confidence.calibration import Calibration
from mrc_dist.confidence.evidence import left_out

_PRECISIONS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def precision_table(calibration: Calibration) -> tuple[list[str], list[list[str]]]:
    """Headers and rows."""
    rows = []
    for precision in _PRECISIONS:
        _, point, caveat = calibration.promise(precision)
        if point is None:
            rows.append([f"{precision:g}", "", "0%", "", "out of reach"])
        else:
            shares = [f"{point.coverage:.0%}", f"{point.precision:.0%}"]
            remark = "too few to promise" if caveat else ""
            rows.append([f"{precision:g}", f"{point.cut:.2f}", *shares, remark])
    return ["precision", "confidence from", "answered", "right", ""], rows


def described(calibration: Calibration) -> list[str]:
    fitted = f"Fitted on {calibration.questions:,} questions"
    if calibration.made:
        fitted += f", and on {calibration.made:,} of them asked again without their own document"
    if calibration.unanswerable:
        weight = f"Questions without an answer weigh {calibration.unanswerable:.0%}."
    else:
        weight = "None is marked as unanswerable, so expect less precision where some are."
    return [
        f"{fitted}. {weight}",
        *left_out(calibration.left_out),
        "Each question is judged by a fit on the others. The calibration error is "
        f"{calibration.error:.3f}.",
    ]

"""`mrc export`."""

from typing import Annotated, Literal

import typer

from mrc_dist.cli.options import Trained, Trust
from mrc_dist.cli.text import counted, note
from mrc_dist.errors import UserError


def export(
    model: Trained,
    folder: Annotated[str, typer.Argument(help="A new folder.")],
    kind: Annotated[
        Literal["mrc", "onnx", "transformers"],
        typer.Option(
            "--format",
            help="mrc is a copy. onnx answers without torch. transformers loads in that library.",
        ),
    ] = "mrc",
    int8: Annotated[
        bool, typer.Option("--int8", help="For onnx: smaller and faster, and a little less exact.")
    ] = False,
    trust_code: Trust = False,
) -> None:
    """Write a model or an ensemble, without the data that it was trained and scored on."""
    from mrc_dist.confidence.calibration import calibration_of
    from mrc_dist.exports import to_mrc
    from mrc_dist.exports.destination import require_empty
    from mrc_dist.saved_models.origins import has_its_members, pinned

    if int8 and kind != "onnx":
        raise UserError("--int8 needs --format onnx.")
    require_empty(folder)
    model = str(pinned(model))
    if (calibration := calibration_of(model)) and not has_its_members(model):
        calibration = None
        note("Its calibration is left out, since it was fitted on other members.")
    if kind == "mrc":
        note(_exported(to_mrc.export([model], folder, calibration), folder))
    elif kind == "onnx":
        from mrc_dist.exports import to_onnx

        differences = to_onnx.export(model, folder, int8, trust_code, calibration)
        note(_exported(len(differences), folder))
        most = max(differences)
        note(f"On made-up questions, its probabilities differ from torch's by {most:.1g} at most.")
        if int8:
            note("To see what int8 costs on your own, use `mrc predict` and `mrc evaluate`.")
    else:
        from mrc_dist.exports import to_transformers

        auto_class = to_transformers.export(model, folder)
        note(f"{_exported(1, folder)} {auto_class} loads it, and gives the same outputs.")
        if calibration:
            note("Its calibration is left out, since transformers has no place for one.")


def _exported(count: int, folder: str) -> str:
    return f"Exported {counted(count, 'model')} to {folder}."

"""`mrc export`."""

from typing import Annotated, Literal

import typer

from mrc_dist.cli import options
from mrc_dist.cli.text import counted, note
from mrc_dist.errors import UserError


def export(
    model: options.Trained,
    folder: Annotated[str, typer.Argument(help="A new folder.")],
    kind: Annotated[
        Literal["mrc", "onnx", "transformers"] | None,
        typer.Option(
            "--format",
            help="mrc is a copy, and the default. onnx answers without torch, and is auto's "
            "default. transformers loads in that library.",
        ),
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="For onnx: smaller and faster, and a little less exact.")
    ] = False,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="For transformers: LoRA's adapter alone, for PEFT.")
    ] = False,
    reader: options.Reader = None,
    embedder: Annotated[str | None, typer.Option(help="Likewise, for its embedder.")] = None,
    reranker: Annotated[str | None, typer.Option(help="Likewise, for its reranker.")] = None,
    trust_code: options.Trust = False,
) -> None:
    """Write a model or an ensemble, without the data that it was trained and scored on."""
    from mrc_dist.confidence.calibration import calibration_of
    from mrc_dist.exports import to_mrc
    from mrc_dist.exports.destination import require_empty
    from mrc_dist.saved_models.auto import names_auto
    from mrc_dist.saved_models.origins import has_its_members, pinned

    kind = kind or ("onnx" if names_auto(model) else "mrc")
    if int8 and kind != "onnx":
        raise UserError("--int8 needs --format onnx.")
    if adapter and kind != "transformers":
        raise UserError("--adapter needs --format transformers.")
    require_empty(folder)
    if names_auto(model):
        _export_auto(model, folder, kind, int8, trust_code, reader, embedder, reranker)
        return
    if reader or embedder or reranker:
        raise UserError("Only an export of auto holds a --reader, an --embedder or a --reranker.")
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

        auto_class = to_transformers.export(model, folder, adapter)
        note(f"{_exported(1, folder)} {auto_class} loads it, and gives the same outputs.")
        if calibration:
            note("Its calibration is left out, since transformers has no place for one.")


def _export_auto(
    model: str, folder: str, kind: str, int8: bool, trust_code: bool, *replacing: str | None
) -> None:
    from mrc_dist.auto.model import Auto
    from mrc_dist.exports import of_auto
    from mrc_dist.saved_models.origins import Name, needs_torch, origins_of

    if kind == "transformers":
        raise UserError("auto is several models. Export them to transformers one by one.")

    def export_part(name: Name, target: str) -> None:
        if kind == "mrc" or not (int8 or needs_torch(origins_of(name))):
            of_auto.copied(name, target)
        else:
            from mrc_dist.exports import to_onnx

            to_onnx.export(name, target, int8, trust_code)

    auto = Auto(model, replacing[0], trust_code=trust_code)
    parts, calibration = auto.parts.replaced(*replacing), auto.calibration
    if calibration and (any(replacing) or auto.misuse):
        calibration = None
        note("Its calibration is left out, since it was fitted on other models.")
    note(_exported(of_auto.export(parts, auto.fit, calibration, folder, export_part), folder))


def _exported(count: int, folder: str) -> str:
    return f"Exported {counted(count, 'model')} to {folder}."

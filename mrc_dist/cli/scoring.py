"""The commands that report on finished or running work."""

from typing import Annotated

import typer

from mrc_dist.cli.options import Columns, Json, Skip, columns_of
from mrc_dist.errors import UserError

_Encoding = Annotated[str, typer.Option(help="That of the references.")]
_Task = Annotated[str | None, typer.Option(help="By default, told from the files.")]


def compare(
    a: Annotated[
        str, typer.Argument(help="An experiment's output, a cell's folder, or a predictions file.")
    ],
    b: Annotated[str, typer.Argument(help="Another, which answers the same questions.")],
    references: Annotated[
        list[str] | None, typer.Argument(help="For two files: the questions, with their answers.")
    ] = None,
    as_json: Json = False,
    encoding: _Encoding = "utf-8",
    skip_bad_records: Skip = False,
    task: _Task = None,
    columns: Columns = None,
) -> None:
    """Show whether B is better than A, and on which questions."""
    from mrc_dist.cli import showing
    from mrc_dist.evaluation import comparing_files, comparing_outputs
    from mrc_dist.evaluation.scoring import Scoring

    show = showing.show_json if as_json else showing.show_comparison
    if references:
        scoring = Scoring(references, encoding, skip_bad_records, columns_of(columns) or {})
        show(comparing_files.compare(a, b, scoring, task))
    elif task or columns or skip_bad_records or encoding != "utf-8":
        raise UserError("That option is for reading references. Name them after A and B.")
    else:
        show(comparing_outputs.compare(a, b))


def evaluate(
    predictions: Annotated[str, typer.Argument(help="Our JSON lines, or a submission.")],
    references: Annotated[list[str], typer.Argument(help="The questions, with their answers.")],
    as_json: Json = False,
    encoding: _Encoding = "utf-8",
    skip_bad_records: Skip = False,
    task: _Task = None,
    columns: Columns = None,
) -> None:
    """Score predictions with the official metrics."""
    from mrc_dist.cli import showing
    from mrc_dist.evaluation.scoring import Scoring

    scoring = Scoring(references, encoding, skip_bad_records, columns_of(columns) or {})
    show = showing.show_json if as_json else showing.show_scores
    show(scoring.evaluate(predictions, task))


def status(
    folder: Annotated[str, typer.Argument(help="An experiment's output, or their parent.")],
    as_json: Json = False,
) -> None:
    """Show each run's state and progress, from any machine."""
    from mrc_dist.cli import showing
    from mrc_dist.reports.status import status as read_status

    if as_json:
        showing.show_json({"experiments": read_status(folder)})
    else:
        showing.show_status(read_status(folder))

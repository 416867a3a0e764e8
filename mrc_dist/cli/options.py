"""The arguments and options that several commands take."""

from typing import Annotated, cast

import typer

from mrc_dist.errors import UserError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Skip = Annotated[
    bool, typer.Option("--skip-bad-records", help="Count unreadable records instead of stopping.")
]
Trained = Annotated[
    str,
    typer.Argument(
        help="auto, which needs no training. Or the folder of a run, cell, experiment or export. "
        "Or a checkpoint that generates or has a QA head, as in deepset/roberta-base-squad2."
    ),
]
Others = Annotated[
    list[str] | None, typer.Option("--with", help="A further model to average with.")
]
Reader = Annotated[str | None, typer.Option(help="For auto: a model to take its reader's place.")]
Passages = Annotated[
    int | None, typer.Option(min=1, max=100, help="How many passages to read for a question.")
]
Embedder = Annotated[
    str | None,
    typer.Option(help="A model that adds search by meaning, or auto to have one picked."),
]
Reranker = Annotated[
    str | None,
    typer.Option(help="A selection model, a cross-encoder or auto, to choose the passages."),
]
Precision = Annotated[
    float | None,
    typer.Option(help="Withhold answers, so that about this share of the rest is right: 0.9, say."),
]
Encoding = Annotated[str, typer.Option(help="That of the files.")]
Corpus = Annotated[
    list[str] | None, typer.Option(help="Documents to take passages from. It may be repeated.")
]
TextEncoding = Annotated[str, typer.Option(help="That of the corpus.")]
Device = Annotated[str | None, typer.Option(help="By default, a GPU if there is one.")]
Trust = Annotated[
    bool, typer.Option("--trust-code", help="Run the code that comes with a custom model.")
]
Columns = Annotated[
    str | None, typer.Option(help='Your names for fields, as in {"question": "问题"}.')
]


def columns_of(text: str | None) -> dict[str, str] | None:
    from mrc_dist.config.values import read_value, resolved

    value = text and resolved(read_value(text, "--columns"), as_text=True)
    if value is not None and not isinstance(value, dict):
        raise UserError("""--columns takes a mapping, as in '{"question": "问题"}'.""")
    return cast(dict[str, str] | None, value)

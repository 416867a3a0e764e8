"""The commands. Each imports what it needs only when it runs, so that `--help` is instant."""

import errno
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

from mrc_dist.cli.text import plain
from mrc_dist.errors import Halted, UserError, disk_full_message, is_disk_full

app = typer.Typer(
    help="Train, ensemble and score reading-comprehension models. Start with: mrc run demo",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_CONFIGS = "CONFIG... [KEY=VALUE]..."
Configs = Annotated[
    list[str], typer.Argument(metavar=_CONFIGS, help="YAML files or recipes, then overrides.")
]
Inline = Annotated[bool, typer.Option("--inline", help="Work in this process, without Ray.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Skip = Annotated[
    bool, typer.Option("--skip-bad-records", help="Count unreadable records instead of stopping.")
]
Trained = Annotated[str, typer.Argument(help="The folder of a run, cell, experiment or export.")]
Device = Annotated[str | None, typer.Option(help="By default, a GPU if there is one.")]
Trust = Annotated[
    bool, typer.Option("--trust-code", help="Run the code that a model of someone's own holds.")
]
Columns = Annotated[
    str | None, typer.Option(help='Your names for fields, as in {"question": "问题"}.')
]


def _columns(text: str | None) -> dict[str, str] | None:
    from mrc_dist.config.loading import read_value

    value = text and read_value(text)
    if value is not None and not isinstance(value, dict):
        raise UserError("""--columns takes a mapping, as in '{"question": "问题"}'.""")
    return value


def _experiments(arguments: list[str]) -> Any:
    from mrc_dist.config.loading import load_experiments, split_arguments

    return load_experiments(*split_arguments(arguments))


@app.command()
def run(
    configs: Configs,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the plan.")] = False,
    inline: Inline = False,
) -> None:
    """Prepare, train, average and score. Run it again to continue."""
    experiments = _experiments(configs)
    from mrc_dist.cli import progress, tables

    if dry_run:
        from mrc_dist.checks.dry_run import forecast

        for planned in forecast(experiments, inline):
            tables.show_forecast(planned)
        return
    from mrc_dist.experiment.driver import run_experiments

    with progress.watching() as watcher:
        every = run_experiments(experiments, inline, watcher)
    for experiment, results in zip(experiments, every, strict=True):
        tables.show_results(experiment.config.output, results)
    if not all(cell["complete"] for results in every for cell in results["cells"]):
        _fail("Some runs failed. The same command tries them again.", 1)


@app.command()
def prepare(configs: Configs, inline: Inline = False) -> None:
    """Only write the shards, and say what was kept, repaired and dropped."""
    experiments = _experiments(configs)
    from mrc_dist.cli import progress
    from mrc_dist.experiment.driver import prepare_experiments

    with progress.watching(summaries_are_results=True) as watcher:
        prepare_experiments(experiments, inline, watcher)


@app.command()
def predict(
    model: Trained,
    files: Annotated[list[str], typer.Argument(help="Questions, with or without answers.")],
    output: Annotated[str, typer.Option("--output", "-o", help="Where to write JSON lines.")],
    others: Annotated[
        list[str] | None, typer.Option("--with", help="A further model to average with.")
    ] = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write the benchmark's official format.")
    ] = False,
    encoding: Annotated[str, typer.Option(help="That of the files.")] = "utf-8",
    columns: Columns = None,
    skip_bad_records: Skip = False,
    corpus: Annotated[
        str | None, typer.Option(help="A folder of text, for questions without passages.")
    ] = None,
    text_encoding: Annotated[str, typer.Option(help="That of the corpus.")] = "utf-8",
    device: Device = None,
    trust_code: Trust = False,
) -> None:
    """Answer questions with a trained run or ensemble."""
    from mrc_dist.inference.model import predict_files

    done = predict_files(
        model,
        files,
        output,
        submission=submission,
        encoding=encoding,
        columns=_columns(columns),
        others=others or [],
        skip_bad_records=skip_bad_records,
        corpus=corpus,
        text_encoding=text_encoding,
        device=device,
        trust_code=trust_code,
    )
    lines = [f"Wrote {done.records - done.skipped:,} answers to {output}."]
    lines += [f"  {count:,} {reason}" for reason, count in sorted(done.counts.items())]
    print(plain("\n".join(lines + [f"  {place}" for place in done.first_skipped])), file=sys.stderr)


@app.command()
def ask(
    model: Trained,
    question: str,
    paths: Annotated[list[str], typer.Argument(help="Text or Markdown files, or folders of them.")],
    top: Annotated[int, typer.Option(min=1, help="At most this many answers.")] = 3,
    min_probability: Annotated[float, typer.Option(min=0, max=1)] = 0.0,
    as_json: Json = False,
    encoding: Annotated[str, typer.Option(help="That of the files.")] = "utf-8",
    device: Device = None,
    trust_code: Trust = False,
) -> None:
    """Answer a question from your own files."""
    from mrc_dist.cli import tables
    from mrc_dist.inference.model import Model

    loaded = Model([model], device, trust_code=trust_code)
    found = loaded.ask(
        question, *paths, top=top, min_probability=min_probability, encoding=encoding
    )
    if as_json:
        tables.show_json(found)
        return
    tables.show_answers(found["answers"])
    for url, why in list(found["unread"].items())[:1]:
        said = f"{len(found['unread']):,} files were not read, such as {url}: {why}."
        print(plain(said), file=sys.stderr)


@app.command()
def export(model: Trained, folder: Annotated[str, typer.Argument(help="A new folder.")]) -> None:
    """Copy a model or an ensemble, without the data that it was trained and scored on."""
    from mrc_dist.artifacts.export import export as copy_models

    count = copy_models(model, folder)
    print(plain(f"Exported {count} model{'s' * (count > 1)} to {folder}."), file=sys.stderr)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="An experiment's output, or a cell's folder.")],
    b: Annotated[str, typer.Argument(help="Another, scored on the same dev set.")],
    as_json: Json = False,
) -> None:
    """Show whether B is better than A, and on which questions."""
    from mrc_dist.cli import tables
    from mrc_dist.reports.comparison import compare as differences

    (tables.show_json if as_json else tables.show_comparison)(differences(a, b))


@app.command()
def evaluate(
    predictions: Annotated[str, typer.Argument(help="Our JSON lines, or a submission.")],
    references: Annotated[list[str], typer.Argument(help="The questions, with their answers.")],
    as_json: Json = False,
    encoding: Annotated[str, typer.Option(help="That of the references.")] = "utf-8",
    skip_bad_records: Skip = False,
    task: Annotated[str | None, typer.Option(help="By default, told from the files.")] = None,
    columns: Columns = None,
) -> None:
    """Score predictions with the official metrics."""
    from mrc_dist.cli import tables
    from mrc_dist.inference.scoring import score_files

    scores = score_files(
        predictions, references, encoding, skip_bad_records, task, _columns(columns) or {}
    )
    (tables.show_json if as_json else tables.show_scores)(scores)


@app.command()
def status(
    folder: Annotated[str, typer.Argument(help="An experiment's output, or their parent.")],
    as_json: Json = False,
) -> None:
    """Show each run's state and progress, from any machine."""
    from mrc_dist.cli import tables
    from mrc_dist.reports.status import status as read_status

    (tables.show_json if as_json else tables.show_status)({"experiments": read_status(folder)})


@app.command()
def doctor(
    configs: Annotated[list[str] | None, typer.Argument(metavar=f"[{_CONFIGS}]")] = None,
) -> None:
    """Check the cluster, and train a config's model for two steps on each kind of node."""
    experiments = _experiments(configs) if configs else []
    from mrc_dist.checks.doctor import examine
    from mrc_dist.cli import tables

    if not tables.show_findings(examine(experiments)):
        raise typer.Exit(1)


def _fail(message: str, status: int) -> NoReturn:
    print(f"mrc: {plain(message)}", file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, prog_name="mrc")
    except UserError as error:
        _fail(str(error), 2)
    except Halted as error:
        _fail(str(error), 1)
    except OSError as error:
        if is_disk_full(error):
            _fail(disk_full_message(error), 1)
        mistake = isinstance(error, PermissionError | FileNotFoundError) or error.errno in (
            errno.EEXIST,
            errno.EISDIR,
            errno.ENOTDIR,
            errno.EROFS,
        )
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1 + mistake)

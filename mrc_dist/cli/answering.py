"""The commands that take a model."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_dist.cli.counts import count_lines, retrieval_warning, unread_lines
from mrc_dist.cli.messages import note
from mrc_dist.cli.options import (
    Columns,
    Corpus,
    Device,
    Encoding,
    Json,
    Others,
    Passages,
    Precision,
    Reranker,
    Skip,
    TextEncoding,
    Trained,
    Trust,
    columns_of,
)
from mrc_dist.cli.text import counted
from mrc_dist.errors import UserError

if TYPE_CHECKING:
    from mrc_dist.inference.model import Model
    from mrc_dist.prepare.conversion import Conversion
    from mrc_dist.retrieval.retriever import Retriever
    from mrc_dist.saved_models.origins import Name


def load_model(names: Sequence["Name"], device: str | None, trust_code: bool) -> "Model":
    from mrc_dist.inference.model import Model
    from mrc_dist.saved_models.origins import needs_torch

    if needs_torch(names):
        from mrc_dist.nn.devices import tune_cpu

        tune_cpu()
    return Model(names, device, trust_code)


def _note_unread(unread: Mapping[str, str]) -> None:
    for line in unread_lines(unread):
        note(line)


def open_retriever(
    model: "Model", paths: list[str], encoding: str, passages: int | None, reranker: str | None
) -> "Retriever | None":
    """Says which files of the corpus were not read."""
    retriever = model.retriever(paths, encoding, passages, reranker)
    if retriever:
        _note_unread(retriever.corpus.unread)
    return retriever


def _note_read(heading: str, done: "Conversion") -> None:
    lines = [heading, *count_lines(done.counts, done.records - done.skipped)]
    note("\n".join(lines + [f"  {place}" for place in done.first_skipped]))


def predict(
    model: Trained,
    files: Annotated[list[str], typer.Argument(help="Questions, with or without answers.")],
    output: Annotated[str, typer.Option("--output", "-o", help="Where to write JSON lines.")],
    others: Others = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write the benchmark's official format.")
    ] = False,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
    skip_bad_records: Skip = False,
    corpus: Corpus = None,
    text_encoding: TextEncoding = "utf-8",
    top: Annotated[int | None, typer.Option(min=1, help="Also list this many `answers`.")] = None,
    precision: Precision = None,
    passages: Passages = None,
    reranker: Reranker = None,
    device: Device = None,
    trust_code: Trust = False,
) -> None:
    """Answer files of questions with a model or an ensemble."""
    from mrc_dist import launch
    from mrc_dist.cli import progress
    from mrc_dist.inference.destination import destination
    from mrc_dist.inference.predicting import Predicting
    from mrc_dist.retrieval.corpus import readable_files
    from mrc_dist.store import patterns, storage

    renamed, urls = columns_of(columns), patterns.matching(files)
    if top and submission:
        raise UserError("A submission has one answer for each question. Leave out --top.")
    loaded = load_model([model, *(others or [])], device, trust_code)
    documents = (url for path in corpus or [] for url in readable_files(storage.resolve(path)))
    form = loaded.ensemble.task.files if submission else None
    target = destination(output, chain(urls, documents), form)
    retriever = open_retriever(loaded, corpus or [], text_encoding, passages, reranker)
    answering = loaded.answering(retriever, precision, top)
    if caveat := answering.policy.caveat:
        note(f"mrc: warning: {caveat}")
    predicting = Predicting(loaded.handle, answering, submission, skip_bad_records)
    records = partial(loaded.records, urls, encoding, renamed)
    count = sum(1 for _ in records())
    with closing(launch.launcher(inline=False)) as launcher, progress.answering(count) as advance:
        workers = launcher.workers if launch.in_cluster() else None
        done, withheld = predicting.write(records(), count, target, workers, advance)
    answers = done.records - done.skipped - withheld
    rest = f", and withheld {withheld:,}" if answering.policy.promise or withheld else ""
    _note_read(f"Wrote {counted(answers, 'answer')} to {output}{rest}.", done)


def ask(
    model: Trained,
    question: str,
    paths: Annotated[list[str], typer.Argument(help="Documents, or folders of them.")],
    top: Annotated[int, typer.Option(min=1, help="At most this many answers.")] = 3,
    min_probability: Annotated[float, typer.Option(min=0, max=1)] = 0.0,
    precision: Precision = None,
    others: Others = None,
    passages: Passages = None,
    reranker: Reranker = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    trust_code: Trust = False,
) -> None:
    """Answer a question from your own files."""
    from mrc_dist.cli import showing

    loaded = load_model([model, *(others or [])], device, trust_code)
    with warnings.catch_warnings(action="ignore"):  # the result holds the same caveat
        result = loaded.ask(
            question,
            *paths,
            top=top,
            min_probability=min_probability,
            precision=precision,
            encoding=encoding,
            passages=passages,
            reranker=reranker,
        )
    if "caveat" in result:
        note(f"mrc: warning: {result['caveat']}")
    if as_json:
        showing.show_json(result)
        return
    showing.show_answers(result["answers"])
    if "reason" in result:
        note(f"Reason: {result['reason']}.")
    _note_unread(result["unread"])


def calibrate(
    model: Trained,
    files: Annotated[list[str], typer.Argument(help="Questions with answers, not trained on.")],
    output: Annotated[str, typer.Option("--output", "-o", help="A new folder, for the model.")],
    others: Others = None,
    encoding: Encoding = "utf-8",
    columns: Columns = None,
    skip_bad_records: Skip = False,
    corpus: Corpus = None,
    text_encoding: TextEncoding = "utf-8",
    unanswerable: Annotated[
        float | None,
        typer.Option(
            help="The share of questions that the corpus will not answer; 0.25 by default."
        ),
    ] = None,
    passages: Passages = None,
    reranker: Reranker = None,
    device: Device = None,
    trust_code: Trust = False,
) -> None:
    """Write a model whose answers carry a confidence, and that takes --precision."""
    from mrc_dist.cli import progress, showing
    from mrc_dist.confidence.counting import UNANSWERABLE_SHARE
    from mrc_dist.exports import to_mrc
    from mrc_dist.exports.destination import require_empty
    from mrc_dist.saved_models.origins import identified, pinned
    from mrc_dist.store import patterns

    renamed, urls = columns_of(columns), patterns.matching(files)
    if unanswerable and not corpus:
        raise UserError("Unanswerable questions are made by withholding documents. Add --corpus.")
    if not 0 <= (share := UNANSWERABLE_SHARE if unanswerable is None else unanswerable) < 1:
        raise UserError(f"--unanswerable is a share below 1, such as 0.25, not {share:g}.")
    require_empty(output)
    import sklearn  # noqa: F401  (if it is missing, say so before the questions are read)

    from mrc_dist.inference import calibrating

    names = [pinned(name) for name in [model, *(others or [])]]
    before = [*map(identified, names)]
    loaded = load_model(names, device, trust_code)
    retriever = open_retriever(loaded, corpus or [], text_encoding, passages, reranker)
    records = partial(loaded.records, urls, encoding, renamed)
    calibration, done = calibrating.calibrate(
        loaded.ensemble, records, retriever, share, skip_bad_records, progress.answering, note
    )
    del loaded, records  # a checkpoint is loaded again to be saved
    if [*map(identified, names)] != before:
        raise UserError("The model changed while it was being calibrated. Nothing was written.")
    to_mrc.export(names, output, calibration)
    _note_read(f"Wrote the calibrated model to {output}.", done)
    for line in retrieval_warning(done.counts):
        note(line)
    showing.show_calibration(calibration)

"""The commands that take a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from mrc_dist.cli import options
from mrc_dist.cli.console import status
from mrc_dist.cli.counts import count_lines, retrieval_warning, unread_lines
from mrc_dist.cli.text import counted, note, warn
from mrc_dist.errors import UserError

if TYPE_CHECKING:
    from mrc_dist.inference.model import Answerer
    from mrc_dist.launch import Launcher
    from mrc_dist.prepare.conversion import Conversion
    from mrc_dist.retrieval.corpus import Doing
    from mrc_dist.retrieval.retriever import Retriever
    from mrc_dist.saved_models.origins import Name


def load_model(
    names: Sequence["Name"], reader: str | None, device: str | None, trust_code: bool
) -> "Answerer":
    from mrc_dist.auto.model import named
    from mrc_dist.saved_models.auto import single_models
    from mrc_dist.saved_models.origins import needs_torch, origins_of

    if needs_torch(origins_of(*single_models([*names, *([reader] if reader else [])]))):
        from mrc_dist.nn.devices import tune_cpu

        tune_cpu()
    return named(names, reader, device, trust_code)


def open_retriever(
    model: "Answerer",
    paths: list[str],
    encoding: str,
    passages: int | None,
    embedder: str | None,
    reranker: str | None,
    questions: Sequence[str] = (),
) -> "Retriever | None":
    """Says which files of the corpus were not read."""
    with _indexing() as where:
        retriever = model.retriever(
            paths, encoding, passages, embedder, reranker, questions, *where
        )
    if retriever:
        note(*unread_lines(retriever.corpus.unread))
    return retriever


@contextmanager
def _indexing() -> Iterator[tuple["Doing", "Launcher | None"]]:
    from mrc_dist import launch

    with launch.cluster_at_hand() as cluster, status() as doing:
        yield doing, cluster


def _note_read(heading: str, done: "Conversion") -> None:
    note(heading, *count_lines(done.counts, done.records - done.skipped))
    note(*(f"  {place}" for place in done.first_skipped))


def predict(
    model: options.Trained,
    files: Annotated[list[str], typer.Argument(help="Questions, with or without answers.")],
    output: Annotated[str, typer.Option("--output", "-o", help="Where to write JSON lines.")],
    others: options.Others = None,
    submission: Annotated[
        bool, typer.Option("--submission", help="Write the benchmark's official format.")
    ] = False,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    skip_bad_records: options.Skip = False,
    corpus: options.Corpus = None,
    text_encoding: options.TextEncoding = "utf-8",
    top: Annotated[int | None, typer.Option(min=1, help="Also list this many `answers`.")] = None,
    precision: options.Precision = None,
    passages: options.Passages = None,
    reader: options.Reader = None,
    embedder: options.Embedder = None,
    reranker: options.Reranker = None,
    device: options.Device = None,
    trust_code: options.Trust = False,
) -> None:
    """Answer files of questions with a model or an ensemble."""
    from mrc_dist import launch
    from mrc_dist.cli import progress
    from mrc_dist.inference.destination import destination
    from mrc_dist.inference.predicting import Predicting
    from mrc_dist.retrieval.corpus import readable_files
    from mrc_dist.store import patterns, storage

    renamed, urls = options.columns_of(columns), patterns.matching(files)
    if top and submission:
        raise UserError("A submission has one answer for each question. Leave out --top.")
    loaded = load_model([model, *(others or [])], reader, device, trust_code)
    documents = (url for path in corpus or [] for url in readable_files(storage.resolve(path)))
    form = loaded.files if submission else None
    target = destination(output, chain(urls, documents), form)
    retriever = open_retriever(
        loaded, corpus or [], text_encoding, passages, embedder, reranker, urls
    )
    answering = loaded.answering(retriever, precision, top)
    warn(answering.policy.caveat)
    predicting = Predicting(answering, submission, skip_bad_records)
    records = partial(loaded.records, urls, encoding, renamed)
    count = sum(1 for _ in records())
    with launch.cluster_at_hand() as cluster, progress.answering(count) as advance:
        workers = cluster.workers if cluster else None
        done, withheld = predicting.write(records(), count, target, workers, advance)
    answers = done.records - done.skipped - withheld
    rest = f", and withheld {withheld:,}" if answering.policy.promise or withheld else ""
    _note_read(f"Wrote {counted(answers, 'answer')} to {output}{rest}.", done)


def ask(
    model: options.Trained,
    question: str,
    paths: Annotated[list[str], typer.Argument(help="Documents, or folders of them.")],
    top: Annotated[int, typer.Option(min=1, help="At most this many answers.")] = 3,
    min_probability: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="By default, further answers must be plausible."),
    ] = None,
    precision: options.Precision = None,
    others: options.Others = None,
    passages: options.Passages = None,
    reader: options.Reader = None,
    embedder: options.Embedder = None,
    reranker: options.Reranker = None,
    as_json: options.Json = False,
    encoding: options.Encoding = "utf-8",
    device: options.Device = None,
    trust_code: options.Trust = False,
) -> None:
    """Answer a question from your own files."""
    from mrc_dist.cli import showing
    from mrc_dist.inference.searching import require_question

    loaded = load_model([model, *(others or [])], reader, device, trust_code)
    require_question(question, paths)
    record = loaded.asked(question)  # a model that cannot answer says so before the files are read
    with _indexing() as where:
        retriever = loaded.retriever(paths, encoding, passages, embedder, reranker, (), *where)
    result = loaded.answering(retriever, precision, top).ask(record, min_probability)
    warn(result.get("caveat"))
    if as_json:
        showing.show_json(result)
        return
    showing.show_answers(result["answers"])
    if "reason" in result:
        note(f"Reason: {result['reason']}.")
        showing.show_nearest(result["nearest"])
    note(*unread_lines(result["unread"]))


def passages(
    paths: Annotated[list[str], typer.Argument(help="Documents, or folders of them.")],
    question: Annotated[
        str | None, typer.Option(help="Show only the best passages for it.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, max=100, help="How many; 10 by default.")
    ] = None,
    embedder: options.Embedder = None,
    reranker: options.Reranker = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each.")] = False,
    encoding: options.Encoding = "utf-8",
    device: options.Device = None,
    trust_code: options.Trust = False,
) -> None:
    """Show what is read from your files, passage by passage, or what a search finds in them."""
    from mrc_dist.cli import showing
    from mrc_dist.inference.searching import TOP, Search, require_question

    if question is not None:
        require_question(question, paths)
    elif top or embedder or reranker:
        raise UserError("--top, --embedder and --reranker belong to a search. Add --question.")
    search = Search(device, trust_code)
    with _indexing() as where:
        corpus = search.corpus(paths, encoding, (), *where)
        retriever = search.over(corpus, top or TOP, embedder, reranker, *where)
    found = retriever.passages(question) if question else corpus.view.passages()
    showing.show_passages(found, as_json)
    if question and not found:
        note("No passage shares a word with the question.")
    note(*(f"Not read: {place}: {cause}." for place, cause in corpus.unread.items()))


def calibrate(
    model: options.Trained,
    files: Annotated[list[str], typer.Argument(help="Questions with answers, not trained on.")],
    output: Annotated[str, typer.Option("--output", "-o", help="A new folder, for the model.")],
    others: options.Others = None,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    skip_bad_records: options.Skip = False,
    corpus: options.Corpus = None,
    text_encoding: options.TextEncoding = "utf-8",
    unanswerable: Annotated[
        float | None,
        typer.Option(
            help="The share of questions that the corpus will not answer; 0.25 by default."
        ),
    ] = None,
    passages: options.Passages = None,
    reader: options.Reader = None,
    embedder: options.Embedder = None,
    reranker: options.Reranker = None,
    device: options.Device = None,
    trust_code: options.Trust = False,
) -> None:
    """Write a model whose answers carry a confidence, and that takes --precision."""
    from mrc_dist.auto.model import Auto
    from mrc_dist.cli import progress, showing
    from mrc_dist.confidence.counting import UNANSWERABLE_SHARE
    from mrc_dist.exports import of_auto, to_mrc
    from mrc_dist.exports.destination import require_empty
    from mrc_dist.saved_models.auto import names_auto, single_models
    from mrc_dist.saved_models.origins import identified, pinned
    from mrc_dist.settings import is_auto
    from mrc_dist.store import patterns

    renamed, urls = options.columns_of(columns), patterns.matching(files)
    if unanswerable and not corpus:
        raise UserError("Unanswerable questions are made by withholding documents. Add --corpus.")
    if not 0 <= (share := UNANSWERABLE_SHARE if unanswerable is None else unanswerable) < 1:
        raise UserError(f"--unanswerable is a share below 1, such as 0.25, not {share:g}.")
    require_empty(output)
    import sklearn  # noqa: F401  (if it is missing, say so before the questions are read)

    from mrc_dist.inference import calibrating

    names = [name if names_auto(name) else pinned(name) for name in [model, *(others or [])]]
    replacing = [one for one in (reader, embedder, reranker) if one and not is_auto(one)]
    watched = [*single_models([one for one in names if not is_auto(one)]), *replacing]
    before = [*map(identified, watched)]
    loaded = load_model(names, reader, device, trust_code)
    retriever = open_retriever(
        loaded, corpus or [], text_encoding, passages, embedder, reranker, urls
    )
    records = partial(loaded.records, urls, encoding, renamed)
    ensemble = loaded.answering(retriever, None).ensemble
    calibration, done = calibrating.calibrate(
        ensemble, records, retriever, share, skip_bad_records, progress.answering, note
    )
    write = partial(to_mrc.export, names, output, calibration)
    if isinstance(loaded, Auto):
        parts = loaded.parts_for(retriever).replaced(None, embedder, reranker)
        write = partial(of_auto.export, parts, loaded.fit, calibration, output)
    del loaded, ensemble, records, retriever  # a checkpoint is loaded again to be saved
    if [*map(identified, watched)] != before:
        raise UserError("The model changed while it was being calibrated. Nothing was written.")
    write()
    _note_read(f"Wrote the calibrated model to {output}.", done)
    if names_auto(model):
        note("It holds only the models for these documents' language.")
    note(*retrieval_warning(done.counts))
    showing.show_calibration(calibration)

"""`mrc serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from mrc_dist.cli import options
from mrc_dist.cli.answering import load_model, open_retriever
from mrc_dist.cli.text import note, warn
from mrc_dist.serving import MAX_BYTES, MAX_WAITING


def serve(
    model: options.Trained,
    paths: Annotated[
        list[str] | None, typer.Argument(help="Documents, or folders of them, for /ask.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the bearer token. Or set the variable MRC_TOKEN.")
    ] = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="A larger request gets 413.")] = MAX_BYTES,
    max_waiting: Annotated[
        int, typer.Option(min=1, help="A request that finds so many waiting gets 503.")
    ] = MAX_WAITING,
    feedback: Annotated[
        Path | None, typer.Option(help="A CSV file, to which the page adds what people mark.")
    ] = None,
    precision: options.Precision = None,
    others: options.Others = None,
    passages: options.Passages = None,
    reader: options.Reader = None,
    embedder: options.Embedder = None,
    reranker: options.Reranker = None,
    encoding: options.Encoding = "utf-8",
    device: options.Device = None,
    trust_code: options.Trust = False,
) -> None:
    """Answer questions over HTTP, and on a page for the browser."""
    from mrc_dist.serving import listening
    from mrc_dist.serving.app import create_app
    from mrc_dist.serving.feedback import FeedbackSheet
    from mrc_dist.serving.guard import checked_token
    from mrc_dist.serving.service import Service

    # On CPUs torch keeps up to 1,024 kernels, one for each shape, in two caches. Batches of
    # requests seldom repeat a shape, so memory would grow by hundreds of MB, and for nothing.
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16")
    given = token_file.read_text("utf-8-sig", "replace") if token_file else os.getenv("MRC_TOKEN")
    token = checked_token(given, str(token_file or "MRC_TOKEN"))
    with listening.listen(host, port, token) as listener:
        sheet = FeedbackSheet(feedback, paths or []) if feedback else None
        loaded = load_model([model, *(others or [])], reader, device, trust_code)
        retriever = open_retriever(loaded, paths or [], encoding, passages, embedder, reranker)
        service = Service(loaded, retriever, precision, max_waiting, sheet)
        app = create_app(service, token, max_bytes)
        warn(service.answering.policy.caveat)
        listening.run(app, listener, note, service.batcher.drain)

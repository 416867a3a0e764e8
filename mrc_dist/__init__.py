"""Distributed training for machine reading comprehension.

`run`, `load`, `evaluate` and `asgi_app` are the public API, with `mrc_dist.bases` for models of
your own. Every other submodule is internal and may change.
A mistake in a config or a file raises ValueError, with the message that `mrc` would print.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mrc_dist import libraries
from mrc_dist.serving import MAX_BYTES, MAX_WAITING

if TYPE_CHECKING:
    from fastapi import FastAPI

    from mrc_dist.inference.model import Answerer
    from mrc_dist.store.schemas import Results, Scores

__all__ = ["asgi_app", "evaluate", "load", "run"]
__version__ = "0.2.0"

# Otherwise torch sends some CUDA operators to Triton, which needs a C compiler at first use.
# torch reads this when it is imported.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
# Otherwise ONNX Runtime reports to Microsoft, from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def run(
    config: str | os.PathLike[str],
    overrides: Mapping[str, object] | None = None,
    *,
    inline: bool = False,
) -> Results:
    """Do what `mrc run` does, and return what results.json holds. `overrides` has dotted keys.

    A setting that does nothing, or a tracker that is down, gets a UserWarning.
    """
    libraries.require_for_training(inline)
    from mrc_dist.config.loading import load_experiments
    from mrc_dist.config.values import checked_size
    from mrc_dist.experiment.driver import run_experiments
    from mrc_dist.experiment.watcher import Quiet

    checked_size(dict(overrides or {}), "overrides")
    as_json = json.loads(json.dumps(dict(overrides or {}), default=os.fspath))
    (experiment,) = load_experiments([os.fspath(config)], as_json)
    for warning in experiment.warnings:
        warnings.warn(warning, stacklevel=2)
    (results,) = run_experiments([experiment], inline, watcher := Quiet())
    for warning in watcher.warnings:
        warnings.warn(warning, stacklevel=2)
    return results


@libraries.explained()
def load(
    model: str | os.PathLike[str],
    *,
    reader: str | os.PathLike[str] | None = None,
    device: str | None = None,
    trust_code: bool = False,
) -> Answerer:
    """For `predict`, `ask` and `search`: "auto", a model of ours, or a checkpoint.

    That must generate or have a QA head, and may be on the hub, as "deepset/roberta-base-squad2"
    is. `reader` takes the place of auto's own. By default the model uses a GPU if it can.
    """
    from mrc_dist.auto.model import named

    return named([model], reader, device, trust_code)


@libraries.explained()
def evaluate(
    predictions: str | os.PathLike[str],
    *references: str | os.PathLike[str],
    encoding: str = "utf-8",
    task: str | None = None,
) -> Scores:
    """What `mrc evaluate --json` prints."""
    from mrc_dist.evaluation.scoring import Scoring

    files = [os.fspath(reference) for reference in references]
    return Scoring(files, encoding, False, {}).evaluate(os.fspath(predictions), task)


@libraries.explained()
def asgi_app(
    model: Answerer,
    *paths: str | os.PathLike[str],
    token: str | None = None,
    precision: float | None = None,
    passages: int | None = None,
    embedder: str | os.PathLike[str] | None = None,
    reranker: str | os.PathLike[str] | None = None,
    encoding: str = "utf-8",
    feedback: str | os.PathLike[str] | None = None,
    max_bytes: int = MAX_BYTES,
    max_waiting: int = MAX_WAITING,
) -> FastAPI:
    """What `mrc serve` runs, for a model from `load`. Give a token unless it is on loopback."""
    from mrc_dist.serving.app import create_app
    from mrc_dist.serving.feedback import FeedbackSheet
    from mrc_dist.serving.guard import checked_token
    from mrc_dist.serving.service import Service

    token = checked_token(token, "token=")
    sheet = FeedbackSheet(feedback, paths) if feedback else None
    retriever = model.retriever(paths, encoding, passages, embedder, reranker)
    return create_app(Service(model, retriever, precision, max_waiting, sheet), token, max_bytes)

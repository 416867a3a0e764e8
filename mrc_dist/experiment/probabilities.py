"""A finished run's probabilities, made again from its model when they are of no use."""

import os
from contextlib import ExitStack

from mrc_dist.errors import damaged
from mrc_dist.saved_models.origins import Origin
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import RunFolder
from mrc_dist.store.schemas import NO_CHECKSUM
from mrc_dist.tasks import task_named
from mrc_dist.tasks.schema import EvalExample, Probabilities


def usable(
    run: RunFolder, split: str, questions: Dataset[EvalExample], assets: str
) -> Dataset[Probabilities]:
    """The run's probabilities for exactly these questions."""
    folder = run.probabilities(split)
    error = damage_in(folder)
    if error is None:
        stored = Dataset[Probabilities](folder)
        answers = stored.manifest["answers"]
        if answers == questions.manifest["index_sha256"]:
            return stored
        # Without a checksum, they are trusted for questions as old, or if they cannot be remade.
        are_as_old = NO_CHECKSUM in questions.manifest["files"].values()
        may_fit = answers == NO_CHECKSUM and len(stored) == len(questions)
        if may_fit and (are_as_old or not run.has_model()):
            return stored
    if not run.has_model():
        raise damaged(error.url if error else folder, run.train_again)
    _predict(run, split, questions, assets)
    return Dataset[Probabilities](folder)


def _predict(run: RunFolder, split: str, questions: Dataset[EvalExample], prepared: str) -> None:
    """Computing as the run did, so that the same machine gives the same bits.

    The run's scores follow, since other code may have read the questions otherwise.
    """
    import torch

    from mrc_dist.nn.devices import choose_device, tune_cpu
    from mrc_dist.saved_models.loading import opened
    from mrc_dist.training.evaluation import Evaluator
    from mrc_dist.training.ranks import Ranks

    result = run.result.read()
    assert result is not None
    tune_cpu()
    torch.set_num_threads(min(result["hardware"]["threads"], os.cpu_count() or 1))
    device = choose_device(None if result["hardware"]["gpu"] else "cpu")
    with ExitStack() as stack:
        model = stack.enter_context(opened(Origin(run.model, is_pretrained=False), trust_code=True))
        config, assets, forward = model.config, model.assets, model.forward_on(device)
        if storage.exists(f"{prepared}/{layout.CORPUS}"):  # which no model holds
            assets = stack.enter_context(storage.local_copy(prepared))
        collator = task_named(config.task).collator(config, assets)
        evaluate = Evaluator(config, collator, assets, forward, Ranks(0, 1, device))
        storage.remove(run.probabilities(split))
        scores = evaluate(questions, lambda: None, run.probabilities(split)).scores
    if scores and split in schemas.SCORED_SPLITS:
        result[split] = scores
        run.result.write(result)

"""A finished run's probabilities, made again from its model when they are of no use."""

import os
from functools import partial
from itertools import islice

from mrc_dist.errors import damaged
from mrc_dist.evaluation.tally import Tally
from mrc_dist.inference.member import Member, stored_member
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in
from mrc_dist.shards.writer import ShardWriter
from mrc_dist.store import layout, schemas, storage
from mrc_dist.tasks import task_named
from mrc_dist.tasks.schema import EvalExample, Probabilities


def folder_of(run_folder: str, split: str) -> str:
    return f"{run_folder}/{layout.PROBABILITIES}/{split}"


def has_model(run_folder: str) -> bool:
    return bool(storage.names(f"{run_folder}/{layout.MODEL}"))


def usable(run_folder: str, split: str, questions: Dataset[EvalExample]) -> Dataset[Probabilities]:
    """The run's probabilities for exactly these questions."""
    folder = folder_of(run_folder, split)
    error = damage_in(folder)
    if error is None:
        stored = Dataset[Probabilities](folder)
        if "answers" in stored.manifest:
            fits = stored.manifest["answers"] == questions.manifest["index_sha256"]
        else:  # an early release's, which fit what that release prepared and perhaps no more
            fits = "files" not in questions.manifest or not has_model(run_folder)
        if fits and len(stored) == len(questions):
            return stored
    if not has_model(run_folder):
        raise damaged(error.url if error else folder, layout.train_again(run_folder))
    _predict(run_folder, split, questions)
    return Dataset[Probabilities](folder)


def _load(run_folder: str, hardware: schemas.Hardware) -> Member:
    """Computing as the run did, so that the same machine gives the same bits."""
    import torch

    from mrc_dist.nn.devices import choose_device, tune_cpu
    from mrc_dist.saved_models.weights import load_forward

    tune_cpu()
    torch.set_num_threads(min(hardware["threads"], os.cpu_count() or 1))
    runtime = partial(load_forward, device=choose_device(None if hardware["gpu"] else "cpu"))
    return stored_member(f"{run_folder}/{layout.MODEL}", runtime, trust_code=True)


def _predict(run_folder: str, split: str, questions: Dataset[EvalExample]) -> None:
    """The run's scores follow, since another release may have read the questions otherwise."""
    url = f"{run_folder}/{layout.RESULT}"
    result = storage.read_document(url, schemas.RunResult)
    assert result is not None
    member = _load(run_folder, result["hardware"])
    predict, tally = member.predictor(), Tally(task_named(member.config.task).scorer)
    tally.add_unreadable(questions.manifest["skipped"])
    folder = folder_of(run_folder, split)
    storage.remove(folder)
    writer, examples = ShardWriter(folder), iter(questions)
    while in_round := list(islice(examples, plan.EVALUATION_ROUND)):
        for example, probabilities in zip(in_round, predict(in_round), strict=True):
            writer.add({"id": example["id"], **probabilities})
            tally.add(member.decoder.decode(example, probabilities), example["reference"])
    if split in schemas.SCORED_SPLITS and (scores := tally.scores()):
        storage.write_document(url, {**result, split: scores})
    writer.finish(answers=questions.manifest["index_sha256"])

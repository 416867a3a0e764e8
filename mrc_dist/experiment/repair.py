"""Checks what an output holds, and makes again whatever can be made from what is left."""

from collections.abc import Iterable
from typing import cast

from mrc_dist.errors import Damaged, damaged
from mrc_dist.saved_models.folder import finish_model, made_from, save_questions, verify_model
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in
from mrc_dist.store import checksums, layout, storage
from mrc_dist.store.folders import OutputFolder, RunFolder, ShardsFolder, is_written
from mrc_dist.store.schemas import NO_CHECKSUM, RunResult
from mrc_dist.tasks.schema import Say
from mrc_dist.training.run import Run


def discard_damaged(folders: Iterable[str], say: Say) -> bool:
    """Whether any of these prepared folders was damaged. Without its manifest it is made anew."""
    discarded = False
    for folder in folders:
        if is_written(folder) and (error := damage_in(folder)):
            say(f"{error.url} is missing or damaged, so its folder is prepared again.")
            ShardsFolder(folder).manifest.remove()
            discarded = True
    return discarded


def restore_results(output: OutputFolder, runs: Iterable[Run], say: Say) -> None:
    """Put back each lost result.json of which results.json has a copy."""
    results = output.results.read_if_intact()
    cells = results["cells"] if results else []
    copies = {f"{output}/{entry['path']}": entry for cell in cells for entry in cell["runs"]}

    def restore(run: RunFolder) -> None:
        if run.result.read_if_intact():
            return
        copy = copies.get(run)
        if copy and copy["status"] == "done" and _is_of_this_training(copy, run):
            say(f"{run.result.url} is missing or damaged, so it is restored from {layout.RESULTS}.")
            run.result.write(cast(RunResult, {key: v for key, v in copy.items() if key != "path"}))
        elif run.result.exists() and _is_unfinished(run):
            run.result.remove()

    storage.read_each(restore, [run.folder for run in runs])


def _is_of_this_training(copy: RunResult, run: RunFolder) -> bool:
    """The user may since have deleted the run, to have it trained again."""
    log = copy["files"][layout.METRICS]  # its timings are those of one training
    if log != NO_CHECKSUM:
        return not checksums.damaged(run, {layout.METRICS: log})
    model = run.model.settings.read_if_intact()
    is_as_old = model is not None and NO_CHECKSUM in model["files"].values()
    return (is_as_old or run.result.exists()) and not _is_unfinished(run)


def _is_unfinished(run: RunFolder) -> bool:
    """So its result only told of a failure, or its checkpoint gives the result again."""
    return run.has_checkpoint() or not storage.names(f"{run}/{layout.PROBABILITIES}")


def mend_run(run: Run, say: Say) -> Damaged | None:
    """Mend a finished run, but for its probabilities. Returns the damage that makes it useless."""
    try:
        result = run.folder.result.read(run.folder.train_again)
        if result and result["status"] == "done":
            _check_logs(run.folder, result, say)
            _mend_sample(run)
            if run.config.train.save_model:
                _mend_model(run, result, say)
    except Damaged as error:
        return error
    return None


def _check_logs(run: RunFolder, result: RunResult, say: Say) -> None:
    logs = {p: sha for p, sha in result["files"].items() if not p.startswith(f"{layout.MODEL}/")}
    for name in checksums.damaged(run, logs):
        say(str(damaged(f"{run}/{name}", f"Only the run's curves need it. {run.train_again}")))


def _mend_sample(run: Run) -> None:
    is_lost = run.config.data.draws_sample and not run.folder.sample.read_if_intact()
    if is_lost and (ids := Dataset[object](run.data.splits["train"]).manifest.get("sample")):
        run.folder.sample.write({"ids": ids})


def _mend_model(run: Run, result: RunResult, say: Say) -> None:
    """All but the weights is a copy of the assets and the settings."""
    url, remedy = run.folder.model, run.folder.train_again
    if not run.folder.has_model():  # perhaps to save room; its probabilities still count
        say(f"{url} is gone, so this run cannot predict. {remedy}")
        return
    try:
        verify_model(url)
    except Damaged as error:
        prefix = f"{layout.MODEL}/"
        trained = {
            path.removeprefix(prefix): sha256
            for path, sha256 in result["files"].items()
            if path.startswith(prefix)
        }
        weights = {layout.WEIGHTS: trained.pop(layout.WEIGHTS, "")}
        has_questions = trained.pop(layout.QUESTION_HASHES, None)
        trained.pop(layout.DEV_HASHES, None)
        if checksums.damaged(url, weights) or not made_from(run.data.assets, trained):
            raise damaged(error.url, remedy) from None
        say(f"{error.url} is missing or damaged, so it is made again.")
        with storage.local_copy(run.data.assets) as assets:
            if has_questions:
                weights |= save_questions(url, run.config, run.data.splits, assets)
            finish_model(url, run.config, assets, weights)

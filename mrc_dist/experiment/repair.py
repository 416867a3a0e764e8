"""Checks what an output holds, and makes again whatever can be made from what is left."""

from collections.abc import Callable, Iterable

from mrc_dist.errors import Damaged, damaged
from mrc_dist.reports.page import logged_losses
from mrc_dist.saved_models.folder import finish_model, made_from, save_questions, verify_model
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import damage_in
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.training.run import Run

Say = Callable[[str], None]


def discard_damaged(folders: Iterable[str], say: Say) -> bool:
    """Whether any of these prepared folders was damaged. Without its manifest it is made anew."""
    discarded = False
    for folder in folders:
        manifest = f"{folder}/{layout.MANIFEST}"
        if storage.exists(manifest) and (error := damage_in(folder)):
            say(f"{error.url} is missing or damaged, so its folder is prepared again.")
            storage.remove(manifest)
            discarded = True
    return discarded


def restore_results(output: str, runs: Iterable[Run], say: Say) -> None:
    """Put back each lost result.json of which results.json has a copy."""
    results = storage.read_if_intact(f"{output}/{layout.RESULTS}", schemas.Results)
    cells = results["cells"] if results else []
    copies = {f"{output}/{entry['path']}": entry for cell in cells for entry in cell["runs"]}

    def restore(run: Run) -> None:
        url, copy = f"{run.folder}/{layout.RESULT}", copies.get(run.folder)
        if storage.read_if_intact(url, schemas.RunResult):
            return
        names = storage.names(run.folder)
        if copy and copy["status"] == "done" and _is_of_this_training(copy, run.folder, names):
            say(f"{url} is missing or damaged, so it is restored from {layout.RESULTS}.")
            storage.write_document(url, {key: v for key, v in copy.items() if key != "path"})
        elif layout.RESULT in names and _is_unfinished(run.folder):
            storage.remove(url)

    storage.read_each(restore, runs)


def _is_of_this_training(copy: schemas.RunEntry, folder: str, names: list[str]) -> bool:
    """The user may since have deleted the run, to have it trained again."""
    if "files" not in copy:  # of a release without checksums, whose model shows that it finished
        settings = f"{folder}/{layout.MODEL}/{layout.MODEL_SETTINGS}"
        model = storage.read_if_intact(settings, schemas.ModelRecord)
        finished = layout.RESULT in names or (model is not None and "files" not in model)
        return finished and not _is_unfinished(folder)
    log = {layout.METRICS: copy["files"][layout.METRICS]}  # its timings are those of one training
    return not checksums.damaged(folder, log)


def _is_unfinished(folder: str) -> bool:
    """So its result only told of a failure, or its checkpoint gives the result again."""
    has_checkpoint = storage.names(f"{folder}/{layout.CHECKPOINTS}")
    return bool(has_checkpoint) or not storage.names(f"{folder}/{layout.PROBABILITIES}")


def mend_run(run: Run, say: Say) -> Damaged | None:
    """Mend a finished run, but for its probabilities. Returns the damage that makes it useless."""
    remedy = layout.train_again(run.folder)
    try:
        result = storage.read_document(f"{run.folder}/{layout.RESULT}", schemas.RunResult, remedy)
        if result and result["status"] == "done":
            _check_logs(run, result, say)
            _mend_sample(run)
            if run.config.train.save_model:
                _mend_model(run, result, say)
    except Damaged as error:
        return error
    return None


def _check_logs(run: Run, result: schemas.RunResult, say: Say) -> None:
    events = {p: sha for p, sha in result.get("files", {}).items() if p.startswith(layout.EVENTS)}
    lost = checksums.damaged(run.folder, events)
    if logged_losses(run.folder, result) is None:
        lost.append(layout.METRICS)
    for name in lost:
        remedy = f"Only the run's curves need it. {layout.train_again(run.folder)}"
        say(str(damaged(f"{run.folder}/{name}", remedy)))


def _mend_sample(run: Run) -> None:
    url = f"{run.folder}/{layout.SAMPLE}"
    if not run.config.data.draws_sample:
        return
    stored = storage.read_if_intact(url, schemas.SampleRecord)
    if not stored and (ids := Dataset[object](run.data.splits["train"]).manifest.get("sample")):
        storage.write_document(url, schemas.SampleRecord(ids=ids))


def _mend_model(run: Run, result: schemas.RunResult, say: Say) -> None:
    """All but the weights is a copy of the assets and the settings."""
    url, remedy = f"{run.folder}/{layout.MODEL}", layout.train_again(run.folder)
    if not storage.names(url):  # perhaps to save room; its probabilities still count
        say(f"{url} is gone, so this run cannot predict. {remedy}")
        return
    try:
        verify_model(url)
    except Damaged as error:
        prefix = f"{layout.MODEL}/"
        trained = {
            path.removeprefix(prefix): sha256
            for path, sha256 in result.get("files", {}).items()
            if path.startswith(prefix)
        }
        weights = {layout.WEIGHTS: trained.pop(layout.WEIGHTS, "unknown")}
        has_questions = trained.pop(layout.QUESTION_HASHES, None)
        trained.pop(layout.DEV_HASHES, None)
        if checksums.damaged(url, weights) or not made_from(run.data.assets, trained):
            raise damaged(error.url, remedy) from None
        say(f"{error.url} is missing or damaged, so it is made again.")
        with storage.local_copy(run.data.assets) as assets:
            if has_questions:
                weights |= save_questions(url, run.config, run.data.splits, assets)
            finish_model(url, run.config, assets, weights)

"""One rank's work on one run: set up or continue, train, then store the model and its answers."""

import functools
import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import torch
import yaml

from mrc_dist.errors import RunError
from mrc_dist.nn.devices import keep_freed_memory, tune_products
from mrc_dist.nn.recurrent import choose_kernels
from mrc_dist.nn.tensor_files import open_tensors
from mrc_dist.saved_models.weights import fitting_start, save_model, start_from
from mrc_dist.shards.cache import BlockCache
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.verification import naming_lost_assets, verify
from mrc_dist.store import checksums, layout, schemas, storage
from mrc_dist.tasks import network_for, task_named
from mrc_dist.tasks.schema import EvalExample
from mrc_dist.text.vocabulary import VOCABULARIES
from mrc_dist.training import checkpoints, fragments
from mrc_dist.training.checkpoints import Checkpoint
from mrc_dist.training.engine import Engine
from mrc_dist.training.evaluation import Evaluator
from mrc_dist.training.provenance import provenance
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.reporter import Reporter
from mrc_dist.training.run import Ended, Progress, Report, Run
from mrc_dist.training.trainer import Trainer


def train(run: Run, ranks: Ranks, report: Report) -> Ended:
    try:
        with ExitStack() as stack:
            run.lease.check()
            reporter = stack.enter_context(closing(Reporter(run, report, ranks.leader)))
            reporter.update(Progress(run.name, "loading"))
            assets, _ = _local_assets(run.data.assets)
            with naming_lost_assets(run.data.assets, assets):
                trainer = _set_up(run, ranks, reporter, assets)
            stack.callback(trainer.engine.close)
            if not trainer.fit():
                reporter.flush()
                return Ended(run.name, "stopped")
            _finish(trainer, assets)
            return Ended(run.name, "done")
    except torch.OutOfMemoryError:
        message = (
            "The GPU's memory ran out. Raise resources.accumulation, or take more "
            "resources.workers with resources.zero_stage=3. `--dry-run` tells what would fit."
        )
        return Ended(run.name, "failed", message)
    except Exception as error:
        logging.getLogger(__name__).exception("%s, rank %d", run.name, ranks.rank)
        return Ended.from_error(run, error)


@functools.lru_cache(maxsize=1)
def _local_assets(url: str) -> tuple[Path, object]:
    """Cached for the next run, as assets may hold an encoder. The context keeps the copy alive."""
    context = storage.local_copy(url)
    folder = context.__enter__()
    verify(url, folder)
    return folder, context


def _data_fingerprint(train: Dataset[EvalExample], assets: Path) -> str:
    vocabularies = [name for name in VOCABULARIES if (assets / name).exists()]
    words = checksums.of(str(assets), vocabularies)
    return storage.fingerprint([train.manifest["index_sha256"], words])


def _set_up(run: Run, ranks: Ranks, reporter: Reporter, assets: Path) -> Trainer:
    gc.collect()  # the engine of this worker's last run is held only by reference cycles
    config = run.config
    splits = config.model.uses_encoder and config.resources.stage_on(ranks.size) > 1
    keep_freed_memory(not splits and not getattr(config.model, "gradient_checkpointing", False))
    cache = BlockCache(storage.cache_folder("blocks"), int(config.resources.cache_gb * 1e9))
    datasets = {split: Dataset[EvalExample](url, cache) for split, url in run.data.splits.items()}
    collator = task_named(config.task).collator(config, assets)
    network = network_for(config, assets)
    data = _data_fingerprint(datasets["train"], assets)
    with _checkpoint(run, ranks, reporter) as checkpoint:
        if checkpoint and checkpoint.state.data not in ("", data):
            raise RunError(
                "Its checkpoint is of other training data than has now been prepared. Restore "
                f"the prepared data that it began with, or delete {run.folder} to start it again."
            )
        torch.manual_seed(run.seed)
        starts = config.train.init_from and not checkpoint
        model = network.build(pretrained=checkpoint is None, lazy=True)
        if starts and not config.model.generates:
            start_from(assets, model)
        tune_products(model)
        choose_kernels(model, config.resources.kernels, ranks.device)
        engine = Engine(model, network, config, ranks)
        if starts and config.model.generates:  # its weights had no memory until now
            with (assets / layout.START_WEIGHTS).open("rb") as file, fitting_start():
                engine.set_weights(open_tensors(file))
        forward = network.forward_on(engine.model, ranks.device)
        evaluator = Evaluator(config, collator, assets, forward, ranks, engine.infer)
        trainer = Trainer(run, ranks, collator, datasets, engine, evaluator, reporter)
        if checkpoint:
            trainer.restore(checkpoint)
        trainer.state.data = data
    reporter.open(trainer.checkpoint())
    if checkpoint:
        reporter.send(f"continuing after step {trainer.state.step}")
    else:
        settings = config.flat() | {"seeds": run.seed}
        reporter.log(0, texts={"settings": yaml.safe_dump(settings, allow_unicode=True)})
    if splits and not engine.splits_layers:
        note = "this kind of encoder is not split by layer, so ZeRO saves no more than stage 1"
        reporter.send(note)
    reporter.update(Progress(run.name, "loading", trainer.state.step, trainer.schedule.steps))
    return trainer


@contextmanager
def _checkpoint(run: Run, ranks: Ranks, reporter: Reporter) -> Iterator[Checkpoint | None]:
    """The checkpoint to continue from. Only the leader's has tensors."""
    if not ranks.leader:
        yield ranks.broadcast(None)
        return
    with checkpoints.newest_valid(run.folder.checkpoints, reporter.send) as newest:
        ranks.broadcast(Checkpoint(newest.state, newest.counters) if newest else None)
        yield newest


def _finish(trainer: Trainer, assets: Path) -> None:
    """The result is written last: a run without one continues from its checkpoint."""
    run, state, reporter = trainer.run, trainer.state, trainer.reporter
    kept_step = state.step
    if trainer.keeps_best:
        assert state.best_step is not None
        kept_step = state.best_step
        trainer.engine.set_weights(trainer.best)
    result: schemas.RunResult = {
        "status": "done",
        "seed": run.seed,
        "steps": state.step,
        "kept_step": kept_step,
        "selected_on_dev": trainer.keeps_best,
        "examples": state.examples,
        "seconds": state.seconds,
        "workers": trainer.ranks.size,
    }
    for split, dataset in trainer.datasets.items():
        if split == "train":
            continue
        activity = f"predicting {split}"
        reporter.update(replace(reporter.progress, activity=activity, seconds_left=None))
        reporter.check()
        evaluation = trainer.evaluator(dataset, reporter.update, run.folder.probabilities(split))
        if evaluation.scores and split in schemas.SCORED_SPLITS:
            result[split] = evaluation.scores
        if split == "dev" and not (state.step and trainer.schedule.evaluates(state.step)):
            trainer.log_dev(evaluation)
    if not trainer.ranks.leader:
        if run.config.train.save_model:
            fragments.send_to_leader(trainer.engine.weights())
        return
    reporter.flush()
    logs = (n for n in storage.names(run.folder) if n.startswith((layout.METRICS, layout.EVENTS)))
    files = checksums.of(run.folder, logs)
    if run.config.train.save_model:
        weights = trainer.engine.weights()
        saved = save_model(run.folder.model, run.config, assets, run.data.splits, weights)
        files |= {f"{layout.MODEL}/{path}": sha256 for path, sha256 in saved.items()}
    if ids := trainer.datasets["train"].manifest.get("sample"):
        run.folder.sample.write({"ids": ids})
    tag = f"dev/{trainer.evaluator.scorer.metrics[0]}"
    curve = [(e["step"], e["scalars"][tag]) for e in state.history if tag in e.get("scalars", {})]
    if state.before and state.after:
        result["before"], result["after"] = state.before, state.after
    result = {**result, "dev_curve": curve, **provenance(run, trainer.ranks), "files": files}
    reporter.check()
    run.folder.result.write(result)
    run.folder.clean_up()

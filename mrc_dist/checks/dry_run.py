"""What `mrc run --dry-run` prints: the runs, where they will go, and what they need."""

import shutil
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mrc_dist import launch
from mrc_dist.config.loading import Experiment
from mrc_dist.experiment.monitoring.tracking import require_trackers
from mrc_dist.experiment.registry import Registry, folder_name, is_done
from mrc_dist.experiment.visibility import refuse_temporary_folders
from mrc_dist.launch.placement import Node, ResourceRequest, group_size, place, resolve_request
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.settings import Config, Flat
from mrc_dist.shards.dataset import Dataset
from mrc_dist.shards.format import encode
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.folders import is_written
from mrc_dist.tasks import network_for
from mrc_dist.tasks.custom import copy_code
from mrc_dist.tasks.inputs.settings import WordData
from mrc_dist.tasks.schema import Compute, Example
from mrc_dist.text import hub

if TYPE_CHECKING:
    from mrc_dist.checks.memory import Sizes

_SAMPLE = 100
_NO_VECTORS = {"vectors": "random"}
_TAR_MEMBER = 768  # a header, and on average half a block of padding


class Memory(NamedTuple):
    peak: float  # a worker's bytes
    ways: dict[int, list[Flat]]  # by a GPU's gigabytes: changes of settings with which it fits


@dataclass
class PlannedRun:
    path: str
    done: bool
    request: ResourceRequest
    facts: dict[str, str]  # to show, by name
    bytes_kept: float = 0
    bytes_while_training: float = 0
    memory: Memory | None = None
    addresses: list[str] = field(default_factory=list)  # empty if it must wait its turn


@dataclass
class DryRun:
    output: str
    runs: list[PlannedRun]
    missing: list[str]  # a message for each input that is not there
    prepared_bytes: float
    free_bytes: int | None

    @property
    def peak_bytes(self) -> float:
        waiting = [run for run in self.runs if not run.done]
        at_once = max(sum(bool(run.addresses) for run in waiting), 1)
        largest = sorted((run.bytes_while_training for run in waiting), reverse=True)
        return self.prepared_bytes + sum(r.bytes_kept for r in waiting) + sum(largest[:at_once])


def dry_run(experiments: Sequence[Experiment], inline: bool) -> list[DryRun]:
    """Writes nothing, and starts no Ray and no node."""
    require_trackers(experiments)
    with closing(launch.launcher(inline or not launch.has_cluster())) as launcher:
        return dry_run_on(launcher.capacity(), experiments, inline)


def dry_run_on(nodes: list[Node], experiments: Sequence[Experiment], inline: bool) -> list[DryRun]:
    total = sum(len(experiment.cells) * len(experiment.config.seeds) for experiment in experiments)
    plans = [
        _plan(e, resolve_request(e.config.resources, nodes, total, inline)) for e in experiments
    ]
    waiting = list(launch.taking_turns([[r for r in plan.runs if not r.done] for plan in plans]))
    for position, run in enumerate(waiting[:1] if inline else waiting):
        workers = group_size(nodes, run.request, len(waiting) - position)
        run.addresses, nodes = place(nodes, run.request, workers)
    return plans


def _plan(experiment: Experiment, request: ResourceRequest) -> DryRun:
    refuse_temporary_folders(experiment.config)
    registry, sizes = Registry(experiment), _Sizes()
    configs = [cell.config for cell in experiment.cells]
    missing = registry.inputs.missing(configs, experiment.from_recipes)
    runs = []
    for cell in experiment.cells:
        path, kept, temporary, memory = folder_name(cell.settings), 0.0, 0.0, None
        if not missing:
            placed = registry.place(cell)
            path, seed = placed.path, cell.config.seeds[0]
            preparation = Preparation(placed.cell.config, placed.files[seed], seed, placed.prepared)
            kept, temporary, memory = sizes.of_run(preparation, on_gpu=bool(request.gpus))
        paths = [layout.run_path(path, seed) for seed in cell.config.seeds]
        finished = storage.read_each(is_done, map(registry.output.run, paths))
        facts = _facts(cell.config, request)
        for path, done in zip(paths, finished, strict=True):
            runs.append(PlannedRun(path, done, request, facts, kept, temporary, memory))
    free = _free_bytes(registry.output)
    return DryRun(registry.output, runs, missing, sizes.prepared_bytes, free)


def _facts(config: Config, request: ResourceRequest) -> dict[str, str]:
    train, model = config.train, config.model
    bounds = f", but at least {train.min_steps:,} steps" if train.min_steps else ""
    if train.max_steps is not None:
        bounds += f", {'and' if bounds else 'but'} at most {train.max_steps:,} steps"
    return {
        "model": model.type,
        "encoder": str(config.flat()["model.encoder"]) if model.uses_encoder else "none",
        "learning rate": f"{train.lr:g}",
        "epochs": "none" if train.max_steps == 0 else f"{train.epochs}{bounds}",
        "workers": str(request),
    }


class _Sampled(NamedTuple):
    examples: list[Example]
    scale: float  # how many times larger the whole split is
    bytes: float  # of the whole split


class _Sizes:
    """Estimates from each split's first records."""

    def __init__(self) -> None:
        self.prepared_bytes = 0.0
        self._splits: dict[str, _Sampled] = {}
        self._models: dict[str, tuple[float, Sizes | None]] = {}
        self._assets: set[str] = set()  # that hold a pretrained network, and are counted

    def of_run(self, preparation: Preparation, on_gpu: bool) -> tuple[float, float, Memory | None]:
        """The bytes that a run keeps, those that its checkpoints take meanwhile, and its memory."""
        from mrc_dist.checks import memory

        config = preparation.config
        named = preparation.target.splits.keys() - {schemas.UNANSWERABLE}  # that is a third of dev
        splits = {split: self._split(preparation, split) for split in sorted(named)}
        train = splits.pop("train")
        key = repr([config.model, preparation.target.assets])
        if key not in self._models:
            self._models[key] = _measured(preparation, train)
        (weights, sizes), needed = self._models[key], None
        if sizes:
            plan, as_on_gpus = (memory.Plan.of(config, gpus) for gpus in (on_gpu, True))
            ways = {size: memory.ways_to_fit(sizes, as_on_gpus, size) for size in memory.GPUS}
            needed = Memory(memory.peak_bytes(sizes, plan), ways)
            if preparation.target.assets not in self._assets:
                self._assets.add(preparation.target.assets)
                self.prepared_bytes += memory.frozen_bytes(sizes, plan) or weights
            weights = memory.trained_bytes(sizes, plan)
        copies = 4 if config.train.keep == "best" else 3  # weights, Adam's two moments, the best
        # A question's probabilities take no more room than the question.
        kept = sum(split.bytes for split in splits.values())
        if config.train.save_model:
            kept += weights
        return kept, weights * copies * (config.train.keep_checkpoints + 1), needed

    def _split(self, preparation: Preparation, split: str) -> _Sampled:
        folder = preparation.target.splits[split]
        if folder not in self._splits and is_written(folder):
            prepared = Dataset[Example](folder)
            examples = list(islice(prepared, _SAMPLE))
            size: float = sum(shard["bytes"] for shard in prepared.manifest["shards"])
            self._splits[folder] = _Sampled(examples, len(prepared) / max(len(examples), 1), size)
        if folder not in self._splits:
            urls, data = preparation.urls(split), preparation.config.data
            read = preparation.task.files.records
            first = list(islice(preparation.records(urls), _SAMPLE))
            scale = sum(1 for url in urls for _ in read(url, data)) / max(len(first), 1)
            examples = list(preparation.convert(split, first)[0])
            members = (member for example in examples for member in encode(example).values())
            size = scale * sum(len(member) + _TAR_MEMBER for member in members)
            self._splits[folder] = _Sampled(examples, scale, size)
            self.prepared_bytes += size
        return self._splits[folder]


def _measured(preparation: Preparation, train: _Sampled) -> "tuple[float, Sizes | None]":
    """The bytes of a model for the sample, whose vocabulary is taken to grow by Heaps' law.

    One on a pretrained network has its sizes too.
    """
    import torch

    from mrc_dist.checks.memory import sizes_of

    config = preparation.config
    if isinstance(config.data, WordData):
        config = config.model_copy(update={"data": config.data.model_copy(update=_NO_VECTORS)})
    with storage.scratch() as folder, hub.quiet() if config.model.uses_encoder else nullcontext():
        preparer = preparation.task.preparer(config, None)
        preparer.make_assets(train.examples, Path(folder), Compute(with_weights=False))
        # The sizes are of the network beneath any adapters, and the sample has no teacher's labels.
        plain = {key: None for key in ("model.lora", "train.teacher") if key in config.flat()}
        config = config.from_flat(config.flat() | plain)
        if config.model.custom:
            copy_code(config.model, Path(folder))
        with torch.device("meta"):
            model = network_for(config, Path(folder)).build(pretrained=False, lazy=True)
        sizes = None
        if config.model.uses_encoder and "lora" in config.model.declared_keys:  # so it is trained
            collator = preparation.task.collator(config, Path(folder))
            sizes = sizes_of(model, [collator.collate([one], seed=0) for one in train.examples])
    tables = [layer for layer in model.children() if isinstance(layer, torch.nn.Embedding)]
    words = max((table.weight.numel() for table in tables), default=0)
    growth = (train.scale**0.5 - 1) * words
    return 4 * (sum(p.numel() for p in model.parameters()) + growth), sizes


def _free_bytes(output: str) -> int | None:
    if not storage.is_local(output):
        return None
    existing = next(path for path in (Path(output), *Path(output).parents) if path.exists())
    return shutil.disk_usage(existing).free

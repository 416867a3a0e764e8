"""experiment.json: which settings and data each cell folder of an output stands for."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from mrc_dist.config.builder import Cell, identifies
from mrc_dist.config.loading import Experiment
from mrc_dist.config.sweep import label
from mrc_dist.errors import Damaged, UserError
from mrc_dist.prepare import identity
from mrc_dist.prepare.files import Inputs, has_files_by_seed
from mrc_dist.prepare.identity import FilesByKey
from mrc_dist.settings import SHOTS, Config, Flat
from mrc_dist.store import layout, schemas, storage, upgrades
from mrc_dist.store.folders import OutputFolder, RunFolder
from mrc_dist.store.schemas import RegistryCell, RunResult
from mrc_dist.tasks import config_type

_LONGEST_NAME = 100  # characters
_LONGEST_NAME_BYTES = 240  # a file system takes 255, and a name may get a suffix
_THREADS = "data.vector_threads"
# What makes a cell the same cell: its settings by key, with hashes in place of file names.
_Identity = dict[str, object]


@dataclass(frozen=True)
class Placed:
    """A cell with its files found and its folder chosen."""

    cell: Cell
    files: dict[int, FilesByKey]  # by seed
    path: str  # within the output
    prepared: schemas.PreparedNames  # the registry's own, so `record` changes what is saved

    def record(self, seed: int, folders: Mapping[str, str]) -> None:
        """`folders` are those that the seed's run uses, by stage."""
        for stage, folder in folders.items():
            names = self.prepared.setdefault(str(seed), {}).setdefault(stage, [])
            if storage.name(folder) not in names:
                names.append(storage.name(folder))


class Registry:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.output = OutputFolder(storage.resolve(experiment.config.output))
        stored = self.output.read_registry()
        if stored is None:
            _refuse_foreign_files(self.output)
        self._stored = stored or {"cells": [], "inputs": {}, "unpinned": []}
        self._entries = self._stored["cells"]
        has_corpus = any(entry["files"].get("data.corpus") for entry in self._entries)
        without_sheets = not self._stored.setdefault("reads_sheets", not has_corpus)
        self.inputs = Inputs(self._stored["inputs"], self._stored["unpinned"], without_sheets)
        self._placed: set[str] = set()
        self._earlier = [(entry, _identity(entry)) for entry in self._entries]
        self._by_identity = {storage.fingerprint(known): old for old, known in self._earlier}
        self._paths = {entry["path"].lower() for entry in self._entries}
        self._known_paths = set(self._paths)

    def place(self, cell: Cell) -> Placed:
        """Find the cell's folder, or choose a new one. Raises if earlier runs conflict."""
        files = {seed: self.inputs.files(cell.config, seed) for seed in cell.config.seeds}
        gone = any(map(identity.any_gone, files.values()))
        config = self._with_earlier_threads(cell, gone)
        hashes, by_seed = identity.identities(files[config.seeds[0]]), {}
        if has_files_by_seed(config):  # the identity then holds the pattern, not these hashes
            by_seed = {str(seed): identity.identities(files[seed])["data.train"] for seed in files}
            del hashes["data.train"]
        entry: RegistryCell = {
            "settings": cell.settings,
            "swept": sorted(self.experiment.swept),
            "seeds": config.seeds,
            "config": config.flat(),
            "files": hashes,
            "train_by_seed": by_seed,
            "path": folder_name(cell.settings),
            "prepared": {},
        }
        known = _identity(entry)
        if old := self._by_identity.get(storage.fingerprint(known)):
            self._add_seeds(old, entry)
            entry = old
        else:
            self._refuse_a_change(entry, known)
            if entry["path"].lower() in self._paths:
                entry["path"] += f"-{storage.fingerprint(known)[:8]}"
            self._refuse_strangers(entry, files)
            self._refuse_a_foreign_folder(entry["path"])
            self._paths.add(entry["path"].lower())
            self._entries.append(entry)
        holds_work = self._holds_work(entry["path"], entry["seeds"])
        if holds_work and not old:  # its registry was lost
            entry["prepared"] = upgrades.unrecorded_names(entry, self.inputs.remembered)
        elif not (holds_work or gone):
            entry["prepared"] = {}
        return Placed(replace(cell, config=config), files, entry["path"], entry["prepared"])

    def runs(self) -> int:
        """How many runs this command and earlier ones have registered."""
        return sum(len(entry["seeds"]) for entry in self._entries)

    def save(self) -> None:
        self._stored["inputs"] = self.inputs.remembered
        self.output.registry_copy.write(self._stored)
        self.output.registry.write(self._stored)

    def _with_earlier_threads(self, cell: Cell, gone: bool) -> Config:
        """`auto` goes on with one thread of Word2Vec in an output that was begun with one."""
        config, flat = cell.config, cell.config.flat()
        if flat.get(_THREADS) != "auto" or _THREADS in cell.settings:
            return config
        if any(old["config"].get(_THREADS) == "auto" for old, _ in self._earlier):
            return config
        begun = (old for old, _ in self._earlier if old["config"].get(_THREADS) == 1)
        finished = self._finished(folder_name(cell.settings), config.seeds)  # if none is registered
        if any(gone or self._holds_work(old["path"], old["seeds"]) for old in begun) or any(
            result["config"].get(_THREADS) == 1 for _, _, result in finished
        ):
            return config.from_flat(flat | {_THREADS: 1})
        return config

    def _add_seeds(self, old: RegistryCell, new: RegistryCell) -> None:
        for seed, hashes in new["train_by_seed"].items():
            if old["train_by_seed"].get(seed, hashes) == hashes:
                continue
            if self._holds_work(old["path"], [int(seed)]):
                raise UserError(
                    f"{self.output} holds runs of other data: data.train has changed for "
                    f"seed {seed}. Choose another output."
                )
            old["prepared"].pop(seed, None)
        old["train_by_seed"] |= new["train_by_seed"]
        old["seeds"] = sorted({*old["seeds"], *new["seeds"]})
        self._placed.add(old["path"])

    def _refuse_a_change(self, entry: RegistryCell, new: _Identity) -> None:
        """A new cell may differ from the nearest earlier one only in swept keys."""
        while self._earlier:
            same_point = [e for e in self._earlier if e[0]["settings"] == entry["settings"]]
            candidates = []
            for old, known in same_point or self._earlier:
                swept = set() if same_point else _swept_keys(old, entry)
                changed = [k for k in known | new if known.get(k) != new.get(k)]
                candidates.append(([k for k in changed if k not in swept], old, known))
            changed, old, known = min(candidates, key=lambda candidate: len(candidate[0]))
            if not changed or old["path"] in self._placed:  # or a cell of this same command
                return
            if self._holds_work(old["path"], old["seeds"]):
                differences = "".join(f"\n  {_difference(key, old, entry)}" for key in changed)
                raise UserError(
                    f"{self.output} holds runs of other settings or data:{differences}\n"
                    "Choose another output, or sweep the key to keep both."
                )
            # Nothing is lost by correcting a setting before the first checkpoint.
            self._earlier.remove((old, known))
            self._entries.remove(old)
            self._paths.remove(old["path"].lower())
            self._by_identity.pop(storage.fingerprint(known), None)

    def _refuse_strangers(self, entry: RegistryCell, files: dict[int, FilesByKey]) -> None:
        """Runs that the registry has lost are taken up again only if they are this cell's."""
        for seed, folder, result in self._finished(entry["path"], entry["seeds"]):
            no_files = dict.fromkeys(files[seed])  # their paths do not count
            then = _settings(result["config"]) | no_files | result["data"]
            now = _settings(entry["config"]) | no_files | identity.provenance(files[seed])
            if changed := [key for key in then | now if then.get(key) != now.get(key)]:
                raise UserError(
                    f"{folder} is a run of other settings or data ({', '.join(changed)}). "
                    "Choose another output."
                )

    def _refuse_a_foreign_folder(self, path: str) -> None:
        """A cell's folder that no registry lists is ours only if a run of ours has been in it."""
        folder = f"{self.output}/{path}"
        there = [name for name in storage.names(folder) if name.startswith(layout.CELL_FILES)]
        runs = (RunFolder(f"{folder}/{name}") for name in filter(layout.is_run, there))
        has_begun = (run.result.read_if_intact() or run.progress.read_if_intact() for run in runs)
        if there and path.lower() not in self._known_paths and not any(has_begun):
            raise _foreign(folder, there[0])

    def _started(self, path: str, seeds: list[int]) -> dict[int, RunFolder]:
        there = {f"{path}/{name}" for name in storage.names(f"{self.output}/{path}")}
        paths = {seed: layout.run_path(path, seed) for seed in seeds}
        return {seed: self.output.run(run) for seed, run in paths.items() if run in there}

    def _finished(self, path: str, seeds: list[int]) -> Iterator[tuple[int, RunFolder, RunResult]]:
        for seed, folder in self._started(path, seeds).items():
            if (result := folder.result.read_if_intact()) and result["status"] == "done":
                yield seed, folder, result

    def _holds_work(self, path: str, seeds: list[int]) -> bool:
        return any(
            is_done(run) or run.has_checkpoint() for run in self._started(path, seeds).values()
        )


def _refuse_foreign_files(output: OutputFolder) -> None:
    """For a folder without a registry, which is otherwise the first to be written."""
    if not output.results.read_if_intact():
        for name in sorted({*storage.names(output)} & {*layout.OUTPUT_FILES}):
            if name != layout.THREADS or not output.threads.read_if_intact():
                raise _foreign(output, name)


def _foreign(folder: str, name: str) -> UserError:
    return UserError(f"{folder} holds another {name}. Choose another output, or move that away.")


def is_done(run: RunFolder) -> bool:
    """A run whose result is damaged counts as done, so that it is not trained again unasked."""
    try:
        result = run.result.read()
    except Damaged:
        return True
    return result is not None and result["status"] == "done"


def _swept_keys(old: RegistryCell, new: RegistryCell) -> set[str]:
    """With the keys whose files follow from a swept key."""
    swept = {*old["swept"], *new["swept"]}
    if "model.type" in swept:
        swept.add("model.code")
    if "data.shots" in swept:
        swept |= {key for key in new["files"] if SHOTS in str(new["config"].get(key))}
    return swept


def _settings(stored: Flat) -> _Identity:
    """The config is parsed again, so that a key added by a later release gets its default."""
    flat = config_type(str(stored["task"])).from_flat(stored).flat()
    return {key: value for key, value in flat.items() if identifies(key)}


def _identity(entry: RegistryCell) -> _Identity:
    return {**_settings(entry["config"]), **entry["files"]}


def _difference(key: str, old: RegistryCell, new: RegistryCell) -> str:
    was, now = (json.dumps(entry["config"].get(key), ensure_ascii=False) for entry in (old, new))
    if key == "model.code":
        return f"{key}: the source of {new['config']['model.type']} has changed"
    if key in old["files"] and key in new["files"]:
        before, after = ([file.partition(" ")[0] for file in e["files"][key]] for e in (old, new))
        if was == now and re.fullmatch("[0-9a-f]{40}", "".join(before)):
            name = str(old["config"][key]).partition("@")[0]
            return f"{key}: {now} has a new revision; to go on, set {key}={name}@{before[0]}"
        if key == "data.corpus" and sorted(before) == sorted(after):
            return f"{key}: a document in {now} has another name, and search reads names"
        if before == after:
            return f"{key}: {now} is read otherwise, because of its name or the files beside it"
    return f"{key}: the content of {now} has changed" if was == now else f"{key}: {was} → {now}"


def folder_name(settings: Flat) -> str:
    name = re.sub(r"[^\w.,=+-]+", "_", label(settings))[:_LONGEST_NAME]
    return name.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore") or "main"

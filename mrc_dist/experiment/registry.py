"""experiment.json: which settings and data each cell folder of an output stands for."""

import json
import re
from dataclasses import dataclass

from mrc_dist import layout, storage
from mrc_dist.config.loading import Cell, Experiment, identifies
from mrc_dist.config.sweep import label
from mrc_dist.errors import UserError
from mrc_dist.layout import RegistryCell
from mrc_dist.prepare.files import FilesByKey, Inputs, has_files_by_seed
from mrc_dist.settings import SHOTS, Flat
from mrc_dist.tasks import config_type

_LONGEST_NAME = 100
# What makes a cell the same cell: its settings by key, with hashes in place of file names.
_Identity = dict[str, object]


@dataclass(frozen=True)
class Placed:
    """A cell with its files found and its folder chosen."""

    cell: Cell
    files: dict[int, FilesByKey]  # by seed
    path: str  # within the output


class Registry:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.output = storage.resolve(experiment.config.output)
        stored = storage.read_document(f"{self.output}/{layout.REGISTRY}", layout.RegistryRecord)
        if stored is None and storage.exists(f"{self.output}/{layout.RESULTS}"):
            raise UserError(f"{self.output} holds another {layout.RESULTS}. Choose another output.")
        self.inputs = Inputs(dict(stored["inputs"]) if stored else {})
        self._entries = stored["cells"] if stored else []
        self._placed: set[str] = set()
        self._earlier = [(entry, _identity(entry)) for entry in self._entries]

    def place(self, cell: Cell) -> Placed:
        """Find the cell's folder, or choose a new one. Raises if earlier runs conflict."""
        config = cell.config
        files = {seed: self.inputs.files(config, seed) for seed in config.seeds}
        first = files[config.seeds[0]]
        hashes = {key: [file.sha256 for file in first[key]] for key in first}
        by_seed = {}
        if has_files_by_seed(config):  # the identity then holds the pattern, not these hashes
            by_seed = {str(seed): [f.sha256 for f in files[seed]["data.train"]] for seed in files}
            del hashes["data.train"]
        entry: RegistryCell = {
            "settings": cell.settings,
            "swept": sorted(self.experiment.swept),
            "seeds": config.seeds,
            "config": config.flat(),
            "files": hashes,
            "train_by_seed": by_seed,
            "path": folder_name(cell.settings),
        }
        identity = _identity(entry)
        for old, old_identity in self._earlier:
            if old_identity == identity:
                self._add_seeds(old, entry)
                return Placed(cell, files, old["path"])
        self._refuse_a_change(entry, identity)
        if any(other["path"].lower() == entry["path"].lower() for other in self._entries):
            entry["path"] += f"-{storage.fingerprint(identity)[:8]}"
        self._entries.append(entry)
        return Placed(cell, files, entry["path"])

    def runs(self) -> int:
        """How many runs this command and earlier ones have registered."""
        return sum(len(entry["seeds"]) for entry in self._entries)

    def save(self) -> None:
        content: layout.RegistryRecord = {"cells": self._entries, "inputs": self.inputs.remembered}
        storage.write_document(f"{self.output}/{layout.REGISTRY}", content)

    def _add_seeds(self, old: RegistryCell, new: RegistryCell) -> None:
        for seed, hashes in new["train_by_seed"].items():
            changed = old["train_by_seed"].get(seed, hashes) != hashes
            if changed and self._holds_work(old["path"], [int(seed)]):
                raise UserError(
                    f"{self.output} holds runs of other data: data.train has changed for "
                    f"seed {seed}. Choose another output."
                )
        old["train_by_seed"] |= new["train_by_seed"]
        old["seeds"] = sorted({*old["seeds"], *new["seeds"]})
        self._placed.add(old["path"])

    def _refuse_a_change(self, entry: RegistryCell, identity: _Identity) -> None:
        """A new cell may differ from the nearest earlier one only in swept keys."""
        while self._earlier:
            same_point = [e for e in self._earlier if e[0]["settings"] == entry["settings"]]
            candidates = []
            for old, known in same_point or self._earlier:
                swept = set() if same_point else _swept_keys(old, entry)
                changed = [k for k in known | identity if known.get(k) != identity.get(k)]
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

    def _holds_work(self, path: str, seeds: list[int]) -> bool:
        for seed in seeds:
            folder = f"{self.output}/{layout.run_path(path, seed)}"
            if is_done(folder) or storage.names(f"{folder}/{layout.CHECKPOINTS}"):
                return True
        return False


def is_done(run_folder: str) -> bool:
    result = storage.read_document(f"{run_folder}/{layout.RESULT}", layout.RunResult)
    return result is not None and result["status"] == "done"


def _swept_keys(old: RegistryCell, new: RegistryCell) -> set[str]:
    """With the keys whose files follow from a swept key."""
    swept = {*old["swept"], *new["swept"]}
    if "model.type" in swept:
        swept.add("model.code")
    if "data.shots" in swept:
        swept |= {key for key in new["files"] if SHOTS in str(new["config"].get(key))}
    return swept


def _identity(entry: RegistryCell) -> _Identity:
    """The config is parsed again, so that a key added by a later release gets its default."""
    flat = config_type(str(entry["config"]["task"])).from_flat(entry["config"]).flat()
    return {**{key: flat[key] for key in flat if identifies(key)}, **entry["files"]}


def _difference(key: str, old: RegistryCell, new: RegistryCell) -> str:
    was, now = (json.dumps(entry["config"].get(key), ensure_ascii=False) for entry in (old, new))
    if key == "model.code":
        return f"{key}: the source of {new['config']['model.type']} has changed"
    return f"{key}: the content of {now} has changed" if was == now else f"{key}: {was} → {now}"


def folder_name(settings: Flat) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", label(settings))[:_LONGEST_NAME] or "main"

"""experiment.json: which settings and data each cell folder of an output stands for."""

import json
import re
from dataclasses import dataclass
from typing import Any

from mrc_dist import storage
from mrc_dist.config.loading import Cell, Experiment, identifies
from mrc_dist.config.sweep import label
from mrc_dist.errors import UserError
from mrc_dist.layout import CHECKPOINTS, REGISTRY, RESULT, RESULTS, run_path
from mrc_dist.prepare.files import Files, Inputs, has_files_by_seed
from mrc_dist.settings import SHOTS
from mrc_dist.tasks import Task

_LONGEST_NAME = 100


@dataclass(frozen=True)
class Placed:
    """A cell with its files found and its folder chosen."""

    cell: Cell
    files: dict[int, Files]  # by seed
    path: str  # within the output


class Registry:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.output = storage.resolve(experiment.config.output)
        stored = storage.read_document(f"{self.output}/{REGISTRY}")
        if stored is None and storage.exists(f"{self.output}/{RESULTS}"):
            raise UserError(f"{self.output} holds another {RESULTS}. Choose another output.")
        self.inputs = Inputs(stored["inputs"] if stored else {})
        self._entries: list[dict[str, Any]] = stored["cells"] if stored else []
        self._placed: set[str] = set()
        self._earlier = [(entry, _identity(entry)) for entry in self._entries]

    def place(self, cell: Cell) -> Placed:
        """The folder that these settings and data already have, or a new one, or a refusal."""
        files = {seed: self.inputs.files(cell.config, seed) for seed in cell.config.seeds}
        hashes = [
            {key: [file.sha256 for file in found] for key, found in of_seed.items()}
            for of_seed in files.values()
        ]
        by_seed = {}
        if has_files_by_seed(cell.config):  # the pattern then stands for them in the identity
            by_seed = {
                str(seed): h.pop("data.train") for seed, h in zip(files, hashes, strict=True)
            }
        entry = {
            "settings": cell.settings,
            "swept": sorted(self.experiment.swept),
            "seeds": cell.config.seeds,
            "config": cell.config.flat(),
            "files": hashes[0],
            "train_by_seed": by_seed,
        }
        identity = _identity(entry)
        same = next((old for old, known in self._earlier if known == identity), None)
        if same:
            for seed, now in by_seed.items():
                changed = same["train_by_seed"].get(seed, now) != now
                if changed and self._holds_work(same | {"seeds": [int(seed)]}):
                    raise UserError(
                        f"{self.output} holds runs of other data: data.train has changed for "
                        f"seed {seed}. Choose another output."
                    )
            same["train_by_seed"] |= by_seed
            same["seeds"] = sorted({*same["seeds"], *cell.config.seeds})
            self._placed.add(same["path"])
            return Placed(cell, files, same["path"])
        self._refuse_a_change(entry, identity)
        path = folder_name(cell.settings)
        if any(other["path"].lower() == path.lower() for other in self._entries):
            path += f"-{storage.fingerprint(identity)[:8]}"
        self._entries.append(entry | {"path": path})
        return Placed(cell, files, path)

    def runs(self) -> int:
        """Of this command and of earlier ones."""
        return sum(len(entry["seeds"]) for entry in self._entries)

    def save(self) -> None:
        content = {"cells": self._entries, "inputs": self.inputs.remembered}
        storage.write_document(f"{self.output}/{REGISTRY}", content)

    def _refuse_a_change(self, entry: dict[str, Any], identity: dict[str, Any]) -> None:
        """A new cell must be an earlier one with other values for swept keys."""
        while self._earlier:
            namesakes = [e for e in self._earlier if e[0]["settings"] == entry["settings"]]
            candidates = []
            for old, known in namesakes or self._earlier:
                swept = set() if namesakes else {*old["swept"], *entry["swept"]}
                if "model.type" in swept:
                    swept.add("model.code")
                if "data.shots" in swept:
                    swept |= {k for k in entry["files"] if SHOTS in str(entry["config"].get(k))}
                changed = [k for k in known | identity if known.get(k) != identity.get(k)]
                candidates.append(([k for k in changed if k not in swept], old, known))
            changed, old, known = min(candidates, key=lambda candidate: len(candidate[0]))
            if not changed:
                return
            if old["path"] in self._placed:  # a cell of this very experiment
                return
            if self._holds_work(old):
                differences = "".join(f"\n  {_difference(key, old, entry)}" for key in changed)
                raise UserError(
                    f"{self.output} holds runs of other settings or data:{differences}\n"
                    "Choose another output, or sweep the key to keep both."
                )
            # Nothing is lost by correcting a setting before the first checkpoint.
            self._earlier.remove((old, known))
            self._entries.remove(old)

    def _holds_work(self, entry: dict[str, Any]) -> bool:
        for seed in entry["seeds"]:
            folder = f"{self.output}/{run_path(entry['path'], seed)}"
            result = storage.read_document(f"{folder}/{RESULT}") or {}
            if result.get("status") == "done" or storage.names(f"{folder}/{CHECKPOINTS}"):
                return True
        return False


def _identity(entry: dict[str, Any]) -> dict[str, Any]:
    """Checked again, so that a key added by a later release has its default on both sides."""
    flat = Task(entry["config"]["task"]).config_type.from_flat(entry["config"]).flat()
    return {key: value for key, value in flat.items() if identifies(key)} | entry["files"]


def _difference(key: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    was, now = (json.dumps(entry["config"].get(key), ensure_ascii=False) for entry in (old, new))
    if key == "model.code":
        return f"{key}: the source of {new['config']['model.type']} has changed"
    return f"{key}: the content of {now} has changed" if was == now else f"{key}: {was} → {now}"


def folder_name(settings: dict[str, Any]) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", label(settings))[:_LONGEST_NAME] or "main"

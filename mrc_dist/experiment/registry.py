"""experiment.json: which settings and data each cell folder of an output stands for."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mrc_dist.config.builder import Cell, identifies
from mrc_dist.config.loading import Experiment
from mrc_dist.config.sweep import label
from mrc_dist.errors import Damaged, UserError
from mrc_dist.prepare import identity
from mrc_dist.prepare.files import Inputs, corpus_pattern, filled, has_files_by_seed
from mrc_dist.prepare.identity import FilesByKey, InputFile
from mrc_dist.settings import SHOTS, Config, Flat
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.schemas import RegistryCell
from mrc_dist.tasks import config_type

_LONGEST_NAME = 100  # characters
_LONGEST_NAME_BYTES = 240  # a file system takes 255, and a name may get a suffix
_THREADS = "data.vector_threads"
_MARKS = (layout.RESULT, layout.PROGRESS)  # a run that has begun has one of these
# What makes a cell the same cell: its settings by key, with hashes in place of file names.
_Identity = dict[str, object]


@dataclass(frozen=True)
class Placed:
    """A cell with its files found and its folder chosen."""

    cell: Cell
    files: dict[int, FilesByKey]  # by seed
    path: str  # within the output
    reading_code: list[str]  # the versions whose prepared data its runs keep


class Registry:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.output = storage.resolve(experiment.config.output)
        stored = layout.read_registry(self.output)
        if stored is None:
            _refuse_foreign_files(self.output)
        self._entries = [_upgraded(entry, stored) for entry in stored["cells"]] if stored else []
        self.inputs = Inputs(stored["inputs"] if stored else {}, _known_by_name(self._entries))
        self._placed: set[str] = set()
        self._earlier = [(entry, _identity(entry)) for entry in self._entries]
        self._by_identity = {storage.fingerprint(known): old for old, known in self._earlier}
        self._paths = {entry["path"].lower() for entry in self._entries}
        self._known_paths = set(self._paths)

    def place(self, cell: Cell) -> Placed:
        """Find the cell's folder, or choose a new one. Raises if earlier runs conflict."""
        config = cell.config
        files = {seed: self.inputs.files(config, seed) for seed in config.seeds}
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
            "reading_code": [identity.UNRECORDED],  # if its folder turns out to hold runs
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
        keeps_data = gone or self._holds_work(entry["path"], entry["seeds"])
        earlier = entry["reading_code"] if keeps_data else []
        entry["reading_code"] = list(dict.fromkeys([*earlier, identity.reading_code(config.task)]))
        return Placed(replace(cell, config=config), files, entry["path"], entry["reading_code"])

    def runs(self) -> int:
        """How many runs this command and earlier ones have registered."""
        return sum(len(entry["seeds"]) for entry in self._entries)

    def save(self) -> None:
        content: schemas.RegistryRecord = {"cells": self._entries, "inputs": self.inputs.remembered}
        for name in (layout.REGISTRY_COPY, layout.REGISTRY):
            storage.write_document(f"{self.output}/{name}", content)

    def _with_earlier_threads(self, cell: Cell, gone: bool) -> Config:
        """`auto` continues an output that was begun on one thread, which was once the default."""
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
            changed = old["train_by_seed"].get(seed, hashes) != hashes
            if changed and self._holds_work(old["path"], [int(seed)]):
                raise UserError(
                    f"{self.output} holds runs of other data: data.train has changed for "
                    f"seed {seed}. Choose another output."
                )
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
        marks = (
            f"{folder}/{run}/{name}" for run in filter(layout.is_run, there) for name in _MARKS
        )
        if there and path.lower() not in self._known_paths and not any(map(_is_document, marks)):
            raise _foreign(folder, there[0])

    def _started(self, path: str, seeds: list[int]) -> list[int]:
        there = {f"{path}/{name}" for name in storage.names(f"{self.output}/{path}")}
        return [seed for seed in seeds if layout.run_path(path, seed) in there]

    def _finished(
        self, path: str, seeds: list[int]
    ) -> Iterator[tuple[int, str, schemas.RunResult]]:
        """The seed, folder and result of each run that is done."""
        for seed in self._started(path, seeds):
            folder = f"{self.output}/{layout.run_path(path, seed)}"
            result = storage.read_if_intact(f"{folder}/{layout.RESULT}", schemas.RunResult)
            if result and result["status"] == "done":
                yield seed, folder, result

    def _holds_work(self, path: str, seeds: list[int]) -> bool:
        for seed in self._started(path, seeds):
            folder = f"{self.output}/{layout.run_path(path, seed)}"
            if is_done(folder) or storage.names(f"{folder}/{layout.CHECKPOINTS}"):
                return True
        return False


def _refuse_foreign_files(output: str) -> None:
    """For a folder without a registry, which is otherwise the first to be written."""
    if not storage.read_if_intact(f"{output}/{layout.RESULTS}", schemas.Results):
        for name in sorted({*storage.names(output)} & {*layout.OUTPUT_FILES}):
            if name != layout.THREADS or not _is_document(f"{output}/{name}"):
                raise _foreign(output, name)


def _is_document(url: str) -> bool:
    return bool(storage.read_if_intact(url, dict))


def _foreign(folder: str, name: str) -> UserError:
    return UserError(f"{folder} holds another {name}. Choose another output, or move that away.")


def is_done(run_folder: str) -> bool:
    """A run whose result is damaged counts as done, so that it is not trained again unasked."""
    try:
        result = storage.read_document(f"{run_folder}/{layout.RESULT}", schemas.RunResult)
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


def _parsed(flat: Flat) -> Config:
    return config_type(str(flat["task"])).from_flat(flat)


def _settings(stored: Flat) -> _Identity:
    """The config is parsed again, so that a key added by a later release gets its default."""
    return {key: value for key, value in _parsed(stored).flat().items() if identifies(key)}


def _identity(entry: RegistryCell) -> _Identity:
    return {**_settings(entry["config"]), **entry["files"]}


def _known_by_name(entries: list[RegistryCell]) -> set[str]:
    """The encoders and teachers of which neither files nor a commit are recorded."""
    names = set()
    for entry in entries:
        config = _parsed(entry["config"])
        named = {"model.encoder": config.model.on_hub().get("encoder")}
        named["train.teacher"] = config.train.teacher
        names |= {name for key, name in named.items() if name and key not in entry["files"]}
    return names


def _upgraded(entry: RegistryCell, registry: schemas.RegistryRecord) -> RegistryCell:
    """The first releases knew a file by its hash alone. Its name then tells how it was read."""
    config = _parsed(entry["config"])
    if config.data.corpus:
        documents = registry["inputs"].get(corpus_pattern(config, entry["seeds"][0]), [])
        if entry["files"]["data.corpus"] == [sha256 for _, sha256, *_ in documents]:
            entry["files"]["data.corpus"] = [f"{d[1]} {storage.name(d[0])}" for d in documents]
    if "reading_code" in entry:
        return entry

    def identities(key: str, hashes: list[str], seed: int) -> list[str]:
        patterns = (filled(pattern, config, seed) for pattern in config.files()[key])
        matched = (InputFile(*file[:2]) for p in patterns for file in registry["inputs"].get(p, []))
        known = {file.sha256: identity.with_read_as(file, config).identity for file in matched}
        return [known.get(sha256, sha256) for sha256 in hashes]

    for key in entry["files"].keys() & identity.QUESTION_KEYS:
        entry["files"][key] = identities(key, entry["files"][key], entry["seeds"][0])
    for seed, hashes in entry["train_by_seed"].items():
        entry["train_by_seed"][seed] = identities("data.train", hashes, int(seed))
    return {**entry, "reading_code": [identity.UNRECORDED]}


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

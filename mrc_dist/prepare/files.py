"""Finds a cell's input files on the driver, and identifies them by their content."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from mrc_dist import storage
from mrc_dist.config.recipes import RECIPES
from mrc_dist.errors import UserError
from mrc_dist.layout import model_folders
from mrc_dist.retrieval.corpus import SUFFIXES
from mrc_dist.settings import SEED, SHOTS, Config


class File(NamedTuple):
    url: str
    sha256: str


_CORPUS = "/**"
FilesByKey = dict[str, list[File]]  # by config key


def patterns_of(config: Config, seed: int) -> dict[str, list[str]]:
    def filled(pattern: str) -> str:
        for name, value in {"%recipes%": RECIPES, SEED: seed, SHOTS: config.data.shots}.items():
            pattern = pattern.replace(name, str(value))
        return storage.resolve(pattern)

    patterns = {key: list(map(filled, given)) for key, given in config.files().items()}
    if "data.corpus" in patterns:
        patterns["data.corpus"] = [patterns["data.corpus"][0] + _CORPUS]
    for model in patterns.get("train.init_from", []):
        patterns["train.init_from"] = [f"{folder}/*" for folder in model_folders(model)]
    return patterns


def has_files_by_seed(config: Config) -> bool:
    return any(SEED in pattern for pattern in config.data.train)


def _corpus_files(pattern: str) -> list[str]:
    """Only what a corpus reads: other files may change under a run."""
    folder = pattern.removesuffix(_CORPUS)
    found = storage.stamps(folder) if storage.exists(folder) else {}
    return sorted(url for url in found if url.lower().endswith(SUFFIXES))


class Inputs:
    """`remembered` is what each pattern once matched.

    It stands in for files that are gone, so that a run continues from its prepared data after
    a large file of vectors has been deleted.
    """

    def __init__(self, remembered: Mapping[str, Sequence[tuple[str, str]]]) -> None:
        self.remembered = {p: [File(*file) for file in files] for p, files in remembered.items()}
        self._read: set[str] = set()

    def missing(self, configs: Iterable[Config]) -> list[str]:
        """A sentence for each pattern that matches nothing, and each needed key that is empty."""
        faults: dict[str, str] = {}
        keys: dict[str, str] = {}
        for config, seed in ((one, seed) for one in configs for seed in one.seeds):
            for key, patterns in patterns_of(config, seed).items():
                keys |= {pattern: key for pattern in patterns if pattern not in self.remembered}
                if not patterns and key == "data.train" and config.needs_training_data:
                    faults[key] = f"{key} is empty. Name its files: {key}=PATH."
        for pattern, key in keys.items():
            try:
                storage.matching([pattern])
            except UserError as error:
                faults[pattern] = f"{key}: {error}"
        return list(faults.values())

    def require(self, configs: Iterable[Config]) -> None:
        if faults := self.missing(configs):
            more = (
                f" --dry-run lists {len(faults) - 1} more such faults." if len(faults) > 1 else ""
            )
            raise UserError(faults[0] + more)

    def files(self, config: Config, seed: int) -> FilesByKey:
        files: FilesByKey = {}
        for key, patterns in patterns_of(config, seed).items():
            matched = (self._match(pattern, key == "data.corpus") for pattern in patterns)
            files[key] = list(dict.fromkeys(chain.from_iterable(matched)))
        return files

    def _match(self, pattern: str, corpus: bool) -> list[File]:
        if pattern not in self._read:
            self._read.add(pattern)
            urls = _corpus_files(pattern) if corpus else storage.glob(pattern)
            if urls:
                self.remembered[pattern] = [File(url, storage.digest(url)) for url in urls]
        return self.remembered[pattern]

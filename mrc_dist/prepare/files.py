"""Finds a cell's input files on the driver, and hashes each once."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from mrc_dist.config.recipes import RECIPES
from mrc_dist.documents.reading import SUFFIXES
from mrc_dist.errors import UserError
from mrc_dist.prepare.identity import (
    GONE,
    QUESTION_KEYS,
    FilesByKey,
    InputFile,
    hashed,
    is_sheet_in,
    read_as,
    with_read_as,
)
from mrc_dist.retrieval.corpus import readable_files
from mrc_dist.saved_models.origins import origins_of
from mrc_dist.settings import SEED, SHOTS, Config
from mrc_dist.store import storage
from mrc_dist.store.folders import model_folders
from mrc_dist.store.patterns import matching
from mrc_dist.text import hub

_CORPUS = "/**"
_MODELS = ("data.embedder", "data.reranker", "train.teacher")


def _filled(pattern: str, config: Config, seed: int) -> str:
    for name, value in {"%recipes%": RECIPES, SEED: seed, SHOTS: config.data.shots}.items():
        pattern = pattern.replace(name, str(value))
    return storage.resolve(pattern)


def patterns_of(config: Config, seed: int) -> dict[str, list[str]]:
    patterns = {
        key: [_filled(pattern, config, seed) for pattern in given]
        for key, given in config.files().items()
    }
    if "data.corpus" in patterns:
        patterns["data.corpus"] = [patterns["data.corpus"][0] + _CORPUS]
    for model in patterns.get("train.init_from", []):
        patterns["train.init_from"] = [f"{folder}/*" for folder in model_folders(model)]
    for key in patterns.keys() & _MODELS:
        try:
            folders = [source.location for source in origins_of(*config.files()[key])]
        except UserError as error:
            raise UserError(f"{key}: {error}") from None
        patterns[key] = folders if hub.is_on_hub(folders[0]) else [f"{one}/*" for one in folders]
    return patterns | {f"model.{key}": [name] for key, name in config.model.on_hub().items()}


def has_files_by_seed(config: Config) -> bool:
    return any(SEED in pattern for pattern in config.data.train)


def urls_of(key: str, pattern: str) -> list[str]:
    """Raises if there is none. Of a corpus, only what it reads: other files may come and go."""
    if hub.is_on_hub(pattern):
        return [pattern]
    if key != "data.corpus":
        return matching([pattern])
    path = pattern.removesuffix(_CORPUS)
    if urls := readable_files(path):
        return urls
    if not storage.exists(path):
        raise UserError(f"There is no {path}.")
    raise UserError(f"{path} holds no file that can be read ({', '.join(SUFFIXES)}).")


class Inputs:
    """`remembered` is what each pattern once matched.

    It stands in for files that are gone, so that a run continues from its prepared data after
    a large file of vectors has been deleted. The `unpinned` models on the hub count by their names
    alone.
    """

    def __init__(
        self,
        remembered: Mapping[str, Sequence[Sequence[str]]],
        unpinned: Container[str] = (),
        without_sheets: bool = False,
    ) -> None:
        self._unpinned, self._without_sheets = unpinned, without_sheets
        self._files = {
            pattern: [InputFile(*file)._replace(stamp=GONE) for file in files]
            for pattern, files in remembered.items()
        }
        self._matched: set[str] = set()
        self._described: set[str] = set()

    @property
    def remembered(self) -> dict[str, list[list[str]]]:
        return {
            pattern: [[file.url, file.sha256, file.read_as] for file in files]
            for pattern, files in self._files.items()
        }

    def missing(self, configs: Iterable[Config], from_recipes: Mapping[str, str]) -> list[str]:
        """A message for each pattern that matches nothing, and each needed key that is empty.

        `from_recipes` has a further sentence for each key that the user left to a recipe.
        """
        faults: dict[str, str] = {}
        keys: dict[str, str] = {}
        for config, seed in ((one, seed) for one in configs for seed in one.seeds):
            for key, patterns in patterns_of(config, seed).items():
                keys |= {pattern: key for pattern in patterns if pattern not in self._files}
                is_needed = config.needs_training_data and not (
                    config.distils and config.data.unlabelled
                )
                if not patterns and key == "data.train" and is_needed:
                    faults[key] = f"{key} is empty. Name its files: {key}=PATH."
        for pattern, key in keys.items():
            try:
                urls_of(key, pattern)
            except UserError as error:
                faults[pattern] = f"{key}: {error}"
                if key in from_recipes:
                    faults[pattern] += f" {from_recipes[key]}"
        return list(faults.values())

    def require(self, configs: Iterable[Config], from_recipes: Mapping[str, str]) -> None:
        if faults := self.missing(configs, from_recipes):
            more = (
                f" --dry-run lists {len(faults) - 1} more such faults." if len(faults) > 1 else ""
            )
            raise UserError(faults[0] + more)

    def files(self, config: Config, seed: int) -> FilesByKey:
        files: FilesByKey = {}
        for key, patterns in patterns_of(config, seed).items():
            if patterns and patterns[0] in self._unpinned:
                continue
            for pattern in patterns:
                self._match(key, pattern)
                if key in QUESTION_KEYS:
                    self._describe(pattern, config)
            matched = chain.from_iterable(self._files[pattern] for pattern in patterns)
            files[key] = list({file.url: file for file in matched}.values())
            if key not in QUESTION_KEYS:  # the same pattern may also name questions
                files[key] = [file._replace(read_as=read_as(key, file.url)) for file in files[key]]
        return files

    def _match(self, key: str, pattern: str) -> None:
        if pattern not in self._matched:
            self._matched.add(pattern)
            try:
                urls = urls_of(key, pattern)
                if key == "data.corpus" and self._without_sheets:
                    folder = pattern.removesuffix(_CORPUS)
                    urls = [url for url in urls if not is_sheet_in(folder, url)]
                self._files[pattern] = [hashed(key, url) for url in urls]
            except UserError:
                if pattern not in self._files:
                    raise

    def _describe(self, pattern: str, config: Config) -> None:
        if pattern not in self._described:
            self._described.add(pattern)
            self._files[pattern] = [with_read_as(file, config) for file in self._files[pattern]]

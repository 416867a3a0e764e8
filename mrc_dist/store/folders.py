"""Each kind of stored folder, as a URL that knows what it holds."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from mrc_dist.errors import RUN_AGAIN, UserError, damaged
from mrc_dist.store import layout, schemas, storage
from mrc_dist.store.json_files import JsonFile, T

Held = TypeVar("Held")

EXPORT_AGAIN = "Copy or export the model again, into a new folder."
_DELETE_REGISTRY = (
    "If it is a file of yours, choose another output. Otherwise delete it, and run the same "
    "`mrc run` command again."
)


class _Entry(Generic[Held]):
    """A folder's attribute: `kind` of the URL of what has that name in it."""

    def __init__(self, name: str, kind: Callable[[str], Held]) -> None:
        self._name, self._kind = name, kind

    def __get__(self, folder: str, owner: type) -> Held:
        return self._kind(f"{folder}/{self._name}")


def _json(name: str, schema: type[T]) -> _Entry[JsonFile[T]]:
    return _Entry(name, partial(JsonFile, schema=schema))


class ShardsFolder(str):
    manifest = _json(layout.MANIFEST, schemas.Manifest)


class AssetsFolder(str):
    manifest = _json(layout.MANIFEST, schemas.AssetsManifest)


def is_written(folder: str) -> bool:
    """Shards or assets count as absent until they have their manifest."""
    return storage.exists(f"{folder}/{layout.MANIFEST}")


class ModelFolder(str):
    settings = _json(layout.MODEL_SETTINGS, schemas.ModelRecord)

    @property
    def run(self) -> "RunFolder | None":
        """The run that it lies in, if any."""
        parent = self.rpartition("/")[0]
        return RunFolder(parent) if layout.is_run(parent) else None


class RunFolder(str):
    result = _json(layout.RESULT, schemas.RunResult)
    progress = _json(layout.PROGRESS, schemas.ProgressRecord)
    sample = _json(layout.SAMPLE, schemas.SampleRecord)
    model = _Entry(layout.MODEL, ModelFolder)
    checkpoints = _Entry(layout.CHECKPOINTS, str)

    def probabilities(self, split: str) -> str:
        return f"{self}/{layout.PROBABILITIES}/{split}"

    def has_model(self) -> bool:
        return bool(storage.names(self.model))

    def has_checkpoint(self) -> bool:
        return bool(storage.names(self.checkpoints))

    def clean_up(self) -> None:
        """Remove what only an unfinished run needs."""
        for name in {layout.CHECKPOINTS, layout.PROGRESS} & {*storage.names(self)}:
            storage.remove(f"{self}/{name}")

    @property
    def train_again(self) -> str:
        """The remedy for damage that nothing else mends."""
        return f"Restore it from a copy, or delete {self} and run the same command to train it."


class CellFolder(str):
    """An export has the same form, with models in place of the runs."""

    ensemble = _json(layout.ENSEMBLE, schemas.EnsembleRecord)
    analysis = _json(layout.ANALYSIS, schemas.AnalysisRecord)

    def has_runs(self) -> bool:
        return any(map(layout.is_run, storage.names(self)))

    def remedy(self) -> str:
        """For a damaged ensemble.json."""
        return RUN_AGAIN if self.has_runs() else EXPORT_AGAIN

    def read_ensemble(self) -> schemas.EnsembleRecord | None:
        return self.ensemble.read(self.remedy())


class AutoFolder(str):
    record = _json(layout.AUTO, schemas.AutoRecord)


class OutputFolder(str):
    results = _json(layout.RESULTS, schemas.Results)
    threads = _json(layout.THREADS, schemas.ThreadsRecord)
    # Stored twice, since nothing else tells what an unfinished run's folder stands for.
    registry = _json(layout.REGISTRY, schemas.RegistryRecord)
    registry_copy = _json(layout.REGISTRY_COPY, schemas.RegistryRecord)

    def cell(self, path: str) -> CellFolder:
        return CellFolder(f"{self}/{storage.name(path)}")

    def run(self, path: str) -> RunFolder:
        return RunFolder(f"{self}/{path}")

    def read_registry(self) -> schemas.RegistryRecord | None:
        record = self.registry.read_if_intact() or self.registry_copy.read_if_intact()
        if record is None and self.registry.exists():
            raise damaged(self.registry.url, _DELETE_REGISTRY)
        return record


def cell_of(url: str) -> CellFolder:
    """The one cell that an output stands for. Any other folder stands for itself."""
    if not (results := OutputFolder(url).results.read()):
        return CellFolder(url)
    first, *others = (OutputFolder(url).cell(one["path"]) for one in schemas.leading_cells(results))
    if others:
        raise UserError(f"{url} holds {len(results['cells'])} cells. Name one, such as {first}.")
    return first


def model_folders(url: str) -> list[ModelFolder]:
    """Those that a model's, a run's, a cell's, an export's or an output's folder stands for."""
    for model in (ModelFolder(url), RunFolder(url).model):
        if model.settings.exists():
            return [model]
    cell = cell_of(url)
    if ensemble := cell.read_ensemble():
        members = ensemble["members"]
        if not (members and isinstance(members, list) and all(isinstance(m, str) for m in members)):
            raise damaged(cell.ensemble.url, cell.remedy())
        return [one for name in members for one in model_folders(f"{cell}/{storage.name(name)}")]
    raise _why_no_model(cell)


def _why_no_model(folder: CellFolder) -> UserError:
    names, has_runs = storage.names(folder), folder.has_runs()
    if has_runs or layout.REGISTRY in names:
        lost = layout.ENSEMBLE if has_runs else layout.RESULTS
        return UserError(
            f"{folder} holds no trained model yet, or has lost {lost}. "
            "Run the same `mrc run` command again to finish it."
        )
    if layout.AUTO in names:
        return UserError(f"{folder} holds several models. Name one, such as {folder}/reranker.")
    if f"{layout.MEMBER}1" in names:
        return damaged(folder.ensemble.url, EXPORT_AGAIN)
    if layout.is_run(folder) and layout.MODEL in names:
        return damaged(RunFolder(folder).model.settings.url)
    if storage.name(folder).startswith(layout.MEMBER):
        return damaged(ModelFolder(folder).settings.url, EXPORT_AGAIN)
    return UserError(
        f"{folder} holds no trained model. Name the folder of a finished run, cell or experiment, "
        "trained with train.save_model=true."
    )

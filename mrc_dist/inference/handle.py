"""An ensemble as a launcher's workers get it: small when pickled, and loaded once a process."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from mrc_dist.inference.ensemble import Ensemble
from mrc_dist.saved_models.origins import Name, needs_torch, origins_of, pinned
from mrc_dist.saved_models.roles import READER, Role
from mrc_dist.store import checksums, storage
from mrc_dist.store.folders import ModelFolder
from mrc_dist.tasks.schema import Map

Workers = Callable[..., AbstractContextManager[Map]]  # `Launcher.workers`, which takes these

_IN_THIS_WORKER: dict[str, Ensemble] = {}


class Loaded(Protocol):
    """An ensemble that can be sent to workers, once they have loaded its `handles`."""

    @property
    def ensemble(self) -> Ensemble: ...

    @property
    def handles(self) -> list["EnsembleHandle"]: ...


class EnsembleHandle:
    """A `launch.Loadable`."""

    def __init__(
        self, names: Sequence[Name], device: str | None, trust_code: bool, role: Role = READER
    ) -> None:
        self._origins = origins_of(*map(pinned, names))
        self._device, self._trust_code, self._role = device, trust_code, role
        self._key, self._example_keys = uuid.uuid4().hex, list[str]()
        self._loaded: Ensemble | None = None
        self._needs_torch = needs_torch(self._origins)
        self.wants_gpu = self._needs_torch and (device or "cuda").startswith("cuda")

    def __getstate__(self) -> dict[str, object]:
        keys = [member.example_key for member in self._loaded.members] if self._loaded else []
        return vars(self) | {"_loaded": None, "_example_keys": keys or self._example_keys}

    @property
    def ensemble(self) -> Ensemble:
        self._loaded = self._loaded or _IN_THIS_WORKER.get(self._key) or self._load(self._device)
        return self._loaded

    @property
    def handles(self) -> list["EnsembleHandle"]:
        return [self]

    def identity(self) -> list[object]:
        """All that its probabilities depend on. The device counts, because it rounds."""
        files = [checksums.of(str(one), checksums.files_in(one)) for _, one in self.folders()]
        return [files, self._device]

    def folders(self) -> Iterator[tuple[str, Path]]:
        for number, origin in enumerate(self._origins):
            if origin.is_pretrained:
                from mrc_dist.saved_models.loading import save_pretrained  # it imports torch

                with storage.scratch() as folder:
                    save_pretrained(origin, ModelFolder(folder), self._role)
                    yield str(number), Path(folder)
            else:
                with storage.local_copy(origin.location) as local:
                    yield str(number), local

    def load_in_worker(self, copies: Path | None, on_gpu: bool) -> None:
        if self._needs_torch:
            from mrc_dist.nn.devices import tune_cpu

            tune_cpu()
        # Not "cuda", which a member in ONNX would refuse.
        device = None if on_gpu and self.wants_gpu else self._device or "cpu"
        ensemble = _IN_THIS_WORKER[self._key] = self._load(device, copies)
        # Examples come under the driver's keys. A copy's differ, since it has lost its path.
        for member, key in zip(ensemble.members, self._example_keys, strict=False):
            member.example_key = key

    def _load(self, device: str | None, copies: Path | None = None) -> Ensemble:
        names = [copies / str(n) if copies else s.location for n, s in enumerate(self._origins)]
        return Ensemble(names, device, self._trust_code, self._role)

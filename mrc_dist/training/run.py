"""The messages between the driver and a run's workers. Importing this loads no torch."""

import re
import socket
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from mrc_dist.errors import Halted, RunError, UserError, disk_full_message, is_disk_full
from mrc_dist.settings import Config
from mrc_dist.store.folders import RunFolder, is_written
from mrc_dist.store.lease import Lease, not_shared
from mrc_dist.store.schemas import Hashes, Prepared

# Errors in code, which a retry would only repeat.
_BUGS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    RuntimeError,
    TypeError,
    ValueError,
)
# torch reports a lost peer or device as a RuntimeError. Only its class or its text tells it apart.
_LOST = re.compile(
    r"torch\.distributed\.Dist|\b[Gg]loo\b|NCCL|CUDA (driver )?error|cuDNN error|Connection "
    r"(closed|refused|reset)|[Tt]imed out|can't start new thread"
)
_NO_COMPILER = (
    "torch needs a C compiler for a GPU kernel, and {host} has none. Install gcc there, or set "
    "TORCH_DISABLE_NATIVE_JIT=1 before torch is imported."
)


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    config: Config
    seed: int
    data: Prepared
    lease: Lease
    hashes: Hashes = field(default_factory=dict)

    def require_storage(self) -> None:
        """Each worker checks this, since its node may have joined after the driver's checks."""
        try:
            self.lease.check()
            for folder in (self.data.assets, *self.data.splits.values()):
                if not is_written(folder):
                    raise not_shared(folder)
        except UserError as error:
            raise Halted(str(error)) from error
        except PermissionError as error:
            raise Halted(f"{not_shared(self.folder)} ({error})") from error


@dataclass(frozen=True)
class Progress:
    run: str
    activity: str
    step: int = 0
    steps: int = 0
    loss: float | None = None
    speed: float | None = None  # examples a second
    seconds_left: float | None = None
    saved_step: int = 0
    note: str | None = None


class Scored(Progress):
    """Its note gives dev's scores."""


@dataclass(frozen=True)
class Ended:
    """How an attempt ended. After "crashed" a retry may succeed; after "halted" no run can."""

    run: str
    outcome: Literal["done", "stopped", "failed", "crashed", "halted"]
    message: str = ""

    @classmethod
    def from_error(cls, run: Run, error: Exception) -> "Ended":
        if is_disk_full(error):
            return cls(run.name, "halted", disk_full_message(error))
        if isinstance(error, Halted):
            return cls(run.name, "halted", str(error))
        if "Failed to find C compiler" in str(error):  # Triton's message
            return cls(run.name, "halted", _NO_COMPILER.format(host=socket.gethostname()))
        if isinstance(error, RunError | UserError):
            return cls(run.name, "failed", str(error))
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        place = "".join(f" (at {frame.filename}:{frame.lineno}; see logs/)" for frame in frames)
        message = f"{type(error).__name__}: {error}{place}"
        return cls(run.name, "failed" if _would_repeat(error) else "crashed", message)


def _would_repeat(error: Exception) -> bool:
    if isinstance(error, OSError | MemoryError) or type(error).__module__.startswith("ray."):
        return False
    if isinstance(error, RuntimeError) and _LOST.search(f"{type(error)} {error}"):
        return False
    # An error of another class is a bug if a model raised it, but not if a storage client did.
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, _BUGS) or any(name.startswith("mrc_dist.tasks.") for name in modules)


# Tells the driver how a run is doing, and returns whether the driver asks it to stop.
Report = Callable[[Progress], bool]

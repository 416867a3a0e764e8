"""What the driver and a run's workers tell each other. Importing this loads no torch."""

import re
import socket
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from mrc_dist.errors import Halted, RunError, UserError, disk_full_message, is_disk_full
from mrc_dist.layout import Prepared
from mrc_dist.lease import Lease
from mrc_dist.settings import Config

# Faults of a model's code, which another try would repeat.
_BUGS = (TypeError, AttributeError, NameError, LookupError, ArithmeticError, AssertionError)


def _no_compiler() -> str:
    return (
        f"torch needs a C compiler for a GPU kernel, and {socket.gethostname()} has none. Install "
        "gcc there, or set TORCH_DISABLE_NATIVE_JIT=1 before torch is imported."
    )


@dataclass(frozen=True)
class Run:
    name: str
    folder: str
    config: Config
    seed: int
    data: Prepared
    lease: Lease
    hashes: dict[str, list[str]] = field(default_factory=dict)  # of the input files, by key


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


@dataclass(frozen=True)
class Ended:
    """How a try ended. After "crashed" another may succeed; after "halted" no run can."""

    run: str
    outcome: Literal["done", "stopped", "failed", "crashed", "halted"]
    message: str = ""

    @classmethod
    def by(cls, run: Run, error: Exception) -> "Ended":
        if is_disk_full(error):
            return cls(run.name, "halted", disk_full_message(error))
        if isinstance(error, Halted):
            return cls(run.name, "halted", str(error))
        if "Failed to find C compiler" in str(error):  # Triton's words
            return cls(run.name, "halted", _no_compiler())
        if isinstance(error, RunError | UserError):
            return cls(run.name, "failed", str(error))
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        place = "".join(f" (at {frame.filename}:{frame.lineno}; see logs/)" for frame in frames)
        shapes = type(error) is RuntimeError and re.search("shape|size of tensor", str(error))
        outcome: Any = "failed" if shapes or isinstance(error, _BUGS) else "crashed"
        return cls(run.name, outcome, f"{type(error).__name__}: {error}{place}")


# Tells the driver how a run is doing, and returns whether the driver asks it to stop.
Report = Callable[[Progress], bool]

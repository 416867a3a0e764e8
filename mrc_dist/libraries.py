"""Says what to install, where a library is missing or a version is wrong.

Python 3.9 must be able to import this, to be told that it is too old.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from importlib.util import find_spec

from mrc_dist.errors import UserError

PYTHONS = ("3.11", "3.12", "3.13")
OLDEST_RAY = (2, 55)
IMAGE = "rayproject/ray:2.61.0-py311-gpu"
_INSTALL = "pip install -c constraints.txt"
# The libraries that are worth adding one by one: by module, what to install and what for.
_ADDED = {
    "accelerate": ("peft", "to answer with a generative model"),
    "peft": ("peft", "to answer with adapters"),
    "pyarrow": ("pyarrow", "to read Parquet"),
    "sklearn": ("scikit-learn", "to calibrate"),
    "torch": ("torch", "to answer with a model on word vectors"),
    "transformers": ("torch transformers", "to answer with an encoder that is no ONNX export"),
    "webdataset": ("webdataset", "to read shards"),
}


def _missing(module: str, remedy: str = "") -> UserError:
    return UserError(
        f"This needs {module}, which is not installed. In mrc-dist's checkout, "
        f"`{_INSTALL} .` installs everything.{remedy}"
    )


def require_versions(with_ray: bool) -> None:
    ray = metadata.version("ray") if with_ray else ""
    python = ".".join(platform.python_version_tuple()[:2])
    if python not in PYTHONS:
        fault = f"Python {PYTHONS[0]} to {PYTHONS[-1]}, and this is {python}"
    elif ray and not OLDEST_RAY <= tuple(map(int, ray.split(".")[:2])) < (3, 0):
        fault = f"Ray 2.{OLDEST_RAY[1]} or a later 2.x, and this is {ray}"
    else:
        return
    raise UserError(
        f"This needs {fault}. A job cannot change its cluster's Python or Ray. Start the cluster "
        f"from an image such as {IMAGE}, or the one that cluster/Dockerfile builds."
    )


def require_for_training(inline: bool = False) -> None:
    """Before work that would otherwise fail late, or leave something behind."""
    for module in ("torch", "transformers", "deepspeed", *([] if inline else ["ray"])):
        if not find_spec(module):
            raise _missing(module)
    require_versions(with_ray=not inline)


@contextmanager
def explained() -> Iterator[None]:
    """Turn a failed import of a library into a UserError. One of our own modules is a bug."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "mrc_dist").partition(".")[0]
        if module == "mrc_dist":
            raise
        added = ["torch", "transformers"] if module == "torch" else [module]
        ways = (_ADDED[name] for name in added if name in _ADDED)
        remedy = "".join(f" `{_INSTALL} {names}` is enough {use}." for names, use in ways)
        raise _missing(module, remedy) from None

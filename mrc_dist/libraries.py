"""Says what to install, where the small install lacks a library."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from mrc_dist.errors import UserError

_INSTALL = "pip install -c constraints.txt"
# The libraries that are worth adding one by one: by module, what to install and what for.
_ADDED = {
    "pyarrow": ("pyarrow", "to read Parquet"),
    "sklearn": ("scikit-learn", "to calibrate"),
    "torch": ("torch", "to answer with a model on word vectors"),
    "transformers": ("torch transformers", "to answer with an encoder that is no ONNX export"),
}


def _missing(module: str, remedy: str = "") -> UserError:
    return UserError(
        f"This needs {module}, which is not installed. In mrc-dist's checkout, "
        f"`{_INSTALL} .` installs everything.{remedy}"
    )


def require_for_training(inline: bool = False) -> None:
    """Before work that would otherwise fail late, or leave something behind."""
    for module in ("torch", "transformers", "deepspeed", *([] if inline else ["ray"])):
        if not find_spec(module):
            raise _missing(module)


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

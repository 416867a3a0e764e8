"""Imports transformers, and opens a model by its name on the hub or its folder on any storage."""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mrc_dist.errors import UserError, is_disk_full
from mrc_dist.store import layout, storage


def _keep_to_itself() -> None:
    """The libraries read these when they are imported."""
    # Otherwise loading some checkpoints asks an online service to convert them.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # Otherwise each worker with a GPU downloads compiled kernels, and runs them.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def transformers() -> Any:
    _keep_to_itself()
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.disable_default_handler()
    transformers.logging.enable_propagation()
    return transformers


def save(network: Any, folder: Path) -> None:
    """Save with DeepSpeed hidden: accelerate would import it, and it would guess a device."""
    hidden = sys.modules.setdefault("deepspeed", None) is None  # type: ignore[arg-type]
    try:
        network.save_pretrained(folder)
    finally:
        if hidden:
            del sys.modules["deepspeed"]


def uninitialised() -> AbstractContextManager[None]:
    """For building a model whose weights are about to be set. Drawing them would take seconds."""
    from transformers.initialization import no_init_weights

    return no_init_weights()


@contextmanager
def quiet() -> Iterator[None]:
    """Without transformers' warnings, such as its table of the weights that were not used."""
    logging = transformers().logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def is_on_hub(source: str) -> bool:
    """For a name that has been resolved: a folder's is then absolute, or a URL."""
    return storage.is_local(source) and not os.path.isabs(source)


def pinned(name: str, subject: str) -> str:
    """`owner/name@commit`, for the revision that a name on the hub stands for now."""
    _keep_to_itself()
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    with _explained(subject):
        config = hf_hub_download(repository, layout.ENCODER_CONFIG, revision=revision or None)
    return f"{repository}@{Path(config).parent.name}"


def is_downloaded(name: str) -> bool:
    _keep_to_itself()
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, layout.WEIGHTS), str)


class Pretrained(NamedTuple):
    """A local folder, or one commit on the hub."""

    path: str
    commit: str | None = None

    def folder_with(self, *patterns: str) -> Path:
        """A local one, which has those of its files that match."""
        from huggingface_hub import snapshot_download

        if not self.commit:
            return Path(self.path)
        wanted = [layout.ENCODER_CONFIG, *patterns]  # it warns if nothing matches
        return Path(snapshot_download(self.path, revision=self.commit, allow_patterns=wanted))

    def load(self, kind: Any, **options: object) -> Any:
        """`kind` is a class of transformers."""
        return kind.from_pretrained(
            self.path, revision=self.commit or "main", trust_remote_code=False, **options
        )

    def weights(self, kind: Any, dtype: str = "float32") -> tuple[Any, dict[str, Any]]:
        """A network, and a report of the weights that did not match it."""
        from safetensors import SafetensorError

        try:
            return self.load(kind, dtype=dtype, output_loading_info=True)
        except (SafetensorError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError("Its weights are damaged, or do not fit its config.json.") from error


@contextmanager
def opened(source: str, subject: str = "") -> Iterator[Pretrained]:
    """Failures to load it become a UserError."""
    subject = subject or f"model.encoder: {source}"
    if is_on_hub(source):
        with _explained(subject):
            yield Pretrained(*pinned(source, subject).split("@"))
    else:
        with storage.local_copy(source) as path, _explained(subject):
            yield Pretrained(str(path))


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        causes = list(_causes(error))
        if full := next(filter(is_disk_full, causes), None):
            raise full from None
        # transformers hides a failed download behind advice that does not apply.
        if broken := next(filter(_is_of_the_network, causes), None):
            cause = f"Its download failed: {_first_line(broken).rstrip('.')}. Try again."
        elif isinstance(error, OSError | ValueError):
            cause = _first_line(error)
        else:
            raise
        raise UserError(f"{subject} cannot be loaded. {cause}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_of_the_network(error: BaseException) -> bool:
    """By name, since releases of the hub's client use different HTTP libraries."""
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or str(error).startswith("Consistency check failed")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

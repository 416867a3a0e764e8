"""Where `mrc predict` may write: a new file, an earlier file of predictions, or a stream."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from mrc_dist.errors import Halted, UserError
from mrc_dist.store import storage
from mrc_dist.tasks.files import Files

_LONGEST_LINE = 100_000_000  # bytes
_OUR_LINE = rb'\{(?=.*"id": )(?=.*"answer": )(?=.*"probability": )(?!.*"(question|query)": ).*\}'


def destination(output: str, inputs: Iterable[str], files: Files | None = None) -> str:
    """The URL to write to. With `files`, an earlier submission in its format may be replaced."""
    url = storage.resolve(output)
    if storage.is_stream(url):
        return url
    url = _real(url)  # a link stays, and its target is written
    if not storage.exists(url):
        return url
    if url in map(_real, inputs):
        raise UserError(f"{url} is one of the inputs. Write the predictions elsewhere.")
    if storage.is_folder(url):
        raise UserError(f"{url} is a folder. Name a file for the predictions.")
    if storage.is_local(url) and not os.stat(url).st_mode & stat.S_IWUSR:
        raise UserError(f"{url} is read-only. Write the predictions elsewhere.")
    kinds = [_OUR_LINE, *([files.submission_line] if files else [])]
    if not any(_has_only(kind, url) for kind in kinds):
        raise UserError(
            f"{url} exists, and holds no earlier predictions of this kind. Write them elsewhere, "
            "or delete it first."
        )
    return url


def _has_only(line: bytes, url: str) -> bool:
    with storage.open_binary(url) as file:
        lines = iter(partial(file.readline, _LONGEST_LINE), b"")
        return all(map(re.compile(b"(?:%b)\n" % line).fullmatch, lines))


def _real(url: str) -> str:
    return os.path.realpath(url) if storage.is_local(url) else url


@contextmanager
def kept_beside(output: str) -> Iterator[tuple[str, str]]:
    """The parts' folder, and where to write the output: a kill leaves its draft in that folder."""
    parent, _, name = output.rpartition("/")
    folder = f"{parent}/.{name}.parts"  # hidden, so that a corpus which holds the output skips it
    draft = f"{folder}/{name}" if storage.is_local(output) else output
    storage.remove_partial_files(folder)
    try:
        yield folder, draft
    except (UserError, Halted):  # finished parts stay, for when the mistake is mended
        if not storage.names(folder):
            storage.remove(folder)
        raise
    if draft != output:
        os.replace(draft, output)
    storage.remove(folder)

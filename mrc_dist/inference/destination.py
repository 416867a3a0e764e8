"""Where `mrc predict` may write: a new file, an earlier file of predictions, or a stream."""

import os
import re
import stat
from collections.abc import Iterable

from mrc_dist import storage
from mrc_dist.errors import UserError
from mrc_dist.tasks.files import Files

_LOOKED_AT = 2_000_000  # bytes, which hold the longest first line
_OUR_LINE = rb'\{(?=.*"id": )(?=.*"answer": )(?=.*"probability": )(?!.*"(question|query)": ).*\}\n'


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
    kinds = [_OUR_LINE, *([files.submission_begins] if files else [])]
    beginning = storage.read(url, 0, _LOOKED_AT) if storage.size(url) else b""
    if beginning and not any(re.match(kind, beginning) for kind in kinds):
        raise UserError(
            f"{url} exists, and holds no earlier predictions of this kind. Write them elsewhere, "
            "or delete it first."
        )
    return url


def _real(url: str) -> str:
    return os.path.realpath(url) if storage.is_local(url) else url

"""What identifies data, for caches and for runs alike: the files as read, and the reading code."""

import functools
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

from mrc_dist import source_code
from mrc_dist.documents.reading import SHEETS_AND_SLIDES
from mrc_dist.errors import UserError
from mrc_dist.retrieval.corpus import readable_files
from mrc_dist.settings import SPLITS, Config
from mrc_dist.store import schemas, storage
from mrc_dist.tasks import task_named
from mrc_dist.text import hub

# What preparation imports, though no change to it could change an example or an asset.
_NO_READERS = ("config", "errors", "nn", "store", "tasks.network")
_OF_A_CORPUS = ("confidence", "documents", "retrieval")
_LIBRARIES = (
    "firecrawl-anydoc",
    "gensim",
    "jieba",
    "lxml",
    "opencc",
    "openpyxl",
    "pdfplumber",
    "pyarrow",
    "pypdfium2",
    "pyromark",
    "rapidocr",
    "rjieba",
    "tantivy",
    "tokenizers",
    "webdataset",
)
GONE = "gone"  # the stamp of a file that is only remembered
QUESTION_KEYS = tuple(f"data.{split}" for split in (*SPLITS, "unlabelled"))


class InputFile(NamedTuple):
    url: str
    sha256: str
    read_as: str = ""  # whatever besides its content changes its examples, such as its name
    stamp: str | None = None  # its size and time before it was hashed; None if it was not hashed

    @property
    def identity(self) -> str:
        return f"{self.sha256} {self.read_as}" if self.read_as else self.sha256


FilesByKey = dict[str, list[InputFile]]  # by config key


def identities(files: FilesByKey) -> schemas.Hashes:
    return {key: [file.identity for file in of_key] for key, of_key in files.items()}


def any_gone(files: FilesByKey) -> bool:
    """If so, what was once prepared is all there is, whichever code read it."""
    return any(file.stamp == GONE for of_key in files.values() for file in of_key)


def provenance(files: FilesByKey) -> schemas.Hashes:
    """What a run's result shows: the hash of each file, but one hash for a whole corpus."""
    hashes = {key: [file.sha256 for file in of_key] for key, of_key in files.items() if of_key}
    if "data.corpus" in hashes:
        hashes["data.corpus"] = [storage.fingerprint(identities(files)["data.corpus"])]
    return hashes


def hashed(key: str, url: str) -> InputFile:
    """A model on the hub has its commit for a hash."""
    if hub.is_on_hub(url):
        return InputFile(url, hub.pinned(url, f"{key}: {url}").partition("@")[2], stamp="")
    stamp = storage.stamp(url)
    try:
        return InputFile(url, storage.digest(url), read_as(key, url), stamp)
    except PermissionError:
        if key != "data.corpus":
            raise
        return InputFile(url, "unreadable", read_as(key, url), stamp)  # the corpus counts it


def read_as(key: str, url: str) -> str:
    """For a file that holds no questions. A document is also found by its name."""
    return storage.name(url) if key == "data.corpus" else ""


def with_read_as(file: InputFile, config: Config) -> InputFile:
    if file.read_as:  # remembered, of a file that is gone
        return file
    files = task_named(config.task).files
    return file._replace(read_as=files.extra_cache_key(file.url, config.data))


def is_sheet_in(folder: str, url: str) -> bool:
    """Or slides. They are read only if they were hashed, which an older output never does."""
    return url != folder and url.lower().endswith(SHEETS_AND_SLIDES)


def require_unchanged(key: str, files: list[InputFile], config: Config) -> None:
    """The stamp also shows an edit that was undone, and the hash one within a tick of the clock."""
    before = {file.url: file for file in files if file.stamp is not None}
    urls = list(before)
    if before and key == "data.corpus":  # a file may have joined it
        path = storage.resolve(str(config.data.corpus))
        urls += [url for url in readable_files(path) if not is_sheet_in(path, url)]
    for url in dict.fromkeys(urls):
        with suppress(FileNotFoundError):
            now = hashed(key, url)
            if key in QUESTION_KEYS:
                now = with_read_as(now, config)
            if now == before.get(url):
                continue
        raise UserError(
            f"{key}: {url} changed while it was being read, so nothing was kept of it. "
            "Run the same command again when it is complete."
        )


@functools.cache
def reading_code(task: str, has_corpus: bool) -> str:
    """A version that changes with any code that could change the task's shards or assets."""
    left_out = _NO_READERS if has_corpus else _NO_READERS + _OF_A_CORPUS
    code = source_code.of_modules(["prepare.preparation", f"tasks.{task}.task"], left_out)
    installed = (found for name in _LIBRARIES for found in metadata.distributions(name=name))
    return storage.fingerprint([code, {found.name: found.version for found in installed}])

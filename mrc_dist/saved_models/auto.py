"""The models that `auto` stands for, and those that a folder of it holds."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mrc_dist.errors import damaged
from mrc_dist.saved_models.origins import Name
from mrc_dist.settings import is_auto
from mrc_dist.store import schemas, storage
from mrc_dist.store.folders import EXPORT_AGAIN, AutoFolder
from mrc_dist.text import hub

_SOME = 0.01  # of the passages; with so many in Chinese, the second pair is used


class Parts(NamedTuple):
    """docs/results.md says how the English embedder was chosen."""

    reader: Name | None = "deepset/tinyroberta-squad2"
    embedder: Name = "intfloat/e5-small-v2"
    reranker: Name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    # These read English too.
    chinese_embedder: Name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    chinese_reranker: Name = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

    def for_search(self, kind: str, chinese_share: float) -> Name:
        """The embedder or the reranker, for documents with that share of Chinese passages."""
        return getattr(self, f"chinese_{kind}" if chinese_share >= _SOME else kind)

    def replaced(
        self, reader: Name | None, embedder: Name | None, reranker: Name | None
    ) -> "Parts":
        """For documents in any language."""
        named = {"reader": reader, "embedder": embedder, "reranker": reranker}
        named |= {"chinese_embedder": embedder, "chinese_reranker": reranker}
        return self._replace(
            **{part: one for part, one in named.items() if one and not is_auto(one)}
        )


def names_auto(name: Name) -> bool:
    return is_auto(name) or AutoFolder(storage.resolve(name)).record.exists()


def opened(name: Name) -> tuple[Parts, schemas.AutoRecord | None]:
    """With the record of a folder."""
    if is_auto(name):
        return Parts(), None
    folder = AutoFolder(storage.resolve(name))
    record = folder.record.read(EXPORT_AGAIN)
    if not record or {*record["parts"], "reader"} != {*Parts._fields}:
        raise damaged(folder.record.url, EXPORT_AGAIN)
    within = {part: f"{folder}/{storage.name(one)}" for part, one in record["parts"].items()}
    return Parts(None)._replace(**within), record


def single_models(names: Sequence[Name]) -> Iterator[Name]:
    for name in names:
        yield from filter(None, opened(name)[0]) if names_auto(name) else [name]


def announced(name: Name) -> Name:
    """Says so, if it is a default that must be downloaded."""
    if name in Parts() and not hub.is_downloaded(str(name)):
        print(f"Downloading {name} from Hugging Face.", file=sys.stderr)
    return name

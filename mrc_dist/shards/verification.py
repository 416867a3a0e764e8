"""Checks a whole folder of shards or of assets against its manifest."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from mrc_dist.errors import Damaged, damaged
from mrc_dist.store import checksums, layout, schemas, storage


def verify(folder: str, local: Path | None = None) -> None:
    """Raise unless each file is as it was written. `local` is a copy to read instead."""
    url = f"{folder}/{layout.MANIFEST}"
    stored = storage.read_document(url, dict)
    if stored is None or not ("notes" in stored or {"shards", "index_sha256"} <= stored.keys()):
        raise damaged(url)
    manifest = cast(schemas.Manifest | schemas.AssetsManifest, stored)
    expected = dict(manifest.get("files", {}))
    if "shards" in manifest:
        expected[layout.INDEX] = manifest["index_sha256"]
        expected |= {shard["name"]: shard["sha256"] for shard in manifest["shards"]}
    source = str(local or folder)
    wrong = checksums.damaged(source, expected)
    if "files" not in manifest and "notes" in manifest:  # of a release that listed no files
        wrong += checksums.unreadable(source, storage.names(source))
    elif "files" not in manifest and "labelled" in manifest:
        wrong += checksums.unreadable(source, [layout.QUESTION_HASHES])
    if wrong:
        raise damaged(f"{folder}/{wrong[0]}")


def damage_in(folder: str) -> Damaged | None:
    try:
        verify(folder)
    except Damaged as error:
        return error
    return None


@contextmanager
def naming_lost_assets(url: str, local: Path) -> Iterator[None]:
    """Where a manifest lists no files, one that is missing shows only when it is opened."""
    try:
        yield
    except FileNotFoundError as error:
        if not Path(error.filename or "").is_relative_to(local):
            raise
        lost = f"{url}/{Path(error.filename).relative_to(local)}"
        raise damaged(lost, f"Delete {url} and run the same command again.") from None

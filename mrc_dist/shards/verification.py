"""Checks a whole folder of shards or of assets against its manifest."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrc_dist.errors import Damaged, damaged
from mrc_dist.store import checksums, layout
from mrc_dist.store.json_files import JsonFile


def verify(folder: str, local: Path | None = None) -> None:
    """Raise unless each file is as it was written. `local` is a copy to read instead."""
    file = JsonFile(f"{folder}/{layout.MANIFEST}", dict)
    manifest = file.read()
    if manifest is None or not ("notes" in manifest or {"shards", "index_sha256"} <= {*manifest}):
        raise damaged(file.url)
    expected = dict(manifest.get("files", {}))
    if "shards" in manifest:
        expected[layout.INDEX] = manifest["index_sha256"]
        expected |= {shard["name"]: shard["sha256"] for shard in manifest["shards"]}
    if wrong := checksums.damaged(str(local or folder), expected):
        raise damaged(f"{folder}/{wrong[0]}")


def damage_in(folder: str) -> Damaged | None:
    try:
        verify(folder)
    except Damaged as error:
        return error
    return None


@contextmanager
def naming_lost_assets(url: str, local: Path) -> Iterator[None]:
    """For an asset that the manifest does not list, and that is missed when it is opened."""
    try:
        yield
    except FileNotFoundError as error:
        if not Path(error.filename or "").is_relative_to(local):
            raise
        lost = f"{url}/{Path(error.filename).relative_to(local)}"
        raise damaged(lost, f"Delete {url} and run the same command again.") from None

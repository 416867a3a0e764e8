"""Checks that every node sees the output and the prepared data as the driver does."""

from collections.abc import Iterable
from functools import partial

from mrc_dist.errors import UserError
from mrc_dist.launch import Launcher
from mrc_dist.settings import Config
from mrc_dist.store import lease, storage


def refuse_temporary_folders(config: Config) -> None:
    """A submitted job starts in a folder that Ray deletes when the job ends."""
    for key, url in (("output", config.output), ("data.cache", config.data.cache)):
        corpus = config.data.corpus and storage.resolve(config.data.corpus)
        if url and corpus and f"{storage.resolve(url)}/".startswith(f"{corpus}/"):
            raise UserError(f"{key}={url} is inside data.corpus, and would be read as text.")
        if url and "/runtime_resources/" in storage.resolve(url):
            raise UserError(
                f"{key}={url} is inside the job's temporary folder, which Ray deletes. "
                "Give an absolute path that all nodes share, or s3://..."
            )


def _missing_or_different(digests: dict[str, str]) -> list[str]:
    return [
        url
        for url, digest in digests.items()
        if not storage.exists(url) or storage.digest(url) != digest
    ]


def check_every_node_sees(launcher: Launcher, urls: Iterable[str]) -> None:
    """`urls` are small files that the driver has written and that will not change."""
    if launcher.one_machine:
        return
    digests = {url: storage.digest(url) for url in set(urls)}
    for node, reply in launcher.on_every_node(partial(_missing_or_different, digests)).items():
        if isinstance(reply, Exception):
            raise UserError(f"Node {node} cannot read {min(digests)}: {reply}")
        if reply:
            raise lease.not_shared(reply[0], node)

"""Only what was named is read, what is deleted leaves no text, and no writer holds up a search."""

import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mrc_dist.errors import UserError
from mrc_dist.retrieval import index
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.store import storage


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, reads_here):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "shared").mkdir()
    (folder / "birds.md").write_text("The heron nests by the lake.")
    (folder / "vault.md").write_text("# Zyxwv\n\nThe vault opens to quokka.")
    (tmp_path / "shared-not").mkdir()
    (tmp_path / "shared-not/key.txt").write_text("The password is marzipan.")
    return folder


def opened(*paths):
    corpus = Corpus([str(path) for path in paths], "utf-8")
    corpus.update()
    return corpus


def cached():
    """With the terms of deleted entries, which the files hold only in a packed form."""
    files = (path for path in storage.cache_folder("index").rglob("*") if path.is_file())
    searcher = index.Index().snapshot().searcher
    terms = [term for term in ("quokka", "zyxwv", "heron") if searcher.doc_freq("terms", term)]
    return b"".join(path.read_bytes() for path in files).lower() + " ".join(terms).encode()


def test_a_link_is_followed_only_within_the_named_paths(folder, tmp_path):
    secret = tmp_path / "shared-not/key.txt"
    (folder / "direct.txt").symlink_to("../shared-not/key.txt")
    (folder / "twice.txt").symlink_to("direct.txt")
    (folder / "more").symlink_to(secret.parent)
    corpus = opened(folder)
    assert (corpus.search("password", 3), b"marzipan" in cached()) == ([], False)
    assert len(corpus.unread) == 3
    assert all("name its target" in cause for cause in corpus.unread.values())
    for paths in ([folder, secret.parent], [folder / "direct.txt"], [folder / "more"]):
        corpus = opened(*paths)
        assert (len(corpus.search("password", 3)), corpus.unread) == (1, {})


def test_a_link_shows_no_hidden_file_but_those_that_kubernetes_mounts(folder):
    for name, text in {".env": "marzipan", ".ssh/key": "marzipan", "..data/a.md": "otter"}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        (folder / f"{len(name)}.txt").symlink_to(name)
    corpus = opened(folder)
    assert ([hit.text for hit in corpus.search("marzipan otter", 3)], len(corpus.unread)) == (
        ["otter"],
        2,
    )


@pytest.mark.parametrize("swap", [os.mkfifo, lambda path: path.symlink_to("../shared-not/key.txt")])
def test_what_takes_a_listed_files_place_is_not_read(folder, swap):
    corpus = Corpus([str(folder)], "utf-8")
    corpus.look()
    (folder / "birds.md").unlink()
    swap(folder / "birds.md")
    corpus.read()
    assert (corpus.search("password", 3), list(corpus.unread)) == ([], [f"{folder}/birds.md"])


def test_a_named_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    with pytest.raises(UserError, match="a pipe or a device"):
        opened(tmp_path / "pipe.txt")


@pytest.mark.parametrize(
    "delete", [os.remove, lambda path: path.write_text("Nothing.")], ids=["file", "text"]
)
@pytest.mark.parametrize("then", ["shared", "shared/birds.md", "shared-not"])
def test_what_is_deleted_leaves_no_text_in_any_index(folder, tmp_path, delete, then):
    for paths in ([folder], [folder / "vault.md"], [folder, tmp_path / "shared-not"]):
        opened(*paths)
    (storage.cache_folder("index") / "of-version-0.1.sqlite").write_text("quokka")
    delete(folder / "vault.md")
    opened(tmp_path / then)
    assert [word in cached() for word in (b"quokka", b"zyxwv", b"heron")] == [False, False, True]


def test_a_deleted_folder_leaves_no_text(folder):
    corpus = opened(folder)
    shutil.rmtree(folder)
    with pytest.raises(UserError, match="There is no"):
        corpus.update()
    assert b"quokka" not in cached()


@pytest.mark.parametrize("failing", ["os.scandir", "os.lstat", "tantivy.Index"])
def test_a_passing_error_deletes_nothing(folder, monkeypatch, failing):
    def fail(*arguments, **options):
        if failing == "tantivy.Index":
            raise ValueError("Failed to open file for read")
        raise OSError(errno.EMFILE, "Too many open files")

    corpus, before = opened(folder), cached()
    with monkeypatch.context() as patch:
        fail.open = fail
        patch.setattr(failing, fail)
        with pytest.raises(OSError, match=r"open"):
            opened(folder)
        assert corpus.search("heron", 1)
    assert cached() == before


def test_no_search_waits_for_a_writer_that_has_stopped(folder, tmp_path, monkeypatch):
    serving, stopped, go = opened(folder), threading.Event(), threading.Event()
    opened(tmp_path / "shared-not")
    entry = index._entry

    def stopping(*arguments):
        stopped.set()
        go.wait(180)
        return entry(*arguments)

    monkeypatch.setattr(index, "_entry", stopping)
    (folder / "fish.md").write_text("The pike hunts.")
    with ThreadPoolExecutor(1) as thread:
        update = thread.submit(serving.update)
        assert stopped.wait(180)
        try:
            assert (len(serving.search("heron", 1)), serving.search("pike", 1)) == (1, [])
            assert opened(tmp_path / "shared-not").search("password", 1)
        finally:
            go.set()
        update.result()
    assert serving.search("pike", 1) == opened(folder).search("pike", 1) != []


def test_a_copy_that_came_later_leaves_no_text_either(folder):
    opened(folder)
    shutil.copy(folder / "vault.md", folder / "copy.md")
    opened(folder)
    (folder / "vault.md").unlink()
    assert [hit.file for hit in opened(folder).search("quokka", 3)] == [f"{folder}/copy.md"]
    assert b"vault.md" not in cached()
    (folder / "copy.md").unlink()
    opened(folder)
    assert b"quokka" not in cached()

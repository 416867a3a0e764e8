"""Vectors that several threads made cannot be made again. Nothing may depend on that."""

import json
import shutil

import pytest

from mrc_dist.errors import UserError
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import Node
from mrc_dist.shards.verification import verify
from mrc_dist.store import layout, storage
from mrc_dist.tasks.inputs import words
from mrc_dist.text import word2vec
from mrc_dist.training.trainer import Trainer
from tests.support import arguments, same_weights, train, weights

SHORT = {"data.vectors": "word2vec", "data.vector_epochs": 1, "train.max_steps": 2}


@pytest.fixture(autouse=True)
def _much_text_and_three_cores(monkeypatch):
    monkeypatch.setattr(word2vec, "PART_CHARACTERS", 200)
    monkeypatch.setattr(Launcher, "nodes", lambda self: [Node("here", 3, 0)])


@pytest.fixture
def never_the_same(monkeypatch):
    """Threads might happen to repeat themselves."""
    call, calls = word2vec.Word2Vec.__call__, []

    def shifted(*given):
        calls.append(call(*given))
        return calls[-1]._replace(table=calls[-1].table + len(calls))

    monkeypatch.setattr(word2vec.Word2Vec, "__call__", shifted)
    return calls


def prepare(mrc, output, *overrides):
    merged = {key: value for some in (SHORT, *overrides) for key, value in some.items()}
    ended = mrc("prepare", "demo", "--inline", *arguments(merged | {"output": output}))
    assert ended.status == 0, ended.err
    return ended.out


def assets(output):
    (folder,) = output.glob("prepared/assets-*")
    return folder


def test_threads_follow_the_cores_and_the_key(mrc, tmp_path, tiny, monkeypatch):
    assert "Word2Vec: 3 threads" in prepare(mrc, tmp_path / "auto", tiny)
    assert "Word2Vec: 2 threads" in prepare(mrc, tmp_path / "2", tiny, {"data.vector_threads": 2})
    assert "Word2Vec" not in prepare(mrc, tmp_path / "a", tiny, {"data.vector_threads": 1})
    monkeypatch.setattr(words, "_PARTS_COUNTED_HERE", 1)
    prepare(mrc, tmp_path / "b", tiny, {"data.vector_threads": 1})
    one, other = (json.loads((assets(tmp_path / n) / "manifest.json").read_text()) for n in "ab")
    assert one == other
    assert assets(tmp_path / "a").name != assets(tmp_path / "auto").name


def test_auto_continues_an_output_of_one_thread_but_not_the_reverse(tmp_path, tiny):
    train(tmp_path / "old", tiny, SHORT, {"data.vector_threads": 1})
    before = assets(tmp_path / "old")
    assert train(tmp_path / "old", tiny, SHORT, {"seeds": [1, 2]})["complete"]
    for name in (layout.REGISTRY, layout.REGISTRY_COPY):
        (tmp_path / "old" / name).unlink()
    assert train(tmp_path / "old", tiny, SHORT, {"seeds": [1, 2, 3]})["complete"]
    assert assets(tmp_path / "old") == before
    train(tmp_path / "new", tiny, SHORT)
    with pytest.raises(UserError, match='vector_threads: "auto" → 1'):
        train(tmp_path / "new", tiny, SHORT, {"data.vector_threads": 1})


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_continues_unchanged_after_its_vectors_are_made_again(
    tmp_path, tiny, monkeypatch, never_the_same, frozen
):
    settings = tiny | SHORT | {"data.cache": tmp_path / "prepared", "train.checkpoint_every": 1}
    settings |= {"model.freeze_embedding": frozen}
    train(tmp_path / "whole", settings)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "log_dev", lambda *_: 1 / 0)
        assert not train(tmp_path / "broken", settings)["complete"]
    (assets(tmp_path) / "initial/vectors.npy").write_bytes(b"damaged")
    assert train(tmp_path / "broken", settings)["complete"]
    assert len(never_the_same) == 2
    assert same_weights(weights(tmp_path / "whole"), weights(tmp_path / "broken"))


@pytest.mark.parametrize("finished", [False, True])
def test_of_two_drivers_the_first_ones_vectors_stay(
    mrc, tmp_path, tiny, monkeypatch, never_the_same, finished
):
    prepare(mrc, tmp_path, tiny)
    folder = assets(tmp_path)
    theirs = shutil.move(folder, tmp_path / "theirs")
    if not finished:
        (theirs / "manifest.json").unlink()
    call = word2vec.Word2Vec.__call__

    def overtaken(*given):
        storage.upload(theirs, str(folder))
        return call(*given)

    monkeypatch.setattr(word2vec.Word2Vec, "__call__", overtaken)
    prepare(mrc, tmp_path, tiny)
    verify(str(folder))
    first, kept = ((one / "initial/vectors.npy").read_bytes() for one in (theirs, folder))
    assert (len(never_the_same), kept) == (2, first)

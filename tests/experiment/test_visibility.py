"""Storage that the nodes do not share is refused. scripts/two_nodes.py shows it on real nodes."""

from contextlib import contextmanager

import pytest

from mrc_dist import launch
from mrc_dist.errors import Halted
from mrc_dist.launch import Launcher
from tests.support import arguments, train


@contextmanager
def hidden(folder):
    folder.mkdir(exist_ok=True)
    moved = folder.rename(folder.with_name("elsewhere"))
    try:
        yield
    finally:
        moved.rename(folder)


@pytest.mark.parametrize("unshared", ["out", "cache"])
def test_the_driver_names_the_node_and_the_path(mrc, tmp_path, tiny, monkeypatch, unshared):
    class TwoNodes(Launcher):
        one_machine = False

        def on_every_node(self, function):
            first = function()
            with hidden(tmp_path / unshared):
                return {"first": first, "second": function()}

    monkeypatch.setattr(launch, "launcher", lambda inline: TwoNodes())
    settings = tiny | {"output": tmp_path / "out", "data.cache": tmp_path / "cache"}
    ended = mrc("run", "demo", "--inline", *arguments(settings))
    assert ended.status == 2
    assert f"Node second does not see what the driver wrote to {tmp_path / unshared}/" in ended.err
    assert not (tmp_path / "out/main/seed-1").exists()


@pytest.mark.parametrize("unshared", ["out", "cache"])
def test_a_node_that_joins_later_halts_the_job(tmp_path, tiny, monkeypatch, unshared):
    class LateNode(Launcher):
        def train(self, runs, stop, on_event):
            run, _ = runs[0]
            run.require_storage()
            with hidden(tmp_path / unshared):
                run.require_storage()

    monkeypatch.setattr(launch, "launcher", lambda inline: LateNode())
    with pytest.raises(
        Halted, match=f"does not see what the driver wrote to {tmp_path / unshared}"
    ):
        train(tmp_path / "out", tiny, {"data.cache": tmp_path / "cache"})

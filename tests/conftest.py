import functools
import gc
import os
import sys
from collections import Counter
from typing import NamedTuple
from unittest import mock

import pytest
import torch
from hypothesis import settings

from mrc_dist import launch
from mrc_dist.documents import reading
from mrc_dist.nn import devices
from mrc_dist.nn.recurrent import choose_kernels
from scripts.gpu_check.encoders import save_encoder
from scripts.reader import tiny_settings
from scripts.runs import exit_status
from tests.support import SAMPLES, read_lines, train, write_lines
from tests.support.auto import save_auto, tiny_parts
from tests.support.ranks import WorkerGroup

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RAY_worker_niceness"] = "0"  # or other tests would starve them  # noqa: SIM112
os.environ.pop("RAY_ADDRESS", None)
if not torch.cuda.is_available():  # Triton reads this when it is imported
    os.environ["TRITON_INTERPRET"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)  # after pytest has dropped the tests that were not selected
def pytest_collection_modifyitems(items):
    """Group the tests for xdist, longest group first, so that its processes end together.

    A group is one file. But all files that use warm ranks form one group, so that only one
    process pays for starting the ranks.
    """
    with_ranks = {item.path for item in items if "on_ranks" in item.fixturenames}
    groups = {item: "ranks" if item.path in with_ranks else item.path.stem for item in items}
    seconds = Counter()
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
        seconds[group] += _rough_seconds(item)
    items.sort(key=lambda item: (-seconds[groups[item]], groups[item]))


def _rough_seconds(item):
    if item.get_closest_marker("ray"):
        return 60
    if item.get_closest_marker("slow") or "on_ranks" in item.fixturenames:
        return 3
    if {"small", "tiny"} & set(item.fixturenames):  # it probably trains
        return 1
    return 0.1


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    torch.set_num_threads(1)  # an earlier test's inline run may have taken every core
    _freeze_libraries(len(sys.modules))


@functools.cache
def _freeze_libraries(module_count):
    """Hide what has been imported from the garbage collector, again after any new import.

    Every training run begins with a collection. Searching torch, transformers and DeepSpeed would
    take longer than all the rest of a tiny run.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_fsync():
    """A tiny run waits for the disk 40 times, which matters only when the power fails."""
    with mock.patch("os.fsync", os.fstat):  # it too refuses a closed file
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Indexes and blocks stay out of the user's cache. Downloaded encoders stay in it."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("HF_HOME", f"{cache}/huggingface")
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=["auto", "torch", "triton"])
def kernels(request, monkeypatch):
    """Gives a recurrent layer each kind of kernels. Triton's run on a GPU if there is one."""
    on_gpu = request.param == "triton" and torch.cuda.is_available()
    if request.param == "torch":
        monkeypatch.setattr(devices, "_HAS_NUMBA", False)

    def given_to(layer):
        choose_kernels(layer, request.param.replace("torch", "auto"), device)
        return layer

    with torch.device("cuda" if on_gpu else "cpu") as device:
        yield given_to


@pytest.fixture
def reads_here(monkeypatch):
    """Documents are read in this process, which saves the second that a reader takes to start."""
    monkeypatch.setattr(reading.DocumentReader, "_in_process", lambda _, *a: reading._result(*a))


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def mrc(capfd):
    """The command, in this process."""

    def call(*arguments):
        capfd.readouterr()
        return Finished(exit_status(*arguments), *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides that make `demo` 20 steps: 5 an epoch, of which the last has 3 examples."""
    folder = tmp_path_factory.mktemp("tiny")
    files = {
        f"data.{split}": str(
            write_lines(
                folder / f"{split}.jsonl", read_lines(SAMPLES / f"multidoc.{split}.jsonl")[:count]
            )
        )
        for split, count in {"train": 35, "dev": 9, "test": 4}.items()
    }
    return files | {
        "seeds": [1],
        "data.segmenter": "rjieba",
        "model.embedding": 8,
        "model.hidden": 5,
        "train.epochs": 4,
        "train.batch_size": 8,
        "train.log_every": 1,
        "resources.cpus_per_worker": 1,
        "resources.gpus_per_worker": 0,
    }


@pytest.fixture(scope="session")
def trained(tmp_path_factory, tiny):
    """The output of a finished ensemble of two. Tests only read it."""
    output = tmp_path_factory.mktemp("trained")
    train(output, tiny, {"seeds": [1, 2]})
    return output


@pytest.fixture(scope="session")
def _teams():
    teams = {}
    yield teams
    for team in teams.values():
        team.shutdown()


@pytest.fixture
def on_ranks(_teams, tmp_path_factory, monkeypatch):
    """Makes the next inline experiments train on that many processes."""

    def choose(size, stop_at=float("inf")):
        if size not in _teams:
            _teams[size] = WorkerGroup(size, tmp_path_factory.mktemp("team"))
        _teams[size].stop_at = stop_at
        monkeypatch.setattr(launch, "launcher", lambda inline: _teams[size])

    return choose


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def small(tmp_path_factory, encoder):
    """For any task: its demo's name, and overrides that make it six questions and one seed."""

    @functools.cache
    def of(task):
        rows = read_lines(SAMPLES / f"{task}.train.jsonl")[:6]
        path = str(write_lines(tmp_path_factory.mktemp(task) / "six.jsonl", rows))
        settings = {f"data.{split}": path for split in ("train", "dev", "test")}
        settings |= {"seeds": [1], "train.log_every": 1, "train.epochs": 1, "train.min_steps": 2}
        settings |= {"train.eval_every": "end", "train.keep": "last"}
        settings |= {"resources.cpus_per_worker": 1, "resources.gpus_per_worker": 0}
        if task == "extractive":
            return "fewshot/demo", settings | {"data.shots": None, "model.encoder": encoder}
        settings |= tiny_settings(task)
        return "demo" if task == "multidoc" else f"{task}/demo", settings

    return of


@pytest.fixture(scope="session")
def auto_parts(tmp_path_factory):
    return tiny_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="session")
def tiny_auto(tmp_path_factory, auto_parts):
    """A folder of `auto` that always answers."""
    return save_auto(tmp_path_factory.mktemp("auto") / "auto", auto_parts)

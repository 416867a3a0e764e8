"""`mrc predict` of a large file, which here is one of more than two questions."""

import json
import shutil
import sys
import tarfile
from contextlib import contextmanager

import cloudpickle
import pytest

import mrc_dist
from mrc_dist import launch
from mrc_dist.inference import predicting
from mrc_dist.launch import Launcher
from mrc_dist.shards import plan
from scripts.gpu_check.encoders import save_encoder
from scripts.jobs import Job
from tests.support import PAPER_TASKS, ROOT, SAMPLES, read_lines, write_lines

TEXTS = ["the market is a b", "a town market 7", "market 9 c d e", "x y z the market town"]
OPINIONS = SAMPLES / "opinion.dev.jsonl"
READ = predicting._read
ASKED = ["the market", "a town", "nothing", "market 9", "x y", "c d", "the market"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("reader"), head="ForQuestionAnswering")


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(plan, "EVALUATION_ROUND", 2)
    monkeypatch.setattr(predicting, "_RERANKED_TOGETHER", 3)


@pytest.fixture
def asked(tmp_path):
    """A file of questions, and the option for their corpus."""
    (tmp_path / "documents").mkdir()
    for number, text in enumerate(TEXTS):
        (tmp_path / f"documents/{number}.txt").write_text(text)
    questions = write_lines(tmp_path / "asked.jsonl", [{"question": one} for one in ASKED])
    return [questions, f"--corpus={tmp_path}/documents"]


class Elsewhere(Launcher):
    """Its workers get only pickles, and copies of the models that are gone once they are loaded."""

    def __init__(self, folder):
        self.folder, self.items = folder, 0

    @contextmanager
    def workers(self, *models):
        for model in models:
            for name, folder in model.folders():
                shutil.copytree(folder, self.folder / name)
            sent(model).load_in_worker(self.folder, on_gpu=False)
            shutil.rmtree(self.folder)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr("mrc_dist.inference.handle.Ensemble")  # nothing is loaded again
            yield self.map

    def map(self, function, items):
        for item in items:
            self.items += 1
            yield sent(sent(function)(sent(item)))


def sent(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Call it to be in one."""

    def join():
        launcher = Elsewhere(tmp_path / "copies")
        monkeypatch.setattr(launch, "launcher", lambda inline: launcher)
        monkeypatch.setenv("RAY_ADDRESS", "auto")
        return launcher

    return join


@pytest.fixture
def parts_read(monkeypatch):
    """The size of each part that a model reads. Ctrl-C comes when there are `stop_at` of them."""

    class Sizes(list):
        stop_at = None

    sizes = Sizes()

    def counted(model, advance, questions):
        if len(sizes) == sizes.stop_at:
            sizes.stop_at = None
            sizes.clear()
            raise KeyboardInterrupt
        sizes.append(len(questions))
        return READ(model, advance, questions)

    monkeypatch.setattr(predicting, "_read", counted)
    return sizes


def predicted(mrc, folder, *arguments):
    """The output and what was said. Nothing else is left."""
    ended = mrc("predict", *arguments, "-o", folder / "out/answers", "--device=cpu")
    assert ended.status == 0, ended.err
    assert [path.name for path in (folder / "out").iterdir()] == ["answers"]
    return (folder / "out/answers").read_bytes(), ended.err


def stopped(mrc, folder, parts_read, *arguments):
    parts_read.clear()
    parts_read.stop_at = 2
    assert mrc("predict", *arguments, "-o", folder / "out/answers", "--device=cpu").status == 130
    return sorted((folder / "out/.answers.parts").iterdir())


@pytest.mark.parametrize(
    ("task", "option"), [*((task, "--submission") for task in PAPER_TASKS), ("multidoc", "--top=2")]
)
def test_workers_and_a_restart_change_no_byte(
    mrc, tmp_path, stored, cluster, parts_read, task, option
):
    first, *rest = read_lines(SAMPLES / f"{task}.dev.jsonl")[:7]
    rows = write_lines(tmp_path / "rows.jsonl", [first, {"question": 5.5}, *rest, first])
    arguments = [stored / task / "export", rows, option, "--skip-bad-records"]
    alone = predicted(mrc, tmp_path, *arguments)
    parts = list(parts_read)
    assert len(parts) > 2 and "skipped" in alone[1]
    stopped(mrc, tmp_path, parts_read, *arguments)
    assert predicted(mrc, tmp_path, *arguments) == alone
    assert parts_read == parts[2:]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predicting, "_read", READ)
        launcher = cluster()
        assert predicted(mrc, tmp_path, *arguments) == alone
    assert launcher.items > len(parts)


def test_checkpoints_read_and_rerank_on_the_workers(mrc, tmp_path, reader, stored, asked, cluster):
    other, reranker = stored / "extractive/export", stored / "selection/export"
    arguments = [reader, *asked, f"--with={other}", f"--reranker={reranker}", "--passages=2"]
    alone = predicted(mrc, tmp_path, *arguments, "--top=2")
    cluster()
    assert predicted(mrc, tmp_path, *arguments, "--top=2") == alone


def test_reranked_parts_are_pythons_lines(mrc, tmp_path, stored, asked):
    model, reranker = stored / "extractive/export", stored / "selection/export"
    predicted(mrc, tmp_path, model, *asked, f"--reranker={reranker}", "--passages=2")
    options = {"corpus": tmp_path / "documents", "reranker": reranker, "passages": 2}
    lines = mrc_dist.load(model, device="cpu").predict(ASKED, **options)
    assert read_lines(tmp_path / "out/answers") == lines


@pytest.mark.parametrize(
    ("change", "read"),
    [("nothing", 2), ("a part", 3), ("a question", 3), ("corpus", 4), ("model", 4), ("option", 4)],
)
def test_only_parts_that_still_apply_are_used(
    mrc, tmp_path, reader, asked, parts_read, change, read
):
    model = shutil.copytree(reader, tmp_path / "model")
    arguments = [model, *asked]
    parts = stopped(mrc, tmp_path, parts_read, *arguments)
    (parts[0].parent / ".left-by-a-kill.partial").touch()
    if change == "a part":
        parts[0].write_text(parts[0].read_text().replace('"probability": 0', '"probability": 1'))
    elif change == "a question":
        asked[0].write_text(asked[0].read_text().replace("a town", "z town"))
    elif change == "corpus":  # a copy changes no passage, but is cited too
        shutil.copy(tmp_path / "documents/0.txt", tmp_path / "documents/copy.txt")
    elif change == "model":
        settings = json.loads((model / "config.json").read_text())
        (model / "config.json").write_text(json.dumps(settings | {"hidden_act": "relu"}))
    elif change == "option":
        arguments.append("--top=2")
    continued = predicted(mrc, tmp_path, *arguments)
    assert len(parts_read) == read
    assert continued == predicted(mrc, tmp_path, *arguments)


def test_a_refusal_leaves_only_finished_parts(mrc, tmp_path, stored, parts_read):
    model, rows = stored / "opinion/export", read_lines(OPINIONS)[:6]
    file, out = write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "out/answers"
    parts = stopped(mrc, tmp_path, parts_read, model, file)
    write_lines(file, [*rows, {}])
    assert mrc("predict", model, file, "-o", out).status == 2
    assert all(part.exists() for part in parts)
    shutil.rmtree(out.parent)
    assert "line 7" in mrc("predict", model, file, "-o", out).err
    assert [path.name for path in out.parent.iterdir()] == [".answers.parts"]
    shutil.rmtree(out.parent)
    ended = mrc("predict", model, write_lines(file, [{}, *rows]), "-o", out)
    assert (ended.status, list(out.parent.glob("*"))) == (2, [])
    assert "is a folder" in mrc("predict", model, file, "-o", out.parent).err


@pytest.mark.slow
def test_auto_reads_on_workers(mrc, tmp_path, tiny_auto, asked, cluster):
    alone, launcher = predicted(mrc, tmp_path, tiny_auto, *asked)[0], cluster()
    assert (predicted(mrc, tmp_path, tiny_auto, *asked)[0], launcher.items > 2) == (alone, True)


def test_a_small_file_needs_no_workers(mrc, tmp_path, stored, cluster):
    rows = write_lines(tmp_path / "two.jsonl", read_lines(OPINIONS)[:2])
    launcher = cluster()
    predicted(mrc, tmp_path, stored / "opinion/export", rows)
    assert launcher.items == 0


def test_an_address_for_submitting_jobs_is_no_cluster(monkeypatch):
    monkeypatch.setattr(launch, "connected", lambda: False)
    assert not launch.in_cluster()
    for address, inside in {"http://127.0.0.1:8265": False, "127.0.0.1:6379": True}.items():
        monkeypatch.setenv("RAY_ADDRESS", address)
        assert launch.in_cluster() == inside


# A private Ray stands in for a cluster, whose nodes get the model through Ray. A worker dies once.
ON_RAY = """
import os, sys
from pathlib import Path
from mrc_dist.cli.main import main
from mrc_dist.inference import predicting
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.launch.ray.private import private_ray
from mrc_dist.shards import plan

def read(*arguments, died=Path(sys.argv[1]), driver=os.getpid()):
    from mrc_dist.inference.predicting import _read

    assert os.getpid() != driver
    if not died.exists():
        died.touch()
        os._exit(1)
    return _read(*arguments)

plan.EVALUATION_ROUND, predicting._read = 2, read
RayLauncher.one_machine, RayLauncher.kinds = False, []
with private_ray():
    main(sys.argv[2:])
"""


@pytest.mark.ray
def test_ray_gives_the_same_bytes_though_a_worker_dies(mrc, tmp_path, stored):
    rows = write_lines(tmp_path / "rows.jsonl", read_lines(OPINIONS)[:9])
    arguments = [stored / "opinion/export", rows, "--top=2"]
    alone, _ = predicted(mrc, tmp_path, *arguments)
    command = ["predict", *arguments, "-o", tmp_path / "spread", "--device=cpu"]
    with Job(sys.executable, "-c", ON_RAY, tmp_path / "died", *command) as job:
        assert job.finish() == 0
    assert (tmp_path / "died").exists()
    assert (tmp_path / "spread").read_bytes() == alone

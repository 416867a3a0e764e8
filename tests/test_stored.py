"""What released versions stored must open for good. Never regenerate the files in `stored`."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import mrc_dist
from mrc_dist.store.schemas import FORMAT
from tests.support import PAPER_TASKS, ROOT, logged, read_lines, train

# What stored/make.py left. The first release could make only its first part.
WHOLE = ["format-1-checksums", "format-2"]
ALL = ["format-1-finished", *WHOLE]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def unpacked(name):
        with tarfile.open(ROOT / f"tests/stored/{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return unpacked


@pytest.fixture
def stored(unpack):
    """For each task an export, its answers, and an experiment that stopped after step 2 of 4."""
    return unpack("format-1")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def assert_same(now, then):
    """Equal throughout, but for the rounding of probabilities and the fields that came later."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys() <= then.keys() | {"evidence", "nearest"}
        for key in then:
            assert_same(now[key], then[key])
    elif isinstance(then, list):
        for one, other in zip(now, then, strict=True):
            assert_same(one, other)
    else:
        assert now == (pytest.approx(then, rel=1e-3) if isinstance(then, float) else then)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["careful", "careful-onnx"])
def test_a_calibrated_folder_of_auto(unpack, model):
    unpack("auto-2")
    now = mrc_dist.load(model, device="cpu").predict("asked.jsonl", corpus="documents")
    then = read_lines(f"{model}.answers.jsonl")
    assert_same([{key: line[key] for key in then[0]} for line in now], then)


@pytest.mark.parametrize("model", ["bart", "llama"])
def test_generative_models_with_and_without_adapters(unpack, model):
    unpack("generative-2")
    now = mrc_dist.load(model, device="cpu").predict(f"{model}.jsonl")
    assert_same(now, read_lines(f"{model}.answers.jsonl"))


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_format_1(stored, task):
    folder = stored / task
    found = mrc_dist.load(folder / "export", device="cpu").predict(folder / "rows.jsonl")
    assert_same(found, read_lines(folder / "answers.jsonl"))
    before = sorted(folder.glob("stopped/prepared/*"))
    first_steps = read_lines(folder / "stopped/main/seed-1/metrics.jsonl")[:2]
    assert train(folder / "stopped", recipe=folder / "config.yaml")["complete"]
    assert sorted(folder.glob("stopped/prepared/*")) == before
    # They hold timings, which training again would change.
    assert read_lines(folder / "stopped/main/seed-1/metrics.jsonl")[:2] == first_steps
    expected = json.loads((folder / "losses.json").read_text())
    assert logged(folder / "stopped") == pytest.approx(expected, abs=1e-4)


def test_format_1_is_prepared_anew_where_no_run_needs_its_data(stored):
    folder = stored / "multidoc"
    before = set(folder.glob("stopped/prepared/*"))
    shutil.rmtree(folder / "stopped/main")
    assert train(folder / "stopped", recipe=folder / "config.yaml")["complete"]
    assert len(set(folder.glob("stopped/prepared/*")) - before) == len(before)


def test_format_1_weights_that_are_cut_short_are_refused(mrc, stored):
    path = stored / "multidoc/export/member-1/model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    ended = mrc("export", stored / "multidoc/export", stored / "copy")
    assert (ended.status, f"{path} is missing or damaged" in ended.err) == (2, True)


def test_format_1_assets_that_are_cut_short_or_gone(stored):
    folder = stored / "multidoc"
    (vocabulary,) = folder.glob("stopped/prepared/assets-*/vocabulary.json")
    content = vocabulary.read_bytes()
    vocabulary.unlink()
    cell = train(folder / "stopped", recipe=folder / "config.yaml")
    assert f"Delete {vocabulary.parent} and run" in cell["runs"][0]["error"]
    vocabulary.write_bytes(content[:-9])
    assert train(folder / "stopped", recipe=folder / "config.yaml")["complete"]
    expected = json.loads((folder / "losses.json").read_text())
    assert logged(folder / "stopped") == pytest.approx(expected, abs=1e-4)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("release", ALL)
def test_reading_changes_no_file(mrc, unpack, release):
    before = contents(folder := unpack(release))
    for model in ("finished", "export"):
        found = mrc_dist.load(model, device="cpu").predict("multidoc.test.jsonl")
        assert_same(found, read_lines(f"{model}.answers.jsonl"))
    assert mrc("status", "finished").out.count("done") == 2
    assert mrc("compare", "finished", "finished").status == 0
    assert contents(folder) == before


@pytest.mark.parametrize("release", ALL)
def test_a_finished_output_is_kept_and_takes_a_further_seed(mrc, unpack, release):
    unpack(release)
    shutil.copytree("finished", "before")
    before, (then,) = contents("finished/prepared"), read_json("finished/results.json")["cells"]
    cell = train("finished", recipe="finished.yaml")
    assert (cell["ensemble"], cell["mean"]) == (then["ensemble"], then["mean"])
    assert read_json("finished/experiment.json")["format"] == FORMAT
    assert '"right": false' in Path("finished/report.html").read_text("utf-8")

    cell = train("finished", {"seeds": [1, 2, 3]}, recipe="finished.yaml")
    assert (cell["complete"], contents("finished/prepared")) == (True, before)
    scores = [[run["dev"]["rouge_l"] for run in one["runs"][:2]] for one in (cell, then)]
    assert scores[0] == pytest.approx(scores[1])
    assert mrc("compare", "before", "finished").status == 0


@pytest.mark.parametrize("release", ALL)
def test_a_lost_result_is_restored(unpack, release):
    unpack(release)
    then = read_json("finished/main/seed-1/result.json")
    Path("finished/main/seed-1/result.json").unlink()
    assert train("finished", recipe="finished.yaml")["runs"][0]["seconds"] == then["seconds"]


@pytest.mark.parametrize(
    ("release", "name"), [*((one, "warm") for one in ALL), *((one, "stopped") for one in WHOLE)]
)
def test_a_stopped_output_goes_on_with_its_own_data(unpack, release, name):
    """`warm` draws samples and starts from an ensemble. `stopped` has a corpus and an encoder."""
    unpack(release)
    before = contents(f"{name}/prepared")
    if name == "stopped":  # that release did not read sheets
        Path("documents/fares.csv").write_text("Boat,Fare\nGull,5")
    assert train(name, recipe=f"{name}.yaml")["complete"]
    assert contents(f"{name}/prepared") == before
    for seed, losses in enumerate(read_json(f"{name}.losses.json"), 1):
        assert logged(name, seed=seed) == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize("release", WHOLE)
def test_a_student_and_its_exports_answer_as_they_did(unpack, release):
    unpack(release)
    before = contents("student/prepared")
    assert train("student", {"seeds": [1]}, recipe="student.yaml")["complete"]
    assert contents("student/prepared") == before
    for model in ("student", "for-transformers"):
        found = mrc_dist.load(model, device="cpu").predict("extractive.train.jsonl")
        assert_same(found, read_lines(f"{model}.answers.jsonl"))


@pytest.mark.parametrize("release", WHOLE)
@pytest.mark.parametrize("model", ["calibrated", "onnx"])
def test_a_calibration_still_holds_for_its_reranker(mrc, unpack, release, model):
    unpack(release)
    assert mrc("export", model, "copy").status == 0
    keys = ("id", "answer", "start", "end", "probability", "confidence")
    then = [{key: line[key] for key in keys} for line in read_lines(f"{model}.answers.jsonl")]
    for name in (model, "copy"):
        loaded = mrc_dist.load(name, device="cpu")
        found = loaded.predict("asked.jsonl", corpus="documents", reranker="./reranker")
        assert_same([{key: line[key] for key in keys} for line in found], then)


def test_the_first_release_keeps_its_data_and_its_runs_without_a_registry(unpack):
    unpack("format-1-finished")
    Path("finished/experiment.json").unlink()
    before = [contents(f"finished/{name}") for name in ("prepared", "main/seed-1/probabilities")]
    assert train("finished", {"seeds": [1, 2, 3]}, recipe="finished.yaml")["complete"]
    assert [contents(f"finished/{n}") for n in ("prepared", "main/seed-1/probabilities")] == before


@pytest.mark.parametrize("release", ALL)
@pytest.mark.parametrize("name", ["predictions.test.jsonl", "submission.test.json"])
def test_lost_answers_are_made_again(unpack, release, name):
    path = unpack(release) / "finished/main" / name
    count = len(read_lines(path))
    path.unlink()
    train("finished", recipe="finished.yaml")
    assert len(read_lines(path)) == count


@pytest.mark.parametrize("release", ALL)
def test_an_export_stands_for_the_start_of_a_stopped_output(mrc, unpack, release):
    unpack(release)
    assert mrc("export", "finished", "copy").status == 0
    assert train("warm", {"train.init_from": "copy"}, recipe="warm.yaml")["complete"]

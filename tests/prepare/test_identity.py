import shutil
from pathlib import Path

import pytest

from mrc_dist import source_code
from mrc_dist.errors import UserError
from mrc_dist.experiment.registry import folder_name
from mrc_dist.prepare import identity
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.training import worker
from tests.support import arguments, same_weights, train, weights, write_lines

SHORT = {"train.max_steps": 1}


def folders(output):
    return {path.parent.name for path in output.glob("prepared/*/manifest.json")}


def upgrade(monkeypatch):
    monkeypatch.setattr(identity, "reading_code", lambda *_, **__: "corrected")


@pytest.mark.parametrize("undone", [False, True])
@pytest.mark.parametrize("key", ["data.train", "data.dictionary"])
def test_a_file_edited_after_its_hashing_is_refused(tmp_path, tiny, monkeypatch, key, undone):
    path = tmp_path / "input"
    content = Path(tiny[key]).read_bytes() if key in tiny else "月湖镇\n景区\n".encode()
    path.write_bytes(content)
    records = Preparation.records

    def editing(self, *arguments):
        path.write_bytes(content.partition(b"\n")[2])
        yield from records(self, *arguments)
        if undone:
            path.write_bytes(content)

    settings = (
        tiny | SHORT | {key: path, "data.segmenter": "jieba" if key not in tiny else "rjieba"}
    )
    with monkeypatch.context() as patch, pytest.raises(UserError, match="input changed while"):
        patch.setattr(Preparation, "look_at_files", lambda *_: None)
        patch.setattr(Preparation, "records", editing)
        train(tmp_path / "out", settings)
    assert not list(tmp_path.glob("out/prepared/*"))
    assert train(tmp_path / "out", settings)["complete"]


def test_a_name_that_changes_the_reading_changes_the_run(tmp_path, tiny):
    train(tmp_path, tiny, SHORT)
    before = folders(tmp_path)
    train(tmp_path, tiny, SHORT, {"data.dev": shutil.copy(tiny["data.dev"], tmp_path / "v.json")})
    assert folders(tmp_path) == before
    renamed = shutil.copy(tiny["data.dev"], tmp_path / "zhidao.dev.json")
    with pytest.raises(UserError, match=r"data\.dev: .* is read otherwise, because of its name"):
        train(tmp_path, tiny, SHORT, {"data.dev": renamed})


def test_corrected_code_prepares_anew_but_runs_keep_their_data(mrc, tmp_path, tiny, monkeypatch):
    cache = {"data.cache": tmp_path / "prepared"}
    train(tmp_path / "old", tiny, SHORT, cache)
    before, model = folders(tmp_path), tmp_path / "old/main/seed-1/model/model.safetensors"
    written = model.stat().st_mtime_ns
    upgrade(monkeypatch)
    settings = arguments(tiny | SHORT | cache | {"output": tmp_path / "old", "seeds": [1, 2]})
    assert "as another version of mrc-dist read it" in mrc("run", "demo", "--inline", *settings).err
    assert (folders(tmp_path), model.stat().st_mtime_ns) == (before, written)
    train(tmp_path / "new", tiny, SHORT, cache)
    assert len(folders(tmp_path) - before) == len(before)


def test_a_run_continues_only_on_the_examples_it_began_with(tmp_path, tiny, trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker, "_finish", lambda *_: 1 / 0)
        train(tmp_path, tiny, {"train.checkpoint_every": 8})
    upgrade(monkeypatch)
    shutil.rmtree(tmp_path / "prepared")
    with monkeypatch.context() as patch:
        records = Preparation.records
        patch.setattr(Preparation, "records", lambda *given: list(records(*given))[1:])
        assert "of other training data" in train(tmp_path, tiny)["runs"][0]["error"]
    shutil.rmtree(tmp_path / "prepared")
    assert train(tmp_path, tiny)["complete"]
    assert same_weights(weights(tmp_path), weights(trained))


def test_a_finished_run_answers_questions_that_are_now_read_otherwise(tmp_path, tiny, monkeypatch):
    records = Preparation.records
    with monkeypatch.context() as patch:
        patch.setattr(Preparation, "records", lambda *given: list(records(*given))[1:])
        assert train(tmp_path, tiny, SHORT)["runs"][0]["dev"]["questions"] == 8
    upgrade(monkeypatch)
    shutil.rmtree(tmp_path / "prepared")
    cell = train(tmp_path, tiny, SHORT, {"seeds": [1, 2]})
    assert [run["dev"]["questions"] for run in cell["runs"]] == [9, 9]


@pytest.mark.parametrize(
    ("name", "added", "has_corpus", "counts"),
    [
        ("tasks/multidoc/models/mixed.py", "changed = 1", True, False),
        ("tasks/opinion/formats.py", "changed = 1", True, False),
        ("tasks/multidoc/formats.py", "changed = 1", False, True),
        ("formats/rows.py", "changed = 1", False, True),
        ("formats/rows.py", "# a comment", False, False),
        ("documents/pdf/reader.py", "changed = 1", False, False),
        ("documents/pdf/reader.py", "changed = 1", True, True),
    ],
)
def test_the_reading_code_is_that_of_readers(
    tmp_path, monkeypatch, name, added, has_corpus, counts
):
    package = Path(source_code.__file__).parent
    copy = shutil.copytree(package, tmp_path / "package", ignore=lambda *_: ["__pycache__"])
    (copy / name).write_text(f"{(copy / name).read_text()}{added}\n")
    before = identity.reading_code("multidoc", has_corpus)
    monkeypatch.setattr(source_code, "_PACKAGE", copy)
    monkeypatch.setattr(source_code, "_parsed", source_code._parsed.__wrapped__)
    assert (identity.reading_code.__wrapped__("multidoc", has_corpus) != before) == counts


def test_a_file_that_is_gone_is_named_once_it_is_needed(tmp_path, tiny):
    path = Path(shutil.copy(tiny["data.train"], tmp_path / "train.jsonl"))
    train(tmp_path, tiny, SHORT, {"data.train": path})
    path.unlink()
    assert train(tmp_path, tiny, SHORT, {"data.train": path, "seeds": [1, 2]})["complete"]
    shutil.rmtree(tmp_path / "prepared")
    with pytest.raises(UserError, match=r"train\.jsonl is gone, and is needed again"):
        train(tmp_path, tiny, SHORT, {"data.train": path})


def test_a_corpus_may_be_one_file_but_must_hold_something(tmp_path, tiny):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/scan.png").touch()
    rows = write_lines(tmp_path / "q.jsonl", [{"question": "门票多少钱", "answer": "40元"}])
    settings = tiny | SHORT | {"data.train": rows, "data.dev": rows, "data.test": []}
    with pytest.raises(UserError, match=r"data\.corpus: .*texts holds no file that can be read"):
        train(tmp_path / "out", settings, {"data.corpus": tmp_path / "texts"})
    (tmp_path / "one.txt").write_text("景区的门票是40元。", "utf-8")
    assert train(tmp_path / "out", settings, {"data.corpus": tmp_path / "one.txt"})["complete"]


def test_a_long_chinese_name_fits_a_folder(tmp_path):
    (tmp_path / f"{folder_name({'variant': '长' * 100})}-12345678").mkdir()
    assert folder_name({"variant": "长" * 5}).endswith("长" * 5)


def test_old_shards_serve_where_their_file_is_gone(mrc, tmp_path, tiny, monkeypatch):
    path = Path(shutil.copy(tiny["data.train"], tmp_path / "train.jsonl"))
    settings = tiny | SHORT | {"data.train": path, "output": tmp_path}
    assert mrc("prepare", "demo", "--inline", *arguments(settings)).status == 0
    path.unlink()
    upgrade(monkeypatch)
    assert mrc("prepare", "demo", "--inline", *arguments(settings)).status == 0
    assert train(tmp_path, settings)["complete"]

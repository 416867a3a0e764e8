"""A model is its weights, and a document's name is part of the data."""

import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import huggingface_hub.constants
import pytest
import sentencepiece

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.saved_models import folder
from mrc_dist.store import storage
from mrc_dist.text.tokenizer import Tokenizer
from scripts.gpu_check.encoders import TINY, save_encoder
from tests.support import SAMPLES, read_lines, train, write_lines

ROWS = read_lines(SAMPLES / "extractive.dev.jsonl")[:55]
OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    """Two checkpoints that differ only in their weights, by commit."""
    return {
        commit: Path(
            save_encoder(
                tmp_path_factory.mktemp("reader"),
                head="ForQuestionAnswering",
                sizes=TINY | {"initializer_range": spread},
            )
        )
        for commit, spread in {OLD: 0.2, NEW: 0.3}.items()
    }


@pytest.fixture
def hub(readers, tmp_path, monkeypatch):
    """A hub on this machine, on which every model has those two revisions."""

    class Hub(http.server.BaseHTTPRequestHandler):
        main, breaks = OLD, False

        def do_HEAD(self):
            revision, _, name = self.path.partition("/resolve/")[2].partition("/")
            commit = {"main": Hub.main}.get(revision, revision)
            path = readers.get(commit, tmp_path) / name
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content[:0] if Hub.breaks and name == "model.safetensors" else content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it remembers its address
        yield Hub
        server.shutdown()


def answers(name):
    return mrc_dist.load(name, device="cpu").predict(ROWS[:3])


def test_a_revision_can_be_named_and_is_recorded(mrc, hub, readers, tmp_path):
    assert mrc("export", "team/reader", tmp_path / "copy").status == 0
    stored = json.loads((tmp_path / "copy/member-1/model.json").read_bytes())
    assert stored["settings"]["model.encoder"] == f"team/reader@{OLD}"
    hub.main = NEW
    assert answers("team/reader") == answers(readers[NEW])
    assert answers(f"team/reader@{OLD}") == answers(readers[OLD]) != answers(readers[NEW])


@pytest.mark.parametrize("key", ["model.encoder", "train.teacher"])
def test_a_new_revision_is_another_model(hub, small, tmp_path, key):
    def run(output, name):
        named = {key: name, "data.cache": tmp_path / "cache"}
        return train(tmp_path / output, settings, named, recipe=recipe)["runs"][0]

    recipe, settings = small("extractive")
    first = run("a", "team/reader")
    assert first["data"][key] == [OLD]
    prepared, hub.main = set(tmp_path.glob("cache/*")), NEW
    with pytest.raises(UserError, match=f"new revision; to go on, set {key}=team/reader@{OLD}"):
        run("a", "team/reader")
    assert run("a", f"team/reader@{OLD}") == first
    assert run("b", "team/reader")["data"][key] == [NEW]
    kind = "teacher" if key == "train.teacher" else "assets"
    assert set(tmp_path.glob(f"cache/{kind}-*")) - prepared


def test_a_download_that_breaks_off_says_so(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.breaks = True
    with pytest.raises(UserError, match="Its download failed") as refusal:
        answers("team/reader")
    assert "local directory" not in str(refusal.value)


def test_an_output_of_version_0_1_goes_on(hub, small, tmp_path, monkeypatch):
    """It recorded no commits. tests/test_stored.py has one without its documents' names."""
    recipe, settings = small("extractive")
    settings = settings | {"model.encoder": "team/reader"}
    with monkeypatch.context() as earlier:
        earlier.setattr("mrc_dist.tasks.inputs.settings.EncoderModel.on_hub", lambda self: {})
        train(tmp_path / "run", settings, recipe=recipe)
    for path in (tmp_path / "run").glob("experiment*.json"):
        record = json.loads(path.read_bytes())
        record["cells"][0] |= {"reading_code": ["earlier"]}
        del record["checksum"], record["unpinned"], record["cells"][0]["prepared"]
        path.write_text(json.dumps(record | {"format": 1}))
    assert train(tmp_path / "run", settings, {"seeds": [1, 2]}, recipe=recipe)["complete"]


def test_a_renamed_document_is_other_data(tmp_path):
    shutil.copytree(SAMPLES / "guide/documents", corpus := tmp_path / "documents")
    settings = {"data.train": SAMPLES / "guide/questions.csv", "data.corpus": corpus, "seeds": 1}
    settings |= {"data.columns": {"question": "问题", "answer": "答案"}, "train.max_steps": 1}
    settings |= {"data.cache": tmp_path / "cache", "data.vectors": "random"}
    first = train(tmp_path / "a", settings, recipe="documents")
    corpus = settings["data.corpus"] = corpus.rename(tmp_path / "moved")
    assert train(tmp_path / "a", settings, recipe="documents") == first
    (corpus / "towns-4.md").rename(corpus / "villages.md")
    with pytest.raises(UserError, match="has another name"):
        train(tmp_path / "a", settings, recipe="documents")
    train(tmp_path / "b", settings, recipe="documents")
    assert len(list(tmp_path.glob("cache/train-*"))) == 2


@pytest.mark.parametrize("kind", ["mrc", "onnx"])
def test_a_loaded_model_does_not_change_with_its_files(mrc, readers, tmp_path, kind):
    for commit, reader in readers.items():
        assert mrc("export", reader, tmp_path / commit, f"--format={kind}").status == 0
    model = mrc_dist.load(tmp_path / OLD, device="cpu")
    before = model.predict(ROWS[:3])
    shutil.copytree(tmp_path / NEW, tmp_path / OLD, dirs_exist_ok=True)
    assert model.predict(ROWS[:3]) == before != answers(tmp_path / OLD)


def test_a_model_that_is_replaced_while_it_loads_is_refused(mrc, readers, tmp_path, monkeypatch):
    for commit, reader in readers.items():
        assert mrc("export", reader, tmp_path / commit).status == 0

    def verify_then_replace(*arguments):
        record = verify(*arguments)
        shutil.copytree(tmp_path / NEW, tmp_path / OLD, dirs_exist_ok=True)
        return record

    verify = folder.verify_model
    monkeypatch.setattr(folder, "verify_model", verify_then_replace)
    with pytest.raises(UserError, match="changed while it was being loaded"):
        answers(tmp_path / OLD)


def test_a_calibration_is_bound_to_its_members(mrc, readers, tmp_path):
    rows, model = write_lines(tmp_path / "rows.jsonl", ROWS), tmp_path / "model"
    assert mrc("calibrate", readers[OLD], rows, "-o", model).status == 0
    assert mrc("export", readers[NEW], tmp_path / "other").status == 0
    assert "confidence" in answers(model)[0]
    shutil.copytree(tmp_path / "other/member-1", model / "member-1", dirs_exist_ok=True)
    assert "left out" in mrc("export", model, tmp_path / "copy").err
    assert answers(model) == answers(tmp_path / "copy") == answers(readers[NEW])
    with pytest.raises(UserError, match="other members"):
        mrc_dist.load(model, device="cpu").predict(ROWS[:1], precision=0.5)


def test_a_cells_calibration_is_bound_to_its_runs(small, tmp_path):
    recipe, settings = small("extractive")
    dev = write_lines(tmp_path / "dev.jsonl", ROWS)
    for seed in (1, 2):
        train(tmp_path / f"{seed}", settings, {"data.dev": dev, "seeds": seed}, recipe=recipe)
    assert "confidence" in answers(tmp_path / "1")[0]
    shutil.rmtree(tmp_path / "1/main/seed-1")
    shutil.copytree(tmp_path / "2/main/seed-2", tmp_path / "1/main/seed-1")
    assert "confidence" not in answers(tmp_path / "1")[0]


@pytest.mark.parametrize("lost", ["tokenizer", "weights"])
def test_an_encoder_that_would_be_made_up_is_refused(readers, small, tmp_path, lost):
    recipe, settings = small("extractive")
    shutil.copytree(readers[OLD], encoder := tmp_path / "encoder")
    if lost == "tokenizer":
        for path in encoder.glob("tokenizer*"):
            path.unlink()
    else:
        path = encoder / "model.safetensors"
        path.write_bytes(path.read_bytes().replace(b'"bert.', b'"trunk'))
    with pytest.raises(UserError, match=f"cannot be loaded. It.* {lost}"):
        train(tmp_path / "run", settings, {"model.encoder": encoder}, recipe=recipe)


def test_a_tokenizer_that_is_only_a_sentencepiece_model_loads(tmp_path):
    with (tmp_path / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(row["context"] for row in ROWS), model_writer=file, vocab_size=80
        )
    (tmp_path / "config.json").write_bytes(storage.to_json({"model_type": "deberta-v2"}))
    ids, _ = Tokenizer(lambda: str(tmp_path)).encode("The town is known for its market.")
    assert len(set(ids.tolist())) > 3

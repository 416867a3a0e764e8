import json
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import torch

import mrc_dist
from mrc_dist.errors import Damaged, UserError
from mrc_dist.exports import to_onnx
from mrc_dist.exports.onnx import tracing
from mrc_dist.nn import packing
from mrc_dist.nn.encoder import PADDED_FAMILIES, Encoder
from mrc_dist.saved_models import graphs
from mrc_dist.saved_models.origins import identified
from mrc_dist.store import layout
from scripts.gpu_check.encoders import TINY, save_encoder
from tests.nn.test_encoder import batch_of, network_of
from tests.support import ROOT, SAMPLES, read_lines, train, write_lines
from tests.test_stored import assert_same

ROWS = read_lines(SAMPLES / "extractive.dev.jsonl")[:52]
HEADS = """
from mrc_dist.bases import Qass

class Pooled(Qass):
    def query(self, states, asked):
        return super().query(states, asked) + asked.inputs.means(states)[:, None]

class Counted(Qass):  # a trace keeps the int
    def query(self, states, asked):
        return super().query(states, asked) + 9 * states[: int(asked.inputs.lengths[0])].mean(0)
"""


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("reader"), head="ForQuestionAnswering")


@pytest.fixture(scope="module")
def int8(tmp_path_factory, reader):
    to_onnx.export(reader, str(folder := tmp_path_factory.mktemp("int8")), True, False)
    return folder


@pytest.mark.parametrize(
    ("name", "seeds"),
    [
        ("three_gates", 2),
        ("bert_lstm", 1),
        ("reader", 1),
        ("best_reader", 2),
        ("frozen", 1),
        ("classifier", 1),
        *(pytest.param(n, 1, marks=pytest.mark.slow) for n in ("qass", "pooling", "cross_encoder")),
    ],
)
def test_every_model_with_an_encoder_answers_as_in_torch(mrc, tmp_path, run_of, name, seeds):
    output, questions = run_of(name, seeds)
    ended = mrc("export", output, tmp_path, "--format=onnx")
    assert (ended.status, ended.out) == (0, "")
    assert len(list(tmp_path.glob("member-*/encoder.onnx"))) == seeds
    assert not list(tmp_path.rglob("*.safetensors"))
    expected = read_lines(output / "main/predictions.dev.jsonl")
    assert_same(mrc_dist.load(tmp_path).predict(questions), expected)


@pytest.mark.parametrize(
    "family",
    ["modernbert", *slow(*(f for f in packing.FAMILIES + PADDED_FAMILIES if f != "modernbert"))],
)
def test_every_family_of_encoders_reads_any_length(tmp_path, family, monkeypatch):
    encoder = Encoder(network_of(family))
    traced, batch = ({**b, "tokens": b["tokens"].numpy()} for b in (batch_of([20]), batch_of()))
    with torch.no_grad():
        expected = encoder(batch_of()).numpy()
    for in_int8, tolerance in {False: 1e-4, True: 0.05}.items():
        tracing.write_encoder(encoder, [traced], tmp_path, in_int8)
        for has_vnni in (graphs._has_vnni, lambda: False):
            with monkeypatch.context() as patch:
                patch.setattr(graphs, "_has_vnni", has_vnni)
                errors = np.abs(graphs.Graphs(tmp_path)._states(batch) - expected)
            assert errors[batch["tokens"][:, 2] == 1].mean() < tolerance  # no head reads the others


@pytest.mark.slow
def test_a_users_head_is_traced_and_then_needs_no_trust(mrc, tmp_path, small, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heads.py").write_text(HEADS)
    recipe, settings = small("extractive")
    for head in ("Pooled", "Counted"):
        train(head, settings, {"model.type": f"heads:{head}"}, recipe=recipe)
    assert "--trust-code" in mrc("export", "Pooled", "out", "--format=onnx").err
    ended = mrc("export", "Counted", "out", "--format=onnx", "--trust-code")
    assert (ended.status, "differ from torch's" in ended.err) == (2, True)
    assert mrc("export", "Pooled", "out", "--format=onnx", "--trust-code").status == 0
    expected = read_lines("Pooled/main/predictions.dev.jsonl")
    assert_same(mrc_dist.load("out").predict(settings["data.dev"]), expected)


def test_int8_is_close_and_depends_on_no_other_question_nor_the_threads(int8, reader, monkeypatch):
    model, rows = mrc_dist.load(int8), ROWS[:8]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    together = model.predict(rows)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for row, line in zip(rows, together, strict=True):
        assert model.predict([row]) == [line | {"probability": pytest.approx(line["probability"])}]
    exact = [line["probability"] for line in mrc_dist.load(reader, device="cpu").predict(rows)]
    assert [line["probability"] for line in together] == pytest.approx(exact, rel=0.1)
    assert [line["probability"] for line in together] != pytest.approx(exact, rel=1e-5)


def test_calibration_and_reranker_carry_over_and_need_no_torch(mrc, tmp_path, reader):
    sizes = TINY | {"num_labels": 1}
    cross = save_encoder(tmp_path / "cross", head="ForSequenceClassification", sizes=sizes)
    (documents := tmp_path / "documents").mkdir()
    for number, row in enumerate(ROWS[:3]):
        (documents / f"{number}.txt").write_text(row["context"], "utf-8")
    distinct = [row | {"question": f"{row['question']} {n}"} for n, row in enumerate(ROWS)]
    rows, calibrated = write_lines(tmp_path / "rows.jsonl", distinct), tmp_path / "calibrated"
    options = ["--corpus", documents, "--reranker", cross, "--passages=1", "--unanswerable=0"]
    assert mrc("calibrate", reader, rows, "-o", calibrated, *options).status == 0
    for model, name in {calibrated: "onnx", cross: "onnx-cross"}.items():
        assert mrc("export", model, tmp_path / name, "--format=onnx").status == 0
    assert mrc("export", tmp_path / "onnx-cross", tmp_path / "copy").status == 0
    assert identified(tmp_path / "copy")[1] == identified(cross)[1]

    asking = [ROWS[0]["question"], documents, "--json", "--passages=1", "--reranker"]
    expected = json.loads(mrc("ask", calibrated, *asking, cross).out)
    assert "confidence" in expected["answers"][0]
    block = "import sys; sys.modules.update(torch=None, transformers=None, onnx=None)"
    script = f"{block}; from mrc_dist.cli.main import main; main()"
    command = [sys.executable, "-c", script, "ask", tmp_path / "onnx", *asking, tmp_path / "copy"]
    assert_same(json.loads(subprocess.check_output(command, cwd=ROOT)), expected)


def test_an_export_that_differs_from_torch_leaves_nothing(mrc, tmp_path, reader, monkeypatch):
    states = graphs.Graphs._states
    monkeypatch.setattr(graphs.Graphs, "_states", lambda self, batch: 1.5 * states(self, batch))
    ended = mrc("export", reader, tmp_path / "out", "--format=onnx")
    assert (ended.status, "differ from torch's" in ended.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_refusals_name_the_way_out(mrc, tmp_path, trained, int8, small):
    for model, option, words in [
        (trained, "--format=onnx", f"train.teacher={trained}"),
        (trained, "--int8", "needs --format onnx"),
        (int8, "--format=onnx", "the model that it was made from"),
        (int8, "--format=transformers", "the model that it was made from"),
    ]:
        ended = mrc("export", model, tmp_path / "out", option)
        assert (ended.status, words in ended.err, (tmp_path / "out").exists()) == (2, True, False)
    with pytest.raises(UserError, match="runs on the CPU"):
        mrc_dist.load(int8, device="cuda")
    recipe, settings = small("extractive")
    for key in ("model.encoder", "train.init_from"):
        with pytest.raises(UserError, match=f"{key}.* is an ONNX export"):
            train(tmp_path / key, settings, {key: int8}, recipe=recipe)


@pytest.mark.parametrize("name", [layout.ENCODER_GRAPH, layout.ENCODER_WEIGHTS, "head.onnx"])
def test_damage_is_reported_by_name(tmp_path, int8, name):
    path = shutil.copytree(int8, tmp_path / "copy") / "member-1" / name
    path.write_bytes(path.read_bytes()[:-1])
    for _ in range(2):
        with pytest.raises(Damaged, match=f"{name} is missing or damaged. Copy or export"):
            mrc_dist.load(tmp_path / "copy")
        path.unlink(missing_ok=True)


def test_a_released_export_still_opens(tmp_path):
    """Never regenerate it."""
    with tarfile.open(ROOT / "tests/stored/onnx-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = mrc_dist.load(tmp_path / "export").predict(tmp_path / "rows.jsonl")
    assert_same(found, read_lines(tmp_path / "answers.jsonl"))

import json
import tarfile
from pathlib import Path

import pytest
import torch
from scipy.special import softmax

import mrc_dist
from mrc_dist.saved_models.folder import verify_model
from mrc_dist.text import hub
from tests.support import ROOT, read_lines, train
from tests.support.models import settings_of
from tests.support.ranks import slow_except
from tests.test_stored import assert_same

QUESTION, TEXTS = "the market", ["the town is 7 a b market", "c 9 the d"]


def loaded(folder, auto_class):
    library = hub.transformers()
    network, report = getattr(library, auto_class).from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    tokenizer = library.AutoTokenizer.from_pretrained(folder)
    return torch.no_grad()(lambda *texts: network(**tokenizer(*texts, return_tensors="pt")))


def test_a_reader_answers_the_same_and_has_a_card(mrc, tmp_path, run_of):
    output, _ = run_of("span")
    assert mrc("export", output, tmp_path, "--format=transformers").status == 0
    logits = loaded(tmp_path, "AutoModelForQuestionAnswering")(QUESTION, TEXTS[0])
    allowed = [0, *range(4, 11)]  # [CLS] and the context
    start, end = (x[0, allowed].softmax(0)[1:] for x in (logits.start_logits, logits.end_logits))
    (found,) = mrc_dist.load(output).predict([{"question": QUESTION, "context": TEXTS[0]}])
    assert found["probability"] == pytest.approx(float(start.outer(end).triu().max()), rel=1e-4)
    card = (tmp_path / "README.md").read_text()
    result = json.loads((output / "main/seed-1/result.json").read_text())
    assert f"| dev | 6 | f1 | {result['dev']['f1']:.2f} |" in card
    assert f"train.lr: {result['config']['train.lr']}" in card
    assert str(output.parent) not in "".join(p.read_text() for p in tmp_path.glob("*.[jm][sd]*"))


def test_a_reader_of_documents_has_a_head_without_bias(mrc, tmp_path, run_of):
    assert mrc("export", run_of("reader")[0], tmp_path, "--format=transformers").status == 0
    assert loaded(tmp_path, "AutoModelForQuestionAnswering")(QUESTION, TEXTS[0]).end_logits.any()


def test_a_classifier_names_its_classes(mrc, tmp_path, run_of):
    assert mrc("export", run_of("classifier")[0], tmp_path, "--format=transformers").status == 0
    assert loaded(tmp_path, "AutoModelForSequenceClassification")(*TEXTS).logits.shape == (1, 3)
    labels = json.loads((tmp_path / "config.json").read_text())["id2label"]
    assert labels == {"0": "True", "1": "False", "2": "Unidentified"}


@pytest.mark.slow  # importing sentence-transformers takes seconds
def test_a_cross_encoder_scores_the_same(mrc, tmp_path, run_of):
    from sentence_transformers import CrossEncoder

    output, _ = run_of("cross_encoder")
    assert mrc("export", output, tmp_path, "--format=transformers").status == 0
    scores = CrossEncoder(str(tmp_path), device="cpu").predict([(QUESTION, t) for t in TEXTS])
    (found,) = mrc_dist.load(output).predict([{"question": QUESTION, "candidates": TEXTS}])
    assert softmax(scores) == pytest.approx(found["probabilities"], abs=1e-5)


def test_what_has_no_class_is_refused_with_the_way_out(mrc, tmp_path, run_of, trained):
    ensemble = run_of("three_gates", 2)[0]
    for model, cause in {
        ensemble: "an ensemble of 2",
        ensemble / "main/seed-1": "no class for model.type=calibrated",
        run_of("bert_lstm", 1)[0]: "no class for model.type=siamese",
        trained: "no pretrained encoder",
    }.items():
        ended = mrc("export", model, tmp_path / "out", "--format=transformers")
        assert (ended.status, (tmp_path / "out").exists()) == (2, False)
        assert cause in ended.err
        assert f"train.teacher={model}" in ended.err


def test_our_own_folders_do_not_load_in_transformers(mrc, tmp_path, run_of):
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, library = tmp_path / "extractive", hub.transformers()
    assert mrc("export", old / "export", tmp_path / "again").status == 0
    for folder in (run_of("span")[0] / "main/seed-1/model", tmp_path / "again/member-1"):
        for kind in (library.AutoModel, library.BertForQuestionAnswering):
            with pytest.raises(ValueError, match="--format transformers"):
                kind.from_pretrained(folder)
    with pytest.raises((ValueError, OSError)):
        library.AutoModelForQuestionAnswering.from_pretrained(tmp_path / "again")
    found = mrc_dist.load(tmp_path / "again", device="cpu").predict(old / "rows.jsonl")
    assert_same(found, read_lines(old / "answers.jsonl"))


def test_a_marked_model_is_mended_and_is_an_encoder(tmp_path, small):
    recipe, settings = small("extractive")
    train(tmp_path / "a", settings, recipe=recipe)
    path = tmp_path / "a/main/seed-1/model/config.json"
    before = path.read_bytes()
    path.unlink()
    assert train(tmp_path / "a", settings, recipe=recipe)["complete"]
    verify_model(str(path.parent))
    assert path.read_bytes() == before
    assert train(tmp_path / "b", settings, {"model.encoder": path.parent}, recipe=recipe)[
        "complete"
    ]


@pytest.mark.parametrize(
    ("name", "auto_class"),
    slow_except(
        [("llama", "AutoModelForCausalLM")],
        [
            ("llama", "AutoModelForCausalLM"),
            ("bart", "AutoModelForSeq2SeqLM"),
            ("span", "AutoModelForQuestionAnswering"),
            ("classifier", "AutoModelForSequenceClassification"),
        ],
    ),
)
@torch.no_grad()
def test_adapters_are_merged_or_loaded_by_peft(mrc, tmp_path, small, encoder, name, auto_class):
    from peft import PeftModel

    recipe, settings = settings_of(name, small, encoder)
    with torch.enable_grad():
        train(tmp_path / "run", settings, {"model.lora": 2, "train.lr": 0.05}, recipe=recipe)
    for folder, *more in (["merged"], ["adapter", "--adapter"]):
        ended = mrc("export", tmp_path / "run", tmp_path / folder, "--format=transformers", *more)
        assert ended.status == 0, ended.err
    kind, ids = getattr(hub.transformers(), auto_class), torch.tensor([[2, 60, 70, 80, 3]])
    options = {"dtype": "float32"} | ({"num_labels": 3} if name == "classifier" else {})
    base = kind.from_pretrained(settings["model.encoder"], **options)
    untrained = base(ids)[0]
    merged = kind.from_pretrained(tmp_path / "merged")(ids)[0]
    adapted = PeftModel.from_pretrained(base, tmp_path / "adapter")(input_ids=ids)[0]
    torch.testing.assert_close(adapted, merged, atol=1e-4, rtol=1e-4)
    assert not merged.allclose(untrained, atol=0.01)
    texts = (path.read_text() for path in tmp_path.glob("[am]*/*.[jm][sd]*"))
    assert str(Path(encoder).parent) not in "".join(texts)
    if name == "span":
        assert mrc("export", tmp_path / "run", tmp_path / "onnx", "--format=onnx").status == 0
        assert not list(tmp_path.glob("onnx/*/frozen*"))
        answers = [
            mrc_dist.load(tmp_path / one).predict(settings["data.dev"]) for one in ("run", "onnx")
        ]
        assert len({tuple(line["answer"] for line in lines) for lines in answers}) == 1


def test_a_generative_model_has_no_onnx_and_no_adapter_without_lora(mrc, tmp_path, run_of):
    for options, cause in [
        (["--format=onnx"], "it is generative"),
        (["--format=transformers", "--adapter"], "trained with model.lora"),
    ]:
        ended = mrc("export", run_of("bart")[0], tmp_path / "out", *options)
        assert (ended.status, cause in ended.err, (tmp_path / "out").exists()) == (2, True, False)

"""`search`, `--embedder` and `auto`."""

import json
import shutil
import sys

import numpy as np
import pytest

import mrc_dist
from mrc_dist.inference import searching
from mrc_dist.inference.search_models import ModelEmbedder
from mrc_dist.saved_models.auto import Parts, announced
from mrc_dist.serving import watching
from mrc_dist.text import hub
from scripts.gpu_check.encoders import save_encoder
from scripts.jobs import Job, wait_for
from tests.support import SAMPLES
from tests.support.embedders import save_embedder, their_vectors
from tests.support.servers import served

pytestmark = pytest.mark.usefixtures("reads_here")

GUIDE = SAMPLES / "guide/documents"
QUESTION, TEXTS = "Where is the market?", ["The market is in the town. " * 9, "门票", "A"]


@pytest.fixture(scope="module")
def embedder(tmp_path_factory, encoder):
    return save_embedder(tmp_path_factory.mktemp("embedder") / "model", encoder)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("reader"), head="ForQuestionAnswering")


def vectors(name):
    model = ModelEmbedder(name, "cpu", False)
    return model.of_question(QUESTION)[None], model.of_passages(TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["mean", "cls", "max"])
def test_a_checkpoint_and_its_exports_embed_as_sentence_transformers_does(
    tmp_path, encoder, mrc, pooling
):
    from sentence_transformers import SentenceTransformer

    way = {"question_prefix": "ask: ", "passage_prefix": "text: ", "longest": 40}
    old = save_embedder(tmp_path / "old", encoder, pooling=pooling, **way)
    SentenceTransformer(old, device="cpu").save(new := str(tmp_path / "new"))
    expected = np.concatenate(their_vectors(old, [QUESTION], TEXTS))
    assert mrc("export", old, tmp_path / "int8", "--format=onnx", "--int8").status == 0
    assert mrc("export", old, tmp_path / "back", "--format=transformers").status == 0
    for name, rounding in {old: 1e-5, new: 1e-5, tmp_path / "int8": 0.03}.items():
        assert np.concatenate(vectors(name)) == pytest.approx(expected, abs=rounding)
    found = np.concatenate(their_vectors(tmp_path / "back", [QUESTION], TEXTS))
    assert found == pytest.approx(expected, abs=1e-5)
    whole, int8 = (ModelEmbedder(name, "cpu", False) for name in (old, tmp_path / "int8"))
    assert whole.identity == int8.identity and whole.version != int8.version


def test_what_cannot_embed_is_refused(tmp_path, embedder, reader, trained):
    dense = shutil.copytree(embedder, tmp_path / "dense")
    (dense / "modules.json").write_text('[{"type": "sentence_transformers.Dense", "path": ""}]')
    for name, cause in {dense: "Dense module", reader: "trained to embed", trained: "task"}.items():
        with pytest.raises(ValueError, match=cause):
            ModelEmbedder(name, "cpu", False)


def test_search_gives_what_the_command_prints_and_the_reader_reads(mrc, embedder, reader):
    model = mrc_dist.load(reader)
    assert model.search("zzz", GUIDE) == []
    found = model.search("zzz", GUIDE, top=3, embedder=embedder)
    printed = mrc("passages", GUIDE, "--question=zzz", "--top=3", "--json", "--embedder", embedder)
    assert [*map(json.loads, printed.out.splitlines())] == found
    assert len(found) == 3 and found[0].keys() >= {"file", "page", "heading", "text"}
    read = model.retriever([GUIDE], "utf-8", 3, embedder, None).passages("zzz")
    assert [passage.shown() for passage in read] == found
    assert "Add --question" in mrc("passages", GUIDE, "--top=3").err


def test_a_question_that_the_embedder_cannot_read_is_searched_by_its_words(embedder, reader):
    assert mrc_dist.load(reader).search("Где рынок?", GUIDE, embedder=embedder) == []


def test_auto_goes_by_the_documents_language_and_a_folder_comes_first(
    tmp_path, monkeypatch, capfd, auto_parts, reader
):
    (english := tmp_path / "english.md").write_text("The market is in the town.")
    search = mrc_dist.load("auto")
    search.parts = auto_parts._replace(embedder=Parts().embedder, reranker="no/ranker")
    monkeypatch.setattr(hub, "is_downloaded", lambda name: False)
    assert search._chosen("auto", "embedder", search.corpus([english], "utf-8")) == Parts().embedder
    assert announced(Parts().embedder) == Parts().embedder
    assert f"Downloading {Parts().embedder}" in capfd.readouterr().err
    assert search.search("门票", english, GUIDE, top=2) == searching.Search().search(
        "门票", english, GUIDE, top=2, embedder=auto_parts.embedder, reranker=auto_parts.reranker
    )
    monkeypatch.chdir(tmp_path)
    shutil.copytree(reader, "auto")
    assert mrc_dist.load("auto").ask("market", english)["files"] == 1


@pytest.mark.slow
def test_a_calibration_holds_only_for_its_own_search(tmp_path, mrc, embedder, reader):
    columns, out = "--columns={question: 问题, answer: 答案}", tmp_path / "calibrated"
    given = SAMPLES / "guide/questions.csv", columns, "--corpus", GUIDE, "--embedder", embedder
    assert mrc("calibrate", reader, *given, "-o", out).status == 0
    model = mrc_dist.load(out)
    assert "caveat" not in model.ask("门票", GUIDE, embedder=embedder)
    assert "calibrated with --embedder model" in model.ask("门票", GUIDE)["caveat"]


@pytest.mark.slow
def test_a_server_embeds_a_new_file(tmp_path, monkeypatch, embedder, reader):
    monkeypatch.setattr(watching, "_PAUSE", 0.02)
    (tmp_path / "a.md").write_text("The market is in the town.")
    app = mrc_dist.asgi_app(model := mrc_dist.load(reader), tmp_path, embedder=embedder)
    (search,) = model._fused.values()
    with served(app):
        (tmp_path / "b.md").write_text("A ferry.")
        wait_for(lambda: len(search.search("zzz", 5)) == 2)


@pytest.mark.slow
def test_auto_finds_a_passage_in_other_words(tmp_path):
    topics = {
        "leave": "Parental leave lasts sixteen weeks, at full pay.",
        "office": "Home office: you can work from home on two days a week.",
        "parking": "Visitors park behind the warehouse.",
        "laptops": "Laptops are replaced after three years.",
    }
    for name, text in topics.items():
        (tmp_path / f"{name}.md").write_text(text)
    question = "How much time off do I get after my baby is born?"
    assert mrc_dist.load("auto").search(question, tmp_path)[0]["text"] == topics["leave"]


ON_RAY = """
import sys
from mrc_dist.cli.main import main
from mrc_dist.documents.reading import DocumentReader
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.launch.ray.private import private_ray
from mrc_dist.retrieval import corpus, meaning
from mrc_dist.tasks.selection.collator import SelectionCollator

def only_questions(self, texts, are_questions, forward, vectors=SelectionCollator.vectors):
    assert are_questions
    return vectors(self, texts, are_questions, forward)

DocumentReader.read, SelectionCollator.vectors = None, only_questions  # in the driver
corpus.usable_threads, meaning._BATCH = lambda: 1, 16
RayLauncher.one_machine, RayLauncher.kinds = False, []
with private_ray():
    main(sys.argv[1:])
"""


@pytest.mark.ray
def test_rays_workers_read_and_embed(tmp_path, monkeypatch, mrc, embedder):
    command = ["passages", GUIDE, "--question=门票", "--top=3", "--json", "--embedder", embedder]
    expected = mrc(*command).out.splitlines()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Job(sys.executable, "-c", ON_RAY, *command) as job:
        assert job.finish() == 0
        assert [line for line in job.output.splitlines() if line.startswith("{")] == expected != []

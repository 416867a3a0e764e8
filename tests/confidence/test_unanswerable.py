import pytest

from mrc_dist.confidence.unanswerable import made_unanswerable, search_elsewhere
from mrc_dist.formats.records import Record
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.retrieval.retriever import Retriever
from mrc_dist.tasks import task_named

FILLER = " Nothing more is known of it, and nobody has asked about it."
OWN = ["The mill was built by Ada Quill.", "The mill was built of stone, and rebuilt."]
OTHER = ["The bridge was built by Tom Reed."]


def corpus_of(folder, **files):
    for name, paragraphs in files.items():
        (folder / f"{name}.txt").write_text("\n\n".join(text + FILLER for text in paragraphs))
    corpus = Corpus([str(folder)], "utf-8")
    corpus.update()
    return corpus


def elsewhere(corpus, *answers):
    found = search_elsewhere(Retriever(corpus, 3), "Who built the mill?", list(answers), 3)
    return sorted(passage.text.removesuffix(FILLER) for passage in found)


@pytest.mark.parametrize("answers", [["ada  quill"], ["Quill, Ada"], []])
def test_the_whole_of_the_own_document_is_withheld(tmp_path, answers):
    assert elsewhere(corpus_of(tmp_path, own=OWN, other=OTHER), *answers) == OTHER


def test_every_file_with_the_answer_is_withheld(tmp_path):
    corpus = corpus_of(tmp_path, own=OWN, other=OTHER, again=["Ada Quill built it.", "A mill."])
    assert elsewhere(corpus, "Ada Quill") == OTHER


def test_of_a_single_file_only_the_answer_is_withheld(tmp_path):
    assert elsewhere(corpus_of(tmp_path, all=OWN + OTHER), "Ada Quill") == OTHER + OWN[1:]


def test_only_the_share_is_asked_again(tmp_path):
    rows = [{"answer": "Ada Quill"}, {"answer": ""}, {"answer": "Ada", "context": "Ada"}] * 9
    records = [Record("a", "", {"question": "Who built the mill?", **row}) for row in rows]
    corpus, form = corpus_of(tmp_path, own=OWN, other=OTHER), task_named("extractive").files
    again = made_unanswerable(records, 1 / 3, Retriever(corpus, 3), form)
    assert [record.body["context"] for record in again] == [OTHER[0] + FILLER] * 3

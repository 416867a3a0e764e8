import gzip
import shutil

import pytest
import torch

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.settings import DataSettings
from mrc_dist.tasks.selection import formats
from tests.support import REAL, parts, read_lines, real_data, train, write_lines


def questions(path):
    return [
        formats.read_question(record)
        for record in formats.SelectionFiles().records(str(path), DataSettings())
    ]


def score(folder, labels, scores):
    question = {"id": 1, "question": "q", "candidates": [*"abcd"], "labels": labels}
    found = mrc_dist.evaluate(
        write_lines(folder / "p", [{"id": 1, "probabilities": scores}]),
        write_lines(folder / "r", [question, question | {"id": 2, "labels": [0] * 4}]),
    )
    return [found[key] for key in ("map", "mrr", "p_at_1", "questions")]


def test_scores_and_ties(tmp_path):
    assert score(tmp_path, [0, 1, 1, 0], [2, 4, 1, 3]) == [75, 100, 100, 1]
    assert score(tmp_path, [1, 0, 0, 0], [1, 1, 1, 1]) == [25, 25, 0, 1]


@real_data
def test_wikiqa_and_its_authors_scores():
    folder = REAL / "wikiqa"
    found = mrc_dist.evaluate(folder / "WikiQA.CNN-Cnt.test.rank", folder / "WikiQA-test.tsv")
    assert [round(found[key], 2) for key in ("map", "mrr", "questions")] == [66.75, 68.18, 243]
    for name, rows in {"test.tsv": 6165, "train.txt": 20360}.items():
        assert sum(len(q.candidates) for q in questions(folder / f"WikiQA-{name}")) == rows


def test_labels_as_typed_and_a_forgotten_one(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer,label\nq,a,1.0\nq,b,FALSE\nq,c,0E+00\n")
    assert questions(tmp_path / "a.csv")[0].labels == [True, False, False]
    (tmp_path / "a.csv").write_text("question,answer,label\nq,a,1\nq,b,\n")
    with pytest.raises(UserError, match="some have none"):
        questions(tmp_path / "a.csv")


def test_in_an_faq_the_other_rows_are_the_negatives(tmp_path):
    (tmp_path / "faq.csv").write_text("question,answer\nq1,a\nq2,b\nq1,c\nq3,a\n")
    found = [
        dict(zip(q.candidates, q.labels, strict=True)) for q in questions(tmp_path / "faq.csv")
    ]
    assert [{text for text in one if one[text]} for one in found] == [{"a", "c"}, {"b"}, {"a"}]
    assert all(one.keys() == {"a", "b", "c"} for one in found)


@pytest.mark.parametrize(
    ("line", "candidates", "labels", "missed"),
    [
        ("idx_1 idx_2\t7", ["yes"], [True], []),
        ("7\tidx_1 idx_2\t8 7", ["it", "yes"], [False, True], []),
        ("life\tidx_1 idx_2\t7\t8", ["it"], [False], ["yes"]),
    ],
)
def test_insuranceqas_forms(tmp_path, line, candidates, labels, missed):
    (tmp_path / "q.gz").write_bytes(gzip.compress(line.encode()))
    with pytest.raises(UserError, match="Put `vocabulary` and the answers"):
        questions(tmp_path / "q.gz")
    (tmp_path / "vocabulary").write_text("idx_1\tis\nidx_2\tit\nidx_3\tyes\n")
    (tmp_path / "answers.label.token_idx").write_text("7\tidx_3\n8\tidx_2\n")
    (found,) = questions(tmp_path / "q.gz")
    assert (found.question, found.candidates) == ("is it", candidates)
    assert (found.labels, found.missed) == (labels, missed)


@real_data
@pytest.mark.parametrize("version", ["V1", "V2"])
def test_the_official_insuranceqa_questions_are_read(tmp_path, version):
    folder = shutil.copytree(REAL / "insuranceqa" / version, tmp_path / "own")
    folder.chmod(0o755)
    files = [path for path in folder.iterdir() if "question" in path.name]
    (folder / "answers.label.token_idx").write_text("".join(f"{n}\tidx_1\n" for n in range(30000)))
    counts = sorted(sum(bool(q.reference()) for q in questions(path)) for path in files)
    assert counts == {"V1": [1000, 12887], "V2": [2000]}[version]


def test_shuffling_candidates_changes_no_score(tmp_path, small):
    recipe, settings = small("selection")
    rows = read_lines(settings["data.train"])
    rows = [row | {key: row[key][::-1] for key in ("candidates", "labels")} for row in rows]
    turned = write_lines(tmp_path / "turned.jsonl", rows)
    one = train(tmp_path / "a", settings, recipe=recipe)
    other = train(
        tmp_path / "b", settings, {"data.train": turned, "data.dev": turned}, recipe=recipe
    )
    assert one["ensemble"]["dev"] == other["ensemble"]["dev"]


def test_each_distinct_answer_is_encoded_once(tmp_path, small):
    reader, _, _, examples = parts(tmp_path, *small("selection"))
    model, read = reader.build(pretrained=True).eval(), []
    model.lstm.register_forward_hook(lambda _, given, __: read.append(len(given[1].lengths)))
    predict = reader.predictor(model, torch.device("cpu"))
    with torch.no_grad():
        for asked in ("甲", "乙"):
            predict([examples[0] | {"question_text": asked}])
    assert read == [1, 6, 1]


@pytest.mark.parametrize("hardest", [False, True])
def test_the_hinge_follows_its_formula(tmp_path, small, hardest):
    margin = 0.3
    # For each question, the cosine of its right answer and those of its wrong ones.
    cosines = [(0.5, [0.4, -0.2, 0.7]), (-0.4, [-0.6]), (0.9, [0.1, 0.2]), (0.1, [0.0, -0.1])]
    settings = {"model.margin": margin, "model.hardest": hardest, "model.negatives": 3}
    reader, _, examples, _ = parts(tmp_path, *small("selection"), settings)
    chosen, scores, expected = [], [], 0
    for example, (right, wrongs) in zip(examples, cosines, strict=False):
        chosen.append(example | {"wrong": example["wrong"][: len(wrongs)]})
        scores += [right, *wrongs]
        hinges = [max(0, margin - right + wrong) for wrong in wrongs]
        expected += max(hinges) if hardest else sum(hinges) / len(hinges)
    model = reader.build(pretrained=True)
    model.register_forward_hook(lambda module, inputs, output: torch.tensor(scores).view_as(output))
    loss = reader.losses(model, reader.collate(chosen, seed=0), epoch=0)["loss"]
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize("attention", [False, True])
@pytest.mark.parametrize("lstm", [False, True])
def test_every_variant_on_word_vectors_has_dropout(tmp_path, small, lstm, attention):
    variant = {"model.lstm": lstm, "model.attention": attention, "model.dropout": 0.5}
    reader, _, examples, _ = parts(tmp_path, *small("selection"), variant)
    model, batch = reader.build(pretrained=True), reader.collate(examples, 0)
    for training in (False, True):
        first, second = (model.train(training)(batch) for _ in range(2))
        assert first.equal(second) != training

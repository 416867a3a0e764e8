"""The scripts behind docs/results.md, on tiny stand-ins for the public files."""

import json
import re

import numpy as np
import pytest
import transformers

from mrc_dist.text.tokenizer import Tokenizer
from scripts.reproduce import plain, unspaced, untrained
from scripts.reproduce.__main__ import TABLES, main
from scripts.reproduce.distractors import write_questions
from tests.support import ROOT, SAMPLES, read_lines

TOWNS = ("青河", "白石", "红叶", "金沙", "黑水", "绿柳", "蓝田", "黄岩")


def write_cmrc(path):
    paragraphs = []
    for number, town in enumerate(TOWNS):
        year = f"{1950 + number}年"
        context = f"{town}镇在山下。{town}车站建于{year}。镇上的人很多。"
        answers = [{"text": year, "answer_start": context.index(year)}]
        asked = {"id": town, "question": f"{town}车站建于哪一年？", "answers": answers}
        paragraphs.append({"context": context, "qas": [asked]})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    return path


def test_a_question_gets_its_own_passage_and_four_others(tmp_path):
    write_questions(write_cmrc(tmp_path / "cmrc.json"), tmp_path / "questions.jsonl")
    for town, question in zip(TOWNS, read_lines(tmp_path / "questions.jsonl"), strict=True):
        texts = [document["paragraphs"][0] for document in question["documents"]]
        assert len(set(texts)) == 5
        assert [town in text for text in texts] == [True, False, False, False, False]
        assert [one["is_selected"] for one in question["documents"]] == [town in t for t in texts]


def test_the_rules_without_training():
    question, passage = "车站建于哪一年？", "镇在山下。大家知道，车站建于1950年。人很多。"
    assert [rule(question, passage) for rule in untrained.RULES] == [
        "大家知道，车站建于1950年",
        "车站建于1950年",
        "大家知道，",
        "1950年",
        "大家知道，1950年",
    ]


def test_plain_decoding_takes_the_best_window_and_may_abstain():
    offsets = [None, (0, 2), (3, 5)]
    unsure = plain.Window(np.array([9, 1, 0]), np.array([9, 1, 0]), offsets)
    sure = plain.Window(np.array([0, 0, 2]), np.array([0, 0, 2]), offsets)
    assert plain.answer("ab cd", [unsure, sure], abstains=True) == "cd"
    assert plain.answer("ab cd", [unsure], abstains=True) == ""
    assert plain.answer("ab cd", [unsure], abstains=False) == "ab"


@pytest.mark.slow
def test_the_cmrc_tables_hold_the_runs_own_scores(tmp_path, capsys):
    for split in ("train", "trial", "dev"):
        write_cmrc(tmp_path / f"cmrc2018/cmrc2018_{split}.json")
    settings = ["seeds=[1,2]", "train.epochs=1", "model.hidden=4", "data.min_count=1"]
    tables = "ensemble", "claims", "cmrc_parts"
    main([str(tmp_path), str(tmp_path / "work"), *tables, *settings, "--inline"])
    printed = capsys.readouterr().out
    (cell,) = json.loads((tmp_path / "work/cmrc/mixed/results.json").read_text())["cells"]
    members = ", ".join(f"{run['test']['rouge_l']:.2f}" for run in cell["runs"])
    assert f"| members | {members} |" in printed
    assert f"| ensemble | {cell['ensemble']['test']['rouge_l']:.2f} |" in printed
    assert "| attention across documents | `match_lstm` |" in printed
    (*_, last) = json.loads((tmp_path / "work/cmrc/parts/results.json").read_text())["cells"]
    assert f"| all_parts | {last['mean']['test']['rouge_l']:.2f} ±" in printed


@pytest.mark.slow
def test_cross_validation_scores_each_question_once_and_unseen(tmp_path, capsys):
    (tmp_path / "dureader").mkdir()
    lines = (SAMPLES / "multidoc.train.jsonl").read_bytes().splitlines(keepends=True)
    for split, own in (("train", lines[:20]), ("dev", lines[20:30])):
        (tmp_path / f"dureader/search.{split}.json").write_bytes(b"".join(own))
    settings = ["seeds=[1,2]", "train.epochs=1", "data.vector_epochs=1"]
    main([str(tmp_path), str(tmp_path / "work"), "dureader", *settings, "--inline"])
    scores, tested = [], []
    for fold in (tmp_path / "work/dureader").glob("fold-*"):
        train, test = (
            [row["question_id"] for row in read_lines(fold / f"{split}.jsonl")]
            for split in ("train", "test")
        )
        assert sorted(train + test) == list(range(1, 31))
        tested += test
        (cell,) = json.loads((fold / "small/results.json").read_text())["cells"]
        scores.append([cell["ensemble"]["test"], cell["against"]["test"]["rule"]])
    assert sorted(tested) == list(range(1, 31))
    ensemble, rule = np.mean([[one["rouge_l"] for one in pair] for pair in scores], axis=0)
    printed = capsys.readouterr().out
    assert f"| `dureader/small` | {ensemble:.2f} |" in printed
    assert f"| the rule | {rule:.2f} |" in printed


@pytest.mark.slow
def test_the_opinion_table_has_every_reader(tmp_path, capsys):
    (tmp_path / "opinion").mkdir()
    for split in ("train", "dev"):
        (tmp_path / f"opinion/yesno.{split}.jsonl").symlink_to(SAMPLES / "opinion.dev.jsonl")
    settings = ["seeds=[1]", "train.max_steps=1", "model.hidden=4", "data.segmenter=rjieba"]
    main([str(tmp_path), str(tmp_path / "work"), "opinion_readers", *settings, "--inline"])
    rows = re.findall(r"^\| `(\w+)` \| \d", capsys.readouterr().out, re.MULTILINE)
    assert rows == ["stacked", "match_lstm", "bidaf", "r_net", "qanet"]


def test_unspaced_passages_are_tokenized_word_by_word_and_questions_as_before(tmp_path):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", "a", "b", "Ġb"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    source, saved = str(tmp_path / "source"), tmp_path / "saved"
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[("Ġ", "b")]).save_pretrained(source)
    config = transformers.RobertaConfig(vocab_size=9, hidden_size=12, num_hidden_layers=0)
    transformers.RobertaForMaskedLM(config).save_pretrained(source)
    unspaced.save_encoder(source, saved)
    row = unspaced.tabbed({"context": "a b\nb", "qas": [{"question": "a b", "answers": ["a b"]}]})
    (asked,), encode = row["qas"], Tokenizer(lambda: str(saved)).encode
    ids, offsets = encode(row["context"])
    assert [pieces[number] for number in ids] == ["a", "b", "b"]
    assert offsets.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert [pieces[number] for number in encode(asked["question"])[0]] == ["a", "Ġb"]
    assert asked["answers"][0] in row["context"]


@pytest.mark.parametrize(("table", "cause"), [("roberta", "lacks squad/dev"), ("x", "no table x")])
def test_a_missing_file_or_table_is_named(tmp_path, capsys, table, cause):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), str(tmp_path), table])
    assert cause in capsys.readouterr().err


def test_the_results_page_names_every_table():
    page = (ROOT / "docs/results.md").read_text("utf-8")
    assert [table for table in TABLES if f"`{table.__name__}`" not in page] == []

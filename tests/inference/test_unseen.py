"""Long questions, long passages, and text in a script that the model lacks."""

import re
from collections import Counter

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import mrc_dist
from mrc_dist.errors import UserError
from mrc_dist.formats.records import Record
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.tasks import task_named
from mrc_dist.text.literacy import foreign_script, knows_of_tokens
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.shortening import best_window
from scripts.gpu_check.encoders import save_encoder
from tests.support import PAPER_TASKS, SAMPLES, config_of, read_lines, train, write_lines

HELLO = "Good morning to all of you, and many thanks for your kind help last week. " * 8
CHATTER = "大家好，感谢各位上周的热心帮助。" * 20
FILLER = "出发前记得查看天气预报。"


@pytest.mark.parametrize(
    ("question", "asks"),
    [
        (f"{HELLO}When does it open?", "when does it open ?"),
        (f"When does it open? {HELLO}", "when does it open ?"),
        (f"How are you? {HELLO}When does it open? {HELLO}Any idea?", "when does it open ?"),
        (f"{HELLO}Tell me when it opens. {HELLO}", "tell me when it opens"),
        (f"{HELLO}Opening hours of the shop", "opening hours of the shop"),
        (f"{HELLO.replace('.', '')}when does it open? {HELLO}", "when does it open ?"),
        (f"{CHATTER}门票多少钱。{CHATTER}", "门票 多少 钱"),
    ],
)
def test_a_long_question_keeps_the_part_that_asks(question, asks):
    words = Segmenter("rjieba")(question)
    kept = words.at(words.asking(question, 20))
    assert (len(kept), asks in " ".join(kept)) == (20, True)


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_the_end_of_a_long_question_reaches_every_network(tmp_path, small, task):
    recipe, settings = small(task)
    train(tmp_path, settings, {"train.max_steps": 0}, recipe=recipe)
    model, rows = mrc_dist.load(tmp_path, device="cpu"), read_lines(settings["data.dev"])
    key = "query" if "query" in rows[0] else "question"
    greeting = HELLO if rows[0][key].isascii() else CHATTER
    asked = [rows[0] | {key: greeting + row[key]} for row in (rows[0], rows[-1])]
    one, other = (model.predict([row])[0]["probability"] for row in asked)
    assert one != other


@pytest.mark.parametrize("repeats", [1, 30])
def test_a_long_question_is_searched_by_what_it_asks(tmp_path, repeats):
    greeting = " ".join(f"Regards to friend{n} and to neighbour{n}." for n in range(15 * repeats))
    texts = {"shop": "The shop opens at nine.", "fans": "Regards from friend1."}
    for name, text in (texts | {f"{n}": f"Page {n}." for n in range(6)}).items():
        (tmp_path / f"{name}.txt").write_text(text)
    (corpus := Corpus([str(tmp_path)], "utf-8")).update()
    (best,) = corpus.search(f"{greeting} When does the shop open? {greeting}", 1)
    assert best.text == texts["shop"]


@pytest.mark.parametrize("place", [0, 70, 400, 900])
@pytest.mark.parametrize("form", ["context", "text", "paragraphs", "documents"])
def test_multidoc_reads_to_the_end(trained, monkeypatch, place, form):
    """The network is one that finds 门票, wherever it is shown that word."""
    sentences = [FILLER] * place + ["门票。"] + [FILLER] * (900 - place)
    fields = {
        "context": {"context": "".join(sentences)},
        "text": {"documents": [FILLER, "".join(sentences)], "question_type": "ENTITY"},
        "paragraphs": {"documents": [{"paragraphs": sentences}], "question_type": "billing"},
        "documents": {"documents": sentences},
    }[form]
    model, sizes = mrc_dist.load(trained / "main/seed-1", device="cpu"), []
    (member,) = model.ensemble.members
    (sought,) = member.preparer.inputs.vocabulary.encode(["门票"])

    def forward(batch):
        sizes.append(len(batch["passage_words"]))
        scores = 1 + 1e6 * (batch["passage_words"] == sought)
        return np.tile((scores / scores.sum())[None, :, None], 2)

    monkeypatch.setattr(member, "forward", forward)
    (line,) = model.predict([{"question": "门票多少钱"} | fields])
    assert (line["answer"], line["probability"] > 0.9) == ("门票", True)
    assert max(sizes) <= 5 * 500
    assert sum(sizes) < 2 * len(Segmenter("rjieba")("".join(sentences)).words)


def test_opinion_reads_the_part_of_a_long_passage_that_is_asked_about():
    preparer = task_named("opinion").preparer(config_of("opinion/demo"), None)
    row = {"question": "可以露营吗", "passage": f"{FILLER * 200}湖边禁止露营。{FILLER * 200}"}
    example = preparer.eval_example(Record("rows", "row 1", row), Counter())
    assert "湖边禁止露营。" in example["passage"]["text"]
    assert example["length"] == len(example["passage"]["words"].split()) == 300


@given(st.lists(st.integers(0, 6), max_size=30), st.lists(st.integers(0, 6)), st.integers(1, 9))
def test_no_window_matches_better_than_the_best(passage, question, limit):
    def score(words):
        return sum(1 / passage.count(word) for word in words if word in question)

    best = passage[best_window(passage, question, limit)]
    assert len(best) == min(limit, len(passage))
    assert all(score(passage[n : n + limit]) < score(best) + 1e-3 for n in range(len(passage)))


def test_text_that_the_model_cannot_read_gets_that_reason(tmp_path, trained):
    english = save_encoder(tmp_path / "reader", head="ForQuestionAnswering", characters=["é"])
    (folder := tmp_path / "english").mkdir()
    (folder / "shop.md").write_text("The shop opens at nine, and it sells the KX kettle.")
    cases = [
        (english, "门票多少钱", SAMPLES / "guide/documents", "passages.*Chinese"),
        (english, "What is the fare?", SAMPLES / "guide/documents", "passages.*Chinese"),
        (english, "KX什么时候开始卖", folder, "question.*Chinese"),
        (trained, "When does the shop open?", folder, "passages.*Latin"),
        (trained, "门票多少钱", folder, "passages.*Latin"),
    ]
    for name, question, documents, cause in cases:
        result = mrc_dist.load(name, device="cpu").ask(question, documents)
        assert result["answers"] == []
        assert re.match(f"the model cannot read the {cause}", result["reason"])
    rows = [
        {"question": "When?", "context": "At nine."},
        {"question": "usb", "context": "门票有usb"},
    ]
    foreign, mixed = mrc_dist.load(trained, device="cpu").predict(rows, top=2)
    assert (foreign["answer"], foreign["answers"], foreign["probability"]) == (None, [], 0)
    assert ("cannot read" in foreign["reason"], bool(mixed["answer"])) == (True, True)


def test_nothing_is_trained_or_calibrated_on_unreadable_text(mrc, small, tmp_path):
    english = save_encoder(tmp_path / "reader", head="ForQuestionAnswering", characters=["é"])
    rows = [
        {"question": f"{n}号门票多少钱", "context": "门票是40元。", "answer": "40元"}
        for n in range(60)
    ]
    sheet, (recipe, settings) = write_lines(tmp_path / "rows.jsonl", rows), small("extractive")
    with pytest.raises(UserError, match=r"model.encoder cannot read .*rows.jsonl.*Chinese"):
        train(
            tmp_path / "run",
            settings,
            {"model.encoder": english, "data.train": sheet},
            recipe=recipe,
        )
    ended = mrc("calibrate", english, sheet, "-o", tmp_path / "new")
    assert (ended.status, "cannot read the passages" in ended.err) == (2, True)


def test_bytes_and_a_chinese_vocabularys_letters_are_no_reading():
    of_bytes = tokenizers.ByteLevelBPETokenizer()
    of_bytes.train_from_iterator([HELLO], show_progress=False)
    tokens = ["[UNK]", *"abcdefghijklmnopqrstuvwxyz", *map(chr, range(0x4E00, 0x9FA6))]
    chinese = tokenizers.models.WordPiece({token: n for n, token in enumerate(tokens)})
    texts = [HELLO, CHATTER, f"{CHATTER} USB and WiFi", f"{HELLO} 谢谢", "K2 Pro 的保修期是三年"]
    for tokenizer, expected in [
        (of_bytes, [None, "Chinese", "Chinese", None, "Chinese"]),
        (tokenizers.Tokenizer(chinese), ["Latin", None, None, "Latin", None]),
    ]:
        assert [foreign_script(text, knows_of_tokens(tokenizer)) for text in texts] == expected

"""Reading and training on retrieved passages, and on drawn windows."""

from collections import Counter

import numpy as np
import pytest

from mrc_dist.documents.passages import Passage
from mrc_dist.formats.records import Record
from mrc_dist.retrieval.questions import as_retrieved, with_retrieved
from mrc_dist.tasks import task_named
from mrc_dist.tasks.extractive.windows import windows
from tests.support import arguments, config_of, parts, write_lines

TASK = task_named("extractive")
PASSAGES = ["鹤岩镇很小。", "门票是三十元。", "车票也是三十元。", "镇上有一座桥。"]


def preparer_with(encoder, **data):
    settings = {f"data.{key}": value for key, value in data.items()}
    return TASK.preparer(config_of("fewshot/span", settings | {"model.encoder": encoder}), None)


def record(passages, question="门票多少钱"):
    fields = {"question": question, "answer": "三十元"}
    found = [as_retrieved(Passage("a.md", 0, passage)) for passage in passages]
    return with_retrieved(Record("sheet", "row 2", fields), fields, found, TASK.files)


def test_each_passage_is_read_as_it_would_be_alone(encoder):
    preparer = preparer_with(encoder, window_pieces=16, question_pieces=8, window_advance=4)

    def inputs(passages):
        example = preparer.eval_example(record(passages), Counter())
        parts = example["question"], example["ids"], example["breaks"]
        return [w.input.ids.tolist() for w in windows(preparer.config, preparer.tokenizer, *parts)]

    longer = [*PASSAGES, "".join(PASSAGES)]
    assert inputs(longer) == [ids for passage in longer for ids in inputs([passage])]
    example = preparer.eval_example(record(PASSAGES), Counter())
    assert "".join(example["context"][a:b] for a, b in example["offsets"]) == "".join(PASSAGES)


def test_wrong_passages_are_trained_on_but_not_one_that_repeats_the_answer(encoder):
    preparer = preparer_with(encoder)
    examples = preparer.train_examples(record(PASSAGES), Counter())
    assert [example["span"] for example in examples] == [None, [3, 5], None]
    assert np.array_equal(examples[2]["ids"], preparer.tokenizer.encode(PASSAGES[3])[0])


@pytest.mark.parametrize("empty", [0, 0.25, 2])
def test_one_window_with_the_answer_is_drawn_and_so_many_without(encoder, empty):
    preparer = preparer_with(
        encoder, window_pieces=24, question_pieces=12, window_advance=4, empty_windows=empty
    )
    context = PASSAGES[0] * 5 + PASSAGES[1] + PASSAGES[3] * 5
    drawn = [preparer.train_examples(record([context], f"门票{n}"), Counter()) for n in range(200)]
    assert {sum(bool(example["span"]) for example in one) for one in drawn} == {1}
    assert np.mean([len(one) - 1 for one in drawn]) == pytest.approx(empty, abs=0.08)


def test_passages_that_the_network_cannot_tell_apart_are_weighed_by_their_rank(tmp_path, small):
    recipe, settings = small("extractive")
    reader, *_ = parts(tmp_path, recipe, settings)
    example = preparer_with(settings["model.encoder"]).eval_example(record(["桥"] * 3), Counter())
    (found,) = reader.collator.predict([example], lambda b: np.zeros((*b["allowed"].shape, 2)))
    assert found["start"] / found["start"][0] == pytest.approx([1, 1 / 2, 1 / 3])


@pytest.mark.parametrize("quoted", [1, 2])
def test_few_quoted_answers_are_warned_of(mrc, tmp_path, encoder, quoted):
    (tmp_path / "guide.md").write_text("".join(PASSAGES), "utf-8")
    answers = ["三十元"] * quoted + ["30块"] * (3 - quoted)
    rows = [{"question": f"门票{n}", "answer": answer} for n, answer in enumerate(answers)]
    sheet = write_lines(tmp_path / "rows.jsonl", rows)
    settings = {"data.train": sheet, "data.dev": sheet, "data.corpus": tmp_path / "guide.md"}
    settings |= {"model.encoder": encoder, "output": tmp_path / "out"}
    printed = mrc("prepare", "answers", *arguments(settings), "--inline").out
    assert ("warning: the passages of only 1 of 3 rows" in printed) == (quoted == 1)

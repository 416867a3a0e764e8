"""Text that is the same to a person gives the same labels, and answers are whole characters."""

from collections import Counter

import numpy as np
import pytest

from mrc_dist.formats.records import Record
from mrc_dist.tasks import task_named
from mrc_dist.tasks.inputs.words import WordInputs
from mrc_dist.tasks.schema import Compute
from tests.support import config_of, parts

SPELLINGS = [
    ("Mill Lane\r\nEast", "Mill Lane\nEast"),
    ("青 石 桥", "青石桥"),
    ("ＫＸ９００", "KX900"),
    ("Malmo\u0308", "Malmö"),
    ("lan\u2060tern", "lantern"),
]


@pytest.mark.parametrize(("written", "answer"), SPELLINGS)
def test_an_answer_spelled_otherwise_gets_the_same_label(small, written, answer):
    text = f"It is {written}, they say."
    documents = {"documents": [{"paragraphs": ["It is not.", text]}]}
    forms = [("extractive", {"context": text}), ("multidoc", {"context": text})]
    for task, form in [*forms, ("multidoc", documents)]:
        preparer, counts = task_named(task).preparer(config_of(*small(task)), None), Counter()
        rows = ({"question": "what", "answer": given} | form for given in (written, answer))
        (one,), (other,) = (preparer.train_examples(Record("a", "", row), counts) for row in rows)
        assert one["span"] == other["span"]
        assert not [reason for reason in counts if reason.startswith(("repaired", "dropped"))]


@pytest.mark.parametrize("task", ["extractive", "multidoc"])
def test_no_answer_splits_a_grapheme(tmp_path, small, task):
    recipe, settings = small(task)
    _, decoder, *_ = parts(tmp_path, recipe, settings)
    preparer = task_named(task).preparer(decoder.config, None)
    graphemes = ["e\u0301", "👩🏽\u200d🚀", "🇳🇴", "🇸🇪", "7\ufe0f\u20e3"]
    text = "".join(graphemes)
    row = Record("a", "", {"question": "what", "context": text})
    example = preparer.eval_example(row, Counter())
    for start in range(len(text)):  # as if each code point were a token, and the best one
        sure = {"start": np.ones(1), "end": np.ones(1), "none": np.zeros(2)}
        sure["offsets"] = np.array([[start, start + 1]])
        sure["positions"] = np.array([[0, 0, start, start + 1, 0]])
        (located,) = decoder.locate(example, sure, 1)
        assert decoder.decode(example, sure)["answer"] == located.answer in graphemes
        assert text[located.start : located.end] == located.answer


def test_the_audit_counts_dictionary_entries_that_never_apply(tmp_path):
    (tmp_path / "words").write_bytes("云溪竹岭镇 9999 ns\r\nRed Kite书店\r\n青石·桥\r\n".encode())
    settings = {"data.segmenter": "rjieba", "data.vectors": "random"}
    config = config_of("demo", settings | {"data.dictionary": str(tmp_path / "words")})
    note = WordInputs(config, None).make_assets(lambda: ["a"], tmp_path, Compute())["dictionary"]
    assert note.startswith("2 of its entries can never apply, such as 'Red Kite书店'")

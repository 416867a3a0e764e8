import numpy as np

from mrc_dist.tasks.extractive.recurring import cloze, recurring_spans
from tests.support import logged, read_lines, train, weights


def test_spans_are_maximal_and_have_content():
    clause = "the red fox of ash , "
    words = f"{clause}{clause}a fox and the hen".split()
    assert recurring_spans(words) == [[(1, 5), (7, 11)]]


def test_each_question_points_at_the_one_occurrence_left():
    ids = np.array([7, 8, 1, 7, 8, 2, 9, 7, 8, 9])
    for seed in range(9):
        made = cloze(ids, [[(0, 2), (3, 5), (7, 9)], [(6, 7), (9, 10)]], 0, [seed])
        assert sorted(made.ids) == [0, 0, 0, 1, 2, 7, 8, 9]
        for mark, (start, end) in zip(made.marks, made.spans, strict=True):
            assert (made.ids[mark], made.ids[start]) == (0, ids[made.kept[mark]])
            assert made.ids[start : end + 1].tolist() in ([7, 8], [9])


def test_pretraining_makes_an_encoder_that_a_reader_starts_from(tmp_path, small):
    recipe, settings = small("extractive")
    passages = [f"青溪镇有{n}座桥。青溪镇的桥很老，游客喜欢青溪镇。" for n in range(30)]
    (tmp_path / "text.txt").write_text("\n\n".join(passages), "utf-8")
    own = {"data.train": tmp_path / "text.txt", "data.dev": None, "data.test": None}
    own |= {"data.holdout": 0.3, "train.min_steps": 20, "train.lr": 0.01}
    train(tmp_path / "pre", settings, own, recipe="fewshot/pretrain")
    assert logged(tmp_path / "pre")[-1] < logged(tmp_path / "pre")[0] / 2
    assert read_lines(tmp_path / "pre/main/predictions.dev.jsonl")
    own = {"model.encoder": tmp_path / "pre", "train.max_steps": 0}
    train(tmp_path / "next", settings, own, recipe=recipe)
    before, after = weights(tmp_path / "pre"), weights(tmp_path / "next")
    assert all(after[name].equal(weight) for name, weight in before.items())

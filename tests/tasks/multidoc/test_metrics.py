import json
import random
from collections import Counter

import pytest

import mrc_dist
from mrc_dist.tasks.multidoc.scorer import clipped_matches
from tests.support import REAL, read_lines, real_data, write_lines


def score(folder, predictions, references):
    questions = [{"id": n, "question": "", "documents": []} | r for n, r in enumerate(references)]
    return mrc_dist.evaluate(
        write_lines(folder / "p.jsonl", [{"id": n} | p for n, p in enumerate(predictions)]),
        write_lines(folder / "r.jsonl", questions),
    )


def test_precision_and_recall_take_their_best_references_separately(tmp_path):
    references = [{"answers": ["北京", "中国的首都是北京市"]}]
    scores = score(tmp_path, [{"answer": "北京 是中国首都"}], references)
    assert round(scores["rouge_l"], 4) == 76.4890


def test_a_missing_prediction_is_empty_and_an_unlabelled_question_left_out(tmp_path):
    references = [{"answers": ["一二三四"]}, {"answers": ["五六七八"]}, {"answers": []}]
    scores = score(tmp_path, [{"answer": "一二三四"}], references)
    assert (scores["rouge_l"], scores["questions"], scores["missing"]) == (50, 2, 1)
    assert scores["bleu_4"] == pytest.approx(36.7879, abs=1e-4)  # the brevity penalty, 1/e


@pytest.mark.parametrize(("opinion", "expected"), [("Yes", 100 * 4 / 6), ("No", 50)])
def test_the_contest_rewards_the_right_opinion(tmp_path, opinion, expected):
    reference = {"answers": ["可以使用"], "question_type": "YES_NO", "yesno_answers": ["Yes"]}
    scores = score(tmp_path, [{"answer": "可以不行", "yesno": opinion}], [reference])
    assert (scores["rouge_l"], scores["contest_rouge_l"]) == pytest.approx((50, expected))


def test_sorted_n_grams_match_as_counted_ones_do():
    def counted(prediction, references, n):
        own, *others = (
            Counter(text[i : i + n] for i in range(len(text) - n + 1))
            for text in [prediction, *references]
        )
        return sum(min(own[gram], max(other[gram] for other in others)) for gram in own)

    chance = random.Random(0)
    for _ in range(500):
        prediction, *references = (
            "".join(chance.choices("啊啊啊 \0\ud83d\U0010ffff", k=chance.randrange(14)))
            for _ in range(chance.randint(2, 5))
        )
        expected = [counted(prediction, references, n) for n in (1, 2, 3, 4)]
        assert clipped_matches(prediction, references) == expected


@real_data
@pytest.mark.parametrize(
    ("source", "expected"),
    [("search", [79.6993, 71.5699, 80.3390, 71.7325]), ("zhidao", [93.0373, 93.9650])],
)
def test_the_official_values(mrc, tmp_path, source, expected):
    dev = REAL / f"dureader/{source}.dev.json"
    lines = [
        {"question_id": q["question_id"], "answers": q["fake_answers"][:1]} for q in read_lines(dev)
    ]
    scores = json.loads(mrc("evaluate", write_lines(tmp_path / "p", lines), dev, "--json").out)
    names = ["rouge_l", "bleu_4", "contest_rouge_l", "contest_bleu_4"][: len(expected)]
    assert [round(scores[name], 4) for name in names] == expected
    assert list(scores["by"]["source"]) == [source]
    assert sum(kind["questions"] for kind in scores["by"]["type"].values()) == scores["questions"]

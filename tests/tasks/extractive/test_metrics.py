import pytest

from mrc_dist.tasks.extractive.scorer import chinese, english, is_chinese


@pytest.mark.parametrize(
    ("compare", "prediction", "answer", "expected"),
    [
        (english, "The Red  Fox!", "red fox", (1, True)),
        (english, "fox and red hen", "a red fox", (2 / 3, False)),
        (chinese, "《红楼梦》", "红楼梦", (1, True)),
        (chinese, "北京和上海", "北京、上海", (4 / 9, False)),  # the run counts, not the overlap
        (chinese, "约3.5 km长", "3.5 KM", (2 / 3, False)),
    ],
)
def test_f1_and_exact_match(compare, prediction, answer, expected):
    assert compare(prediction, answer) == pytest.approx(expected)


def test_the_question_tells_the_language():
    assert is_chinese("NBA是哪年成立的")
    assert not is_chinese("What does 元 mean in the name?")

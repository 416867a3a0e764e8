import unicodedata
from collections import Counter
from itertools import pairwise

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.formats.characters import folded, folded_offsets, plain, whole_graphemes
from mrc_dist.formats.locating import holds, locate_answer

PARTS = "aẞİﬁ½７ \r\n\u200b\u200d\u0323\u0302\ufe0f👩🏽🇳🇴한\u1112\u1161\ud83d"


def marked(context, answer, offset=None):
    counts = Counter()
    span = locate_answer(context, [(answer, offset)], counts)
    text = span and f"{context[: span[0]]}[{context[span[0] : span[1]]}]{context[span[1] :]}"
    return text, counts.total()


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("at [Mill Lane\r\nEast], yes", "Mill Lane\nEast"),
        ("for [12\u202fkm] or", "12  km"),
        ("在[青 石 桥]边", "青石桥"),
        ("在[青石桥]边", "青\u3000石桥"),
        ("a [lan\u00adte\u200brn] lit", "lantern"),
        ("是[ＫＸ９００]型", "kx900"),
        ("in [Malmo\u0308] now", "Malmö"),
        ("in [Malmö] now", "Malmo\u0308"),
        ("the [Viê\u0323t] one", "Vi\u1ec7t"),
        ("Straße, [ﬁne] one", "FINE"),
        ("in 1987 it was [７]", "7"),
        ("an ore\u0301 or [ore]", "ore"),
        ("[7] or ７", "7"),
        ("７ or [7]", "7"),
    ],
)
def test_an_answer_is_found_however_it_is_spelled_and_nothing_is_repaired(context, answer):
    assert marked(context.replace("[", "").replace("]", ""), answer) == (context, 0)


@pytest.mark.parametrize(
    ("context", "answer"), [("an old one", "no"), ("rosé", "rose"), ("한", "하"), ("a", "\u200b")]
)
def test_other_text_is_not_taken_for_the_answer(context, answer):
    assert marked(context, answer) == (None, 0)


def test_only_a_wrong_offset_is_repaired():
    assert marked("2 km or 2\xa0km", "2 km", 8) == ("2 km or [2\xa0km]", 0)
    assert marked("2 km or 2 km", "2 km", 7) == ("2 km or [2 km]", 1)
    assert marked("2 km or 2 km", "2 km", -1) == ("[2 km] or 2 km", 1)


@given(st.text(PARTS, min_size=1))
def test_offsets_agree_with_the_folded_text_and_with_graphemes(text):
    assert folded_offsets(text)[-1] == len(folded(text))
    for start, end in pairwise([0, *(one.end() for one in regex.finditer(r"\X", text))]):
        assert {whole_graphemes(text, n, n + 1) for n in range(start, end)} == {(start, end)}


@given(st.text("aΣİßé，…㈱한ｶ\uff9e\u3164\u200b\u0301\u0323\u0345ᾳ\ud83d", max_size=9))
def test_a_text_is_made_plain_as_its_characters_are(text):
    assert plain(text) == unicodedata.normalize("NFD", "".join(map(plain, text)))


@pytest.mark.parametrize(
    ("context", "answer", "expected"),
    [
        ("Nothing is known.", "No", None),
        ("Nothing, so no.", "No", "Nothing, so [no]."),
        ("Ｃａｔａｌｏｇ", "cat", None),
        ("the cafés", "cafe", None),
        ("built in 1950", "95", None),
        ("1,500 euros", "500 euros", None),
        ("3.5 kg", "5 kg", None),
        ("3.5 kg", "3", None),
        ("It can't.", "can", None),
        ("Ada's, in 1950,1951.", "1951", "Ada's, in 1950,[1951]."),
        ("Ada's", "Ada", "[Ada]'s"),
        ("it weighs 40kg", "40", "it weighs [40]kg"),
        ("支持USB接口", "usb", "支持[USB]接口"),
        ("绿茶很贵", "茶", "绿[茶]很贵"),
    ],
)
def test_an_answer_matches_only_whole_words(context, answer, expected):
    assert marked(context, answer)[0] == expected
    assert holds(context, answer) == bool(expected)


def test_a_stated_offset_may_lie_within_a_word():
    assert marked("subatomic", "atomic", 3) == ("sub[atomic]", 0)

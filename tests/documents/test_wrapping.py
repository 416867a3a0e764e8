import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.documents.passages import Passage
from mrc_dist.documents.wrapping import GONE, rejoined


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("wrapped", "whole"),
    [
        ("山上那条索道全\n程的长度有23\n40米。", "山上那条索道全程的长度有23 40米。"),
        (
            "山上新修的那一条客运索道\n全程的长度算起来约有23\n40米。",
            "山上新修的那一条客运索道全程的长度算起来约有2340米。",
        ),
        ("海拔3.\n5千米", "海拔3.5千米"),
        ("请用Red\nKite应用连接US\nB接口", "请用Red Kite应用连接USB接口"),
        ("It opened in\n1998. Some 40\n000 came.", "It opened in 1998. Some 40 000 came."),
        ("a well-\nknown café \n  nearby", "a well-known café nearby"),
        ("# 索道\n- 全长\n  40米\n- 限乘6人", "# 索道\n- 全长40米\n- 限乘6人"),
        ("> the last\n> train", "> the last train"),
    ],
)
def test_wrapped_lines_are_joined(wrapped, whole, line_end):
    text = rejoined(wrapped.replace("\n", line_end))
    assert text.replace(GONE, "") == whole.replace("\n", line_end)


@pytest.mark.parametrize(
    "text",
    [
        "## 第1\n2号线",
        "线路\n====\n2号线",
        "第三章 线路\n2号线",
        "须知\n1. 限乘6\n2、禁烟\n（三）慢行\n④ 止步\n• 安静\n* 排队",
        "（1）每人80\n（2）6岁以下20\n3、2人同行",
        "Rules\n1) 6 people\n2) no dogs\nb. no bikes",
        "| 站 | 12 |\n| 桥 | 30 |\n共2处",
        "东站\t12\n3号桥\t30",
        "成人：80\n6岁以下：20",
        "索道很长。\n山很高\n\n水很深\n　　云很白",
    ],
)
def test_headings_items_rows_and_code_keep_their_lines(text):
    assert rejoined(text) == text


@given(st.text("山a1-。> \t\r\n\u2028\x0c#"))
def test_every_character_keeps_its_offset(text):
    passage = Passage("a.md", 0, rejoined(text))
    assert len(passage.rejoined) == len(text)
    assert all(a == b or b in " \0" for a, b in zip(text, passage.rejoined, strict=True))
    assert passage.text.count("山") == text.count("山")
    for offset, character in enumerate(passage.text):
        assert character in (" ", text[slice(*passage.in_file(offset, offset + 1))])

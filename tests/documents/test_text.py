"""Markdown, and how any text is cut into passages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.documents.cutting import PASSAGE_CHARACTERS
from tests.support.documents import document, read, texts

FILLER = "This paragraph is long enough to be a passage that stands by itself."


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("See [the **map**](a.png) by *May* &amp; `a*b`.", "See the map by May & a*b."),
        ("See [it][1].\n\n[1]: https://example.org/a", "See it."),
        ("Pay ~~10~~12<!-- or 9 --> by 10<sup>3</sup>.", "Pay 12 by 10^3."),
        ("**注意：**请带3~5元或6~8元", "注意：请带3~5元或6~8元"),
        ("A box of 2*3*4, a_b_c and <file>", "A box of 2*3*4, a_b_c and <file>"),
        ("车号（70**）及（91**及70**）", "车号（70**）及（91**及70**）"),
        ("3~~5倍或7~~9折，w*h*2", "3~~5倍或7~~9折，w*h*2"),
        ("Room **4**2", "Room 4 2"),
        ("> Keep\n> it dry.", "Keep it dry."),
        ("1. a\n1. b\n1. c", "1. a\n2. b\n3. c"),
        ("1. a\n" * 10, "\n".join(f"{n}. a" for n in range(1, 11))),
        ("````\n```\n# x = *1*\ny\n````", "```\n# x = *1*\ny"),
        ("a <del>b <!-- c", "a <del>b <!-- c"),
        (
            "<table><tr><th>Boat<th>Fare<tr><td>Gull</td> <td rowspan=2>5<tr><td>Tern</table>",
            "Boat | Fare\nBoat: Gull | Fare: 5\nFare: 5 | Boat: Tern",
        ),
    ],
)
def test_markdown_is_read_as_it_is_shown(source, shown):
    assert texts("a.md", source) == [shown]


def test_plain_text_keeps_its_marks():
    assert texts("a.txt", "a *b* <!-- c --> [d](e)") == ["a *b* <!-- c --> [d](e)"]


PARTS = [
    "山",
    "7",
    "a",
    " ",
    "\n",
    "\r\n",
    "\n\n",
    "*",
    "`",
    "```",
    "# ",
    "- ",
    "1. ",
    "> ",
    "：",
    "|",
]
PARTS += ["|-|-|\n", "[", "](b)", "<b>", "<sup>", "</sup>", "&amp;", "~~", "\\", "\t", "---"]


@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_offsets_count_the_files_own_characters(source):
    assert len(document("a.md", source).text) == len(source)
    for passage in read("a.md", source):
        for n in (n for n, one in enumerate(passage.text) if one == "山"):
            assert source[slice(*passage.in_file(n, n + 1))] == "山"


@given(
    st.lists(
        st.sampled_from(["中" * 70, "word ", "。", "：", "- ", "\r\n", "\n\n", " ", "x" * 600])
    ).map("".join)
)
def test_passages_cover_the_text(text):
    passages = read("a.txt", text)
    assert "".join("".join(text[one.start : one.end] for one in passages).split()) == "".join(
        text.split()
    )
    assert all(0 < len(one.text) <= PASSAGE_CHARACTERS for one in passages)


def test_passages_end_at_any_blank_line_and_never_within_a_grapheme():
    for gap in ("\r\r", "\n\u3000\n", "\r\r\n\r\r\n"):
        assert len(read("a.txt", "山" * 70 + gap + "水" * 70)) == 2
    assert [*map(len, texts("a.txt", "x" + "o\u0308" * 600))] == [999, 202]
    assert [*map(len, texts("a.txt", "山" * 600))] == [500, 100]


def test_an_initial_ends_no_sentence_and_prose_after_a_colon_is_no_list():
    long = f"{FILLER} " * 14
    assert texts("a.txt", f"{long}It is E. coli, which {'lives here ' * 5}.")[1].startswith(
        "It is E."
    )
    assert texts("a.txt", f"{FILLER} He wrote:\n\n{long}")[1] == long.strip()


def test_a_passage_knows_its_headings_and_a_note_is_none():
    text = "---\ntitle: Port\n---\n\n# Guide\n\n## **Fares** ##\nCheap.\n```\n# code\n```\n\n"
    text += f"### Note\n\n{FILLER}\n\nHours\r\n---\r\nNine."
    assert document("a.md", text).title.strip() == "Port"
    assert [(one.headings, one.text[-5:]) for one in read("a.md", text)[1:]] == [
        (["Guide", "Fares"], " code"),
        (["Guide", "Fares"], "self."),
        (["Guide", "Hours"], "Nine."),
    ]


def test_numbers_mark_headings_but_not_the_items_of_a_list():
    text = "第二章 假期\n第十二条 员工请假，须依照\n第十三条的规定。\n1. 事假\n每年十天。\n"
    text += "2. 病假\n须带：\n（一）证明\n（二）病历\n第十三条 由经理批准。"
    assert [one.headings for one in read("a.txt", text)] == [
        ["第二章 假期", "第十二条"],
        ["第二章 假期", "第十二条", "1. 事假"],
        ["第二章 假期", "第十二条", "2. 病假"],
        ["第二章 假期", "第十三条"],
    ]


@pytest.mark.parametrize(
    "title", ["2. Fees, Costs and Taxes", "ARTICLE VI - Term", "四、其他（一）"]
)
def test_a_clause_is_not_filed_under_the_one_before(title):
    assert read("a.txt", f"1. Rent\n\n{FILLER}\n\n{title}\n\n{FILLER}")[-1].heading == title


@pytest.mark.parametrize("block", ["```\nmake\n\nmake test\n```", "- oars\n\n- rope", "    make"])
def test_a_list_or_a_command_stays_with_its_lead_and_not_with_the_next_topic(block):
    first, second = texts("a.md", f"{FILLER} Take these.\n\n{block}\n\n{FILLER}")
    assert first.startswith(FILLER) and first.endswith(block.strip("`\n")[-4:])
    assert second == FILLER


def test_prose_between_two_lists_belongs_to_neither():
    prose = f"{FILLER}\n" * 30
    first, *between, last = texts(
        "a.txt", f"Bring:\n1) oars.\n{prose}Read:\n1. the map\n2. the sky"
    )
    assert first == "Bring:\n1) oars." and last.endswith("Read:\n1. the map\n2. the sky")
    assert between and not any("Bring" in text for text in [*between, last])


def test_each_passage_of_a_long_list_or_table_says_what_it_holds():
    items = "".join(f"- item number {n}\n" for n in range(200))
    assert all(
        "Bring these:\n" in text for text in texts("a.md", f"Hello. Bring these:\n\n{items}")
    )
    rows = "".join(f"| Rope {n} | {n + 500} |\n" for n in range(200))
    source = f"| Part | Price |\n|--|--|\n{rows}"
    *others, last = read("a.md", source)
    row = "Part: Rope 199 | Price: 699"
    assert others and last.text.endswith(row)
    start, end = last.in_file(len(last.text) - len(row), len(last.text))
    assert source[start:end] == "Rope 199 | 699"

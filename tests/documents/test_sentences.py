import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrc_dist.documents.sentences import evidence, sentences

STEPS = "To hold a package, do this:\n\n1. Open a shell. Be root.\n2. Run it.\n\n   It is quick."


@pytest.mark.parametrize(
    "parts",
    [
        ["Dr. Li pays 3.50 euros, e.g. by card.", " ", 'She says "Yes."', " ", "See a.org/?q=1."],
        ["门票40元。", "", "他说：“儿童免费！”", "", "周一闭馆"],
        ["It is easy.", " ", STEPS, "\n\n", "Then you are done."],
        ["Run this:\n\napt-mark hold vim\napt-mark showhold", "\n\n", "That is all."],
        ["Use the following command.\n\n$ dpkg -l | less"],
        ["- tea\n- milk", "\n\n", "Both are free."],
        ["Prices:", "\n\n", "Room: A | Price: 40. Or more.", "\n", "Room: B | Price: 50"],
        ["1. Rent is due.", " ", "Pay by card.", "\n\n", "2. No pets.", " ", "Fish are fine."],
        ["Parking is free.", "\n\n", "Bicycles"],
        ["Hours\nMonday 9-5", "\n", "Sunday is shut.", " ", "Parking is free."],
        ["Can I bring a dog?\n\nYes, on a lead.", " ", "Cats stay at home."],
    ],
)
def test_a_list_a_command_and_a_row_count_as_one(parts):
    text = "".join(parts)
    assert [text[start:end] for start, end in sentences(text)] == parts[::2]


def test_a_heading_is_quoted_only_if_it_is_all():
    assert sentences("Warranty\n\nIt lasts a year.", ["Warranty"]) == [(10, 26)]
    assert sentences("Warranty", ["Warranty"]) == [(0, 8)]


def test_evidence_ends_before_a_heading_and_within_a_long_list():
    assert evidence("No beer.\n\n## pets\n\nNo dogs.", 3, 7) == (0, 8)
    start, end = evidence("- an item\n" * 900, 5000, 5004)
    assert end - start <= 2000


def test_the_evidence_of_a_step_is_its_list():
    text = f"It is easy. {STEPS}\n\nDone."
    start = text.index("root")
    assert text[slice(*evidence(text, start, start + 4))] == STEPS
    assert text[slice(*evidence(text, 6, 14))] == f"It is easy. {STEPS}"


@given(
    st.lists(st.sampled_from([*"ab。.?:|-1 \n\r\t)门", " | ", "A", "\n\n"]), max_size=30).map(
        "".join
    )
)
def test_no_word_is_lost_or_given_twice(text):
    kept = "".join(text[start:end] for start, end in sentences(text))
    assert [*filter(str.isalnum, kept)] == [*filter(str.isalnum, text)]

"""Inputs on which a quadratic loop would seem to hang."""

import pytest

from mrc_dist.formats.cells import spelled
from mrc_dist.formats.fields import Ids
from mrc_dist.formats.records import CellText, Record
from mrc_dist.tasks.extractive.scorer import chinese
from mrc_dist.tasks.multidoc.scorer import clipped_matches
from mrc_dist.tasks.opinion.statements import interpret
from mrc_dist.tasks.selection import formats

N = 200_000


def equal_rows():
    ids = Ids()
    assert [ids.add("auto-1") for _ in range(N)][:: N - 1] == ["auto-1", f"auto-1-{N}"]


WORK = {
    "equal rows": equal_rows,
    "a long cell": lambda: spelled(CellText("['a' " + "1 " * 3 * N + "]")),
    "a long answer": lambda: chinese("哈" * N, "哈" * N),
    "long marks": lambda: chinese("." + ") " * N + "1," * N, "a"),
    "many answers": lambda: clipped_matches("abcd", [f"{n}abcd" for n in range(N)]),
    "long options": lambda: interpret("好" * 3 * N + "吗" * 5 * N, ["甲" * 3 * N, "乙"]),
}


@pytest.mark.timeout(160)
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_work_is_not_quadratic(work):
    work()


def test_a_large_faq_draws_each_pool_from_a_part_of_its_answers(monkeypatch):
    def pools(numbers):
        rows = (Record("", "", {"question": f"q{n}", "answer": f"a{n}"}) for n in numbers)
        return {r.body["question"]: r.body["candidates"] for r in formats.grouped(rows)}

    compared, smallest = set(), formats._smallest
    monkeypatch.setattr(formats, "_smallest", lambda h, n: compared.add(len(h)) or smallest(h, n))
    monkeypatch.setattr(formats, "_DRAWN_FROM", 100)
    monkeypatch.setattr(formats, "POOL", 20)
    found = pools(range(300))
    assert compared == {100}
    assert {len(set(pool)) for pool in found.values()} == {20}
    assert found == pools(reversed(range(300)))

"""The sheet that `mrc serve --feedback` writes."""

from collections.abc import Iterator
from itertools import chain

from mrc_dist.formats.cells import inert
from mrc_dist.formats.records import CellText, Record

COLUMNS = ["question", "answers", "evidence", "files", "time"]


def latest(rows: Iterator[Record]) -> Iterator[Record]:
    """In such a sheet, a question's last row corrects its others. Any other table passes."""
    first = next(rows)
    if not (isinstance(first.body, dict) and first.body.keys() >= {*COLUMNS[1:]}):
        return chain([first], rows)
    by_question: dict[object, Record] = {}
    for row in chain([first], rows):
        question = row.body.get("question") if isinstance(row.body, dict) else None
        if question and question[1:] != inert(question[1:]) == question:
            row = row._replace(body=row.body | {"question": CellText(question[1:])})
        by_question[row.body["question"] if question else (row.place,)] = row
    return iter(by_question.values())

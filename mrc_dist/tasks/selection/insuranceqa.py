"""InsuranceQA V1 and V2. Words are coded, and answers stand in a file beside the questions."""

import functools
import re

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats.records import Fields, Record, lines
from mrc_dist.formats.rows import may_be_tabbed
from mrc_dist.store import storage

_CODED = re.compile(r"(?:^|\t)idx_\d+(?: idx_\d+)* ?\t")
_ANSWERS = ("answers.label.token_idx", "InsuranceQA.label2answer.{}.encoded.gz")


def first_line(url: str, encoding: str) -> str:
    return next(lines(url, encoding), (0, ""))[1] if may_be_tabbed(url) else ""


def is_coded(line: str) -> bool:
    return bool(_CODED.search(line))


def companions(url: str) -> list[str]:
    """The vocabulary and the answers, under their official names."""
    folder, name = url.rpartition("/")[::2]
    names = [one.format("raw" if ".raw." in name else "token") for one in _ANSWERS]
    found = list(filter(storage.exists, (f"{folder}/{one}" for one in ["vocabulary", *names])))
    if len(found) < 2 or not found[0].endswith("vocabulary"):
        raise UserError(
            f"{url} holds InsuranceQA's codes. Put `vocabulary` and the answers "
            f"({' or '.join(names)}) beside it."
        )
    return found[:2]


def _pairs(url: str) -> dict[str, str]:
    return dict(line.strip().partition("\t")[::2] for _, line in lines(url, "utf-8"))


def records(url: str) -> list[Record]:
    vocabulary, coded_answers = map(_pairs, companions(url))

    def decoded(codes: str) -> str:
        return " ".join(vocabulary[code] for code in codes.split())

    @functools.cache
    def answer(number: str) -> str:
        return decoded(coded_answers[number])

    def question(number: int, cells: list[str]) -> Fields:
        if len(cells) == 2:  # V1's training file
            text, right, pool = *cells, cells[1]
        elif len(cells) == 3 and not cells[1].startswith("idx_"):
            raise BadRecord("expected answer ids, a question and a pool")
        elif len(cells) == 3:
            right, text, pool = cells
        elif len(cells) == 4:  # V2, after the domain
            text, right, pool = cells[1:]
        else:
            raise BadRecord("expected two to four cells, with tabs between")
        rights, candidates = right.split(), dict.fromkeys(pool.split())
        is_right = set(rights)
        return {
            "id": f"{storage.name(url)}:{number}",
            "question": decoded(text),
            "candidates": [answer(one) for one in candidates],
            "labels": [one in is_right for one in candidates],
            "missed": [answer(one) for one in rights if one not in candidates],
            "open": len(cells) == 2,
        }

    parsed = []
    for number, line in lines(url, "utf-8"):
        body: Fields | BadRecord
        try:
            body = question(number, line.strip().split("\t"))
        except KeyError as error:
            body = BadRecord(f"neither the vocabulary nor the answers hold a code ({error})")
        except BadRecord as error:
            body = error
        parsed.append(Record(url, f"line {number}", body))
    return parsed

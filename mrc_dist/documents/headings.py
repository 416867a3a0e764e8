"""Finds the headings that only a number marks, and leaves out those that head nothing."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from mrc_dist.documents.document import GUESSED, Document, Heading
from mrc_dist.documents.wrapping import GONE, ITEM, NUMBERED_TITLE, NUMERAL

_LINE = re.compile(rf"[^\s{GONE}][^\r\n]*")
# From the highest to the lowest.
_RANKS = [f"第{NUMERAL}{unit}" for unit in ("[编篇部]", "章", "节", "条")]
_RANKS += [r"[一-十]+、", r"[(（][一-十]+[)）]", r"(?![(（]|\d+\.\d)", r"\d+\.\d+(?![.\d]\d)", ""]
_RANK = re.compile("|".join(f"({rank})" for rank in _RANKS))
_ARTICLE = re.compile(
    rf"第{NUMERAL}条(?:之{NUMERAL})?(?![之的第和或与及至中所、，,]|规定)(?:\s*[【（(].{{1,20}}?[】）)])?"
)
_ASIDE = re.compile(
    r"\W*(?:note|tip|hint|warning|caution|important|attention|danger"
    r"|注意?|提示|警告|小心|重要)\W*",
    re.IGNORECASE,
)


def headings_of(document: Document) -> list[Heading]:
    marked = [heading for heading in document.headings if not _ASIDE.fullmatch(heading.text)]
    sure = [heading for heading in marked if heading.level != GUESSED]
    taken = sorted([(one.start, one.end) for one in sure] + [one[:2] for one in document.blocks])
    found = {heading.start: heading for heading in marked}
    for heading in _numbered(document.text):
        at = bisect_right(taken, (heading.start, len(document.text)))
        if not (at and heading.start < taken[at - 1][1]):
            found[heading.start] = heading
    return sorted(found.values())


def _numbered(text: str) -> Iterator[Heading]:
    """Such as 第十二条, or "3. Sick leave" where no other item stands beside it."""
    lines = [(line.start(), line[0].replace(GONE, "").strip()) for line in _LINE.finditer(text)]
    for n, (start, line) in enumerate(lines):
        before, after = (
            lines[n - 1][1] if n else "",
            "".join(one for _, one in lines[n + 1 : n + 2]),
        )
        if NUMBERED_TITLE.match(line) and after:
            beside = [_rank(one) for one in (before, after) if ITEM.match(one)]
            is_item = before.endswith((":", "：")) or _rank(line) in beside
            title = line if line[0] == "第" or not is_item else ""
        else:
            title = article[0] if (article := _ARTICLE.match(line)) else ""
        if title:
            whole = _LINE.match(text, start)
            end = whole.end() if whole and title == line else start + len(title)
            yield Heading(start, end, GUESSED - len(_RANKS) - 1 + _rank(line), title)


def _rank(line: str) -> int:
    return next(_RANK.finditer(line)).lastindex or 0

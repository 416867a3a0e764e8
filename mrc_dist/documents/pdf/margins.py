"""Leaves out a PDF's page numbers, headers and footers. A line that may be more than that stays."""

import re
from collections import Counter
from itertools import pairwise

from mrc_dist.documents.document import CELL
from mrc_dist.documents.pdf.lines import PrintedLine
from mrc_dist.documents.pdf.typeset import body_size, ends_sentence

_PAGE_NUMBER = re.compile(  # alone, or at an end of a line, or called so
    r"(?:^|(?<=[|–—•·] )|(?<= - )|(?=.*(?:page|sheet|p\.|页|\d ?/ ?\d)))[-–—\[( ]*(?<!\d)(\d{1,4})"
    r"(?=[-–—\]) ]*$| [-|–—•·] | ?(?:of|/) ?\d| ?页)|(?:page|sheet|p\.) ?(\d{1,4})",
    re.IGNORECASE,
)
_LABELLED = re.compile(r"[:：] ?\w")
_ROMAN = re.compile(r"(?:^|\| )[ivx]{1,5}(?:$| \|| / )")


def without_running_lines(pages: list[list[PrintedLine]]) -> list[PrintedLine]:
    """They stand apart at an edge, and either repeat or count the pages."""
    lines = [line for page in pages for line in page]
    body = body_size(lines)
    seen = Counter(form for line in lines if _edge(line) < 0.15 for form in _forms(line))
    places = {(line.text, line.page, round(line.base)) for line in lines}

    def is_running(line: PrintedLine, inner: PrintedLine) -> bool:
        heads_rows = (
            len(line.cells) == len(inner.cells) > 1 and abs(line.base - inner.base) < 3 * line.size
        )
        if line.table or heads_rows:
            return False
        if line.size > 1.1 * body:  # a heading, where it first appears
            return (line.text, line.page - 1, round(line.base)) in places
        if ends_sentence(line) and line.size >= body:
            return False
        if line.text.strip("-–— ") == str(line.page) or _ROMAN.search(line.text):
            return True
        forms, least = _forms(line), 2 if len(pages) < 6 else 3
        if line.size >= body and _edge(line) > 0.08 and _LABELLED.search(line.text):
            return False
        if not (line.size < body or _edge(line) < 0.08 or len(line.text) < 16):
            forms = forms[:1]  # what varies in it may matter
        return any(seen[form] >= least for form in forms)

    running = set[int]()
    for page in pages:
        downwards = sorted(page, key=lambda line: line.base)
        for inwards, is_top in (downwards, True), (downwards[::-1], False):
            for count, (line, inner) in enumerate(pairwise(inwards[:5]), 1):
                at_this_edge = _edge(line) < 0.15 and is_top == (line.base < line.height / 2)
                if not (at_this_edge and is_running(line, inner)):
                    break
                if abs(line.base - inner.base) > 1.6 * line.size:
                    running.update(map(id, inwards[:count]))
        if len(page) == 1 and page[0].text == str(page[0].page):
            running.add(id(page[0]))
    return [line for line in lines if id(line) not in running]


def _edge(line: PrintedLine) -> float:
    """How far it is from the top or the foot, as a share of the page."""
    return min(line.base, line.height - line.base) / line.height


def _forms(line: PrintedLine) -> list[tuple[str | int, int]]:
    """What its like on another page has too: its text, a title, or its number less the page's."""
    numbers = (found[1] or found[2] for found in _PAGE_NUMBER.finditer(line.text[:200]))
    titles = [cell for cell in line.text.split(CELL) if cell.isupper() and len(cell) > 9]
    forms: list[str | int] = [line.text, *titles, *(int(number) - line.page for number in numbers)]
    return [(form, round(line.base / 3)) for form in dict.fromkeys(forms)]

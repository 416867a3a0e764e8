"""Finds the paragraphs and headings in typeset lines, by where the lines stand."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from statistics import median_low

from mrc_dist.documents.document import CELL, PARAGRAPH, Piece
from mrc_dist.documents.pdf.lines import WRAPPED, PrintedLine
from mrc_dist.documents.tables import pieces_of_table
from mrc_dist.documents.wrapping import BEGINS, NUMBERED_TITLE, between

_ENDS = re.compile(r"[.。!！?？:：…][\"'”’)）」』\]]*(?:\[[^\]]{1,20}\]|:[\d–-]+)*$")
_BROKEN_WORD = re.compile(r"(?<![^\W\d_]|-)([^\W\d_]{1,40})[-\u2010]$")
_WORD = re.compile(r"[^\W\d_]+")
_COMPOUND = re.compile(r"\b(?=([^\W\d_]+-[^\W\d_]+))")
_PREFIXES = ("non", "self", "well")
_NEAR = 6  # lines on each side, which show how wide a column is
_NARROWEST = 12  # column, in ems


def ends_sentence(line: PrintedLine) -> bool:
    return bool(_ENDS.search(line.text[-60:]))


def body_size(lines: list[PrintedLine]) -> float:
    characters = Counter[float]()
    for line in lines:
        characters[line.size] += len(line.text)
    return max(characters, key=characters.__getitem__, default=0)


def pieces_of(lines: list[PrintedLine]) -> Iterator[Piece]:
    layout, hyphens = _Layout(lines), _Hyphens(lines)
    paragraphs: list[tuple[str, list[int]]] = []
    for n in range(len(lines)):
        if gap := layout.gap_before(n):
            paragraphs.append((gap, []))
        paragraphs[-1][1].append(n)
    for gap, numbers in paragraphs:
        paragraph = [lines[n] for n in numbers]
        if table := paragraph[0].table:
            for cell in {cell for _, row in table for cell in row if WRAPPED in cell.text}:
                parts = cell.text.split(WRAPPED)
                joined = (hyphens.joined(a, b, is_full=False) for a, b in pairwise(parts))
                cell.text = "".join([*chain(*joined), parts[-1]])
            pieces = pieces_of_table([row for _, row in table])
            yield from (piece._replace(page=table[n][0]) for n, piece in pieces)
            continue
        level, is_code = layout.level(paragraph), layout.is_code(paragraph)
        for n, line in zip(numbers, paragraph, strict=True):
            text, next_gap = line.text, "\n"
            if n != numbers[-1] and not is_code:
                text, next_gap = hyphens.joined(text, lines[n + 1].text, layout.is_full(n))
            yield Piece(gap, text, level, line.page, "code" if is_code else "prose")
            gap = next_gap


class _Layout:
    """How this document sets the lines within a sentence tells which others end a paragraph."""

    def __init__(self, lines: list[PrintedLine]) -> None:
        self._lines, self._body = lines, body_size(lines)
        self._body_is_bold = 2 * sum(line.bold for line in lines) > len(lines)
        self._body_is_fixed = 2 * sum(line.fixed for line in lines) > len(lines)
        inner = [
            n
            for n, (line, following) in enumerate(pairwise(lines))
            if line.size == following.size == self._body
            and 0 < self._step(line, following) < 3
            and self._fill(n) > 0.7
            and not (ends_sentence(line) or CELL in line.text)
        ]
        self._leading = median_low([self._step(*lines[n : n + 2]) for n in inner] or [1.3])
        self._leading = self._leading if inner[2:] else min(self._leading, 1.6)
        rooms = sorted(self._room(n) for n in inner) or [0]
        self._raggedness = max(rooms[len(rooms) * 9 // 10], 0)
        self._is_justified = sum(self._fill(n) > 0.997 for n in inner) > 0.9 * len(inner) > 2

    def gap_before(self, n: int) -> str:
        """Empty, where the line was merely wrapped."""
        if n == 0:
            return PARAGRAPH
        last, line = self._lines[n - 1 : n + 1]
        if last.table or line.table:
            return PARAGRAPH
        step = self._step(last, line) / self._leading
        if self.is_code([last, line]):
            return "\n" if step < 2.5 else PARAGRAPH
        within_sentence = self._fill(n - 1) > 0.8 and not ends_sentence(
            last
        )  # code may be set smaller
        if abs(line.size / last.size - 1) > (0.15 if within_sentence else 0.08) or step > 2.5:
            return PARAGRAPH
        if CELL in last.text and (CELL in line.text or last.text[-1].isdigit()):
            return "\n"
        if not self._ends_early(n - 1, step):
            return ""
        if self.level([line]) or self.level([last]):
            return PARAGRAPH
        stands_apart = step > 1.12 or ends_sentence(last) or self._is_indented(n)
        return PARAGRAPH if stands_apart and not BEGINS.match(line.text) else "\n"

    def level(self, paragraph: list[PrintedLine]) -> int:
        """Of a heading, and otherwise 0. Larger type gives a smaller number."""
        last = paragraph[-1]
        if CELL in last.text or last.text.endswith((".", "。")) or not _WORD.search(last.text):
            return 0
        bold = all(line.bold for line in paragraph) and not self._body_is_bold
        if last.size > 1.1 * self._body or (bold and last.size >= self._body):
            return max(1000 - round(last.size), 1)
        return 0

    def is_code(self, paragraph: list[PrintedLine]) -> bool:
        is_fixed = all(line.fixed for line in paragraph) and not self._body_is_fixed
        return is_fixed and not self.level(paragraph)

    def is_full(self, n: int) -> bool:
        line, following = self._lines[n : n + 2]
        if re.search(r"\d{5}", line.text[-4:] + following.text[:4]):  # more likely two numbers
            return False
        return self._fill(n) > 0.96 and CELL not in line.text and not BEGINS.match(following.text)

    def _ends_early(self, n: int, step: float) -> bool:
        line, following = self._lines[n : n + 2]
        if following.text[0] == "•" or (NUMBERED_TITLE.match(line.text) and self._fill(n) < 0.75):
            return True
        short = self._is_short(n)
        if ends_sentence(line):
            ends_page = following.page > line.page and line.base < line.height / 2
            is_apart = step > 1.12 or ends_page or following.bold > line.bold
            return is_apart or short or self._is_indented(n + 1)
        if line.size > 1.1 * self._body:  # a heading's lines may be centred or balanced
            return step > 1.5
        if following.text[0].islower() and step < 1.12 and self._fill(n) > 0.4:
            return False
        apart = step > 1.12 or line.bold != following.bold or BEGINS.match(following.text)
        return step > 1.4 or (short and (bool(apart) or self._fill(n) < 0.75))

    def _is_short(self, n: int) -> bool:
        if self._is_justified:
            return self._fill(n) < 0.97
        # Some programs wrap at a number of characters, however wide they are.
        longest = max(len(line.text) for line in self._near(n))
        is_counted = self._raggedness > 1 and len(self._lines[n].text) > 0.93 * longest
        return self._room(n) > self._raggedness + 0.4 and not is_counted

    def _near(self, n: int) -> list[PrintedLine]:
        return self._lines[max(n - _NEAR, 0) : n + _NEAR + 1]

    @staticmethod
    def _step(line: PrintedLine, following: PrintedLine) -> float:
        """In ems. It is 0 on to another page or column."""
        return max(following.base - line.base, 0) / line.size * (line.page == following.page)

    def _margin(self, n: int) -> float:
        line = self._lines[n]
        near = self._near(n)
        rights = [other.right for other in near if abs(other.left - line.left) < 4 * line.size]
        return max(line.left + _NARROWEST * line.size, *rights)

    def _fill(self, n: int) -> float:
        line = self._lines[n]
        return (line.right - line.left) / (self._margin(n) - line.left)

    def _room(self, n: int) -> float:
        """The ems that the line would have to spare with the next word on it."""
        line, following = self._lines[n : n + 2]
        return (self._margin(n) - line.right - following.first_word) / line.size

    def _is_indented(self, n: int) -> bool:
        line = self._lines[n]
        beside = (line.left - other.left for other in self._lines[n - 1 : n + 2])
        indents = [indent for indent in beside if abs(indent) < 5 * line.size]
        return sum(indent > 0.8 * line.size for indent in indents) >= max(len(indents) - 1, 1)


class _Hyphens:
    """Whether a hyphen that ends a line belongs to its word, by the document's other words."""

    def __init__(self, lines: list[PrintedLine]) -> None:
        text = " ".join(line.text for line in lines).lower().replace("\u2010", "-")
        whole = re.sub(r"\b\w+- \w+", " ", text)
        self._words = {*_WORD.findall(whole), *_COMPOUND.findall(whole)}
        broken = [self._halves(line.text, following.text) for line, following in pairwise(lines)]
        closed = sum("".join(halves) in self._words for halves in broken if halves)
        self._is_hyphenated = closed > sum(map(bool, broken)) / 5

    def joined(self, line: str, following: str, is_full: bool) -> tuple[str, str]:
        """The line as it is read, and what stands between it and the following one."""
        halves = self._halves(line, following)
        if line.endswith("\xad") or (halves and self._is_one_word(*halves)):
            return line[:-1], ""
        if re.search(r"\S[–—/]$", line[-2:]) or re.match(r"[–—]\S", following):
            return line, ""
        return line, between(line, following, " ", is_full)

    @staticmethod
    def _halves(line: str, following: str) -> tuple[str, str] | None:
        left, right = _BROKEN_WORD.search(line[-41:]), _WORD.match(following)
        return (left[1].lower(), right[0]) if left and right and right[0].islower() else None

    def _is_one_word(self, left: str, right: str) -> bool:
        if f"{left}-{right}" in self._words:
            return False
        two_words = left in _PREFIXES or ({left, right} <= self._words and len(left) > 2)
        return left + right in self._words or (self._is_hyphenated and not two_words)

"""Glyphs to printed lines."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from string import ascii_letters, digits
from typing import NamedTuple

from mrc_dist.documents.document import CELL
from mrc_dist.documents.pdf.drawings import Box
from mrc_dist.documents.pdf.glyphs import Glyph
from mrc_dist.documents.signs import UNKNOWN, lowered, raised
from mrc_dist.documents.tables import Row
from mrc_dist.documents.wrapping import CHINESE

WRAPPED = "\n"  # between two lines of a cell, until the whole file tells how to join them
_BULLET = re.compile(rf"^[{UNKNOWN}●◆❖➢▪■](?= )")
# A currency's sign belongs to its amount, and an item's mark to its text, however far off.
_TIED = re.compile(r"\|?[$€£¥][\d(]|(?:\(?\w{1,3}[.)）、]|第\w+条|•)[^\W\d]")
_PLAIN = {*ascii_letters, *digits}
_LEADER = re.compile(r"(?<=[^.])\.{7,}(?=[^.])")  # dots that lead to a page's number or a price
_VARIANTS = re.compile(r"[\u2f00-\u2fdf\ufb00-\ufb06]")  # radicals for characters, and ligatures
_RADICALS = str.maketrans(  # those that Unicode does not normalise
    "⺁⺄⺎⺐⺒⺓⺝⺟⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻗⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳",
    "厂乙兀尢巳幺月母民虎西见角贝车長长门雨青韦页风飞食马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟",
)
_ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)


class PrintedLine(NamedTuple):
    """In points."""

    text: str
    page: int
    cells: Sequence[tuple[float, float]]  # the left and right of each part between wide gaps
    first_word: float  # its width
    base: float  # from the top of the page
    height: float  # of the page
    size: float  # of the font
    bold: bool
    fixed: bool
    table: Sequence[tuple[int, Row]] = ()  # that stands in its place: each row, after its page

    def holding(self, table: Sequence[tuple[int, Row]]) -> "PrintedLine":
        return self._replace(text=CELL, table=table)

    @property
    def left(self) -> float:
        return self.cells[0][0]

    @property
    def right(self) -> float:
        return self.cells[-1][1]


def lines_of(glyphs: Iterable[Glyph], page: int, bounds: Box) -> Iterator[PrintedLine]:
    rows: list[list[Glyph]] = []
    for glyph in glyphs:
        last = rows[-1][-1] if rows else None
        if last and abs(glyph.base - last.base) < 0.6 * max(glyph.style.size, last.style.size):
            rows[-1].append(glyph)
        else:
            rows.append([glyph])
    printed = dict[str, complex]()
    for row in map(_without_leaders, map(_in_order, rows)):
        usual = sorted(row, key=lambda glyph: glyph.style.size)[len(row) // 2]
        turn, cells = usual.style.turn, _cells(row, usual)
        text = _tidied(CELL.join(text for text, _, _ in cells))
        is_overprint = text in printed and abs(printed[text] - usual.middle) < 2
        if is_overprint or not text or min(abs(turn.real), abs(turn.imag)) > 0.2:  # a watermark
            continue
        printed[text] = usual.middle
        top, bottom = sorted(-(complex(*xy) * turn).imag for xy in (bounds[:2], bounds[2:]))
        word = next((a for a, b in pairwise(row) if b.space or CHINESE.match(a.text)), row[-1])
        styles = [row[n].style for n in (0, len(row) // 2, -1)]
        yield PrintedLine(
            text,
            page,
            cells=[(left, right) for _, left, right in cells],
            first_word=word.right - row[0].left,
            base=usual.base - top,
            height=bottom - top,
            size=max(round(usual.style.size, 1), 0.1),
            bold=all(style.bold for style in styles),
            fixed=all(style.fixed for style in styles),
        )


def _in_order(row: list[Glyph]) -> list[Glyph]:
    """Bold may be drawn twice, an accent apart from its letter, and a second font last."""
    if all(b.left - a.left > 0.4 * (a.right - a.left) for a, b in pairwise(row)):
        return row
    is_from_right = any(unicodedata.bidirectional(one.text[0]) in ("R", "AL") for one in row)
    kept: list[Glyph] = []
    for glyph in row if is_from_right else sorted(row, key=lambda glyph: glyph.left):
        under = [
            one for one in kept[-3:] if abs(glyph.left - one.left) < 0.4 * (one.right - one.left)
        ]
        # The letters of a ligature share one place.
        texts = {
            one.text for one in under if one.left != glyph.left or one.style is not glyph.style
        }
        if glyph.text in texts:
            continue
        if glyph.text in _PLAIN and texts & _PLAIN:  # two texts overlap, and must not be mixed
            rest = (b._replace(space=" ") if b.left < a.left else b for a, b in pairwise(row))
            return [row[0], *rest]
        pair = sorted([*kept[-1:], glyph], key=lambda one: one.text in _ACCENTS)
        is_above = kept and glyph.left < (kept[-1].left + kept[-1].right) / 2
        if is_above and pair[1].text in _ACCENTS and pair[0].text.isalpha():
            text = unicodedata.normalize(
                "NFC", pair[0].text.replace("ı", "i") + _ACCENTS[pair[1].text]
            )
            drawn_first = min(pair, key=row.index)
            kept[-1] = pair[0]._replace(text=text, space=drawn_first.space)
        else:
            kept.append(glyph)
    return kept


def _without_leaders(row: list[Glyph]) -> list[Glyph]:
    for dots in reversed([*_LEADER.finditer("".join([glyph.text[0] for glyph in row]))]):
        row[dots.start() : dots.end() + 1] = [row[dots.end()]._replace(space=" ")]
    return row


def _cells(row: list[Glyph], usual: Glyph) -> list[tuple[str, float, float]]:
    """The text, left and right of each part between wide gaps."""
    reached = accumulate((glyph.right for glyph in row), max)
    gaps = [0.0, *(glyph.left - right for glyph, right in zip(row[1:], reached, strict=False))]
    spaces = [gap for gap, glyph in zip(gaps, row, strict=True) if glyph.space]
    is_spread = len(spaces) > 1 and max(spaces) < 1.1 * min(spaces)  # justified, and so no table
    size, tracking = usual.style.size, max(sorted(gaps)[len(gaps) // 3], 0)
    cells: list[list[Glyph]] = [[row[0]._replace(space="")]]
    for (last, glyph), gap in zip(pairwise(row), gaps[1:], strict=True):
        if glyph.space or gap > 0.17 * size:
            are_digits = last.text[-1].isdigit() and glyph.text[0].isdigit()
            is_tied = len(cells[-1]) < 9 and _TIED.fullmatch(
                "|" * (len(cells) > 1) + "".join(one.text for one in (*cells[-1], glyph))
            )
            if not is_tied and gap > (2 - are_digits) * size and (gap > 4 * size or not is_spread):
                cells.append([glyph._replace(space="")])
                continue
            is_apart = glyph.space or gap > tracking + 0.17 * size or glyph.style is not last.style
            is_word = is_apart and not CHINESE.search(last.text + glyph.text)
            glyph = glyph._replace(space=" " * (glyph.space == " " or bool(is_word)))
        cells[-1].append(glyph)
    return [
        (_text(cell, usual), cell[0].left, max(cell[0].right, cell[-1].right)) for cell in cells
    ]


def _text(glyphs: list[Glyph], usual: Glyph) -> str:
    def height(glyph: Glyph) -> int:
        rise = (usual.base - glyph.base) / usual.style.size
        return 0 if glyph.style.size >= usual.style.size else (rise > 0.2) - (rise < -0.1)

    runs = [
        (up, "".join([one.space + one.text for one in run])) for up, run in groupby(glyphs, height)
    ]
    words = ["", *(text for _, text in runs), "", ""]
    return "".join(
        (raised if up > 0 else lowered)(words[n], text, words[n + 2] + words[n + 3]) if up else text
        for n, (up, text) in enumerate(runs)
    )


def _tidied(text: str) -> str:
    # PDFium gives a character past U+FFFF as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").translate(_RADICALS)
    text = _VARIANTS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = text[:-1].replace("\xad", "") + text[-1:]  # a soft hyphen counts only at the end
    return _BULLET.sub("•", text).strip()

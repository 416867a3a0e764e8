"""Rejoins hard-wrapped lines. The text keeps its length, so that offsets remain the file's."""

import io
import re
from collections import Counter
from itertools import pairwise

import regex

GONE = "\0"  # stands for each character that was removed; no text file holds it
LINE_END = r"(?>\r{0,2}\n|[\r\x85\u2028])"
STRIPPED = re.compile(rf"[^\s{GONE}](?:.*[^\s{GONE}])?", re.DOTALL)
_LONGEST_LINE = 200  # a longer one was not wrapped

_LINE = re.compile(rf"(?=.)([ \t>]*)([^\r\n\x85\u2028]*)({LINE_END}?)", re.DOTALL)
NUMERAL = "[0-9０-９一二三四五六七八九十百千零〇]{1,8}"
_NUMBER = "[0-9０-９一二三四五六七八九十百]{1,3}"
ITEM = re.compile(
    rf"[-*+–◦]\s|[•●○▪■◆※➢❖①-⑳]|[(（]?{_NUMBER}(?:[.．](?=\D)|[、)）](?=.))"
    r"|\(?(?:[a-z]|[ivx]{2,4})[.)]\s|\(?[A-Z]\)\s|[A-D]\.\s(?![A-Z]\.|[a-z])"
)
NUMBERED_TITLE = re.compile(
    rf"(?:第{NUMERAL}(?:[编篇章节]|部分|条\s)|[(（]?{_NUMBER}[.．、)）]|\d+(?:\.\d+)+\s"
    r"|(?i:article|chapter|clause|section) (?:\d+|[IVXL]+)[.:]? (?:[-–—] )?)\s*"
    r"(?:[A-Z][^.;:!?|]{1,58}(?<!,)|(?![的中所]|规定)[\u4e00-\u9fff][\w\s、（）]{0,15})$"
)
BEGINS = re.compile(rf"{ITEM.pattern}|第{NUMERAL}条\s|\u3000")  # the last indents Chinese
_STANDS_ALONE = re.compile(
    rf"#{{1,6}}(?![\x21-\x7e])|第{NUMERAL}[章节]\s|(?:\*\*[^*]*\*\*|【[^】]*】)\s*$"  # a heading
    r"|[-=*_~ ]{3,}$|```|~~~"  # a rule, or a fence
    r"|.*?(?:[|│]|\S\t+\S|\S {3,}\S)"  # a table's row
)
_ENDS = re.compile(r"(?:[。！？!?：:][”’\"）)」』]?|  )$")  # two spaces are Markdown's line break
_LABELLED = re.compile(r"[\w *]{1,16}(?:：|: )")
CHINESE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff65]")
_HYPHENATED = re.compile(r"\w[-\u2010\xad]$")


def rejoined(text: str) -> str:
    """Each break within a sentence is replaced by GONE, after a space if words need one."""
    result, joins = io.StringIO(newline=""), False
    lines = [line.groups() for line in _LINE.finditer(text)]
    sizes = [_sizes(indent + line) for indent, line, _ in lines if 8 <= len(line) <= _LONGEST_LINE]
    usual = [Counter(of_kind).most_common(1)[0] for of_kind in zip(*sizes, strict=True)]
    for (indent, line, line_end), (next_indent, following, _) in pairwise([*lines, ("", "", "")]):
        result.write(GONE * len(indent) if joins else indent)
        joins = indent.count(">") == next_indent.count(">") and _continues(line, following)
        if joins:
            pairs = zip(_sizes(indent + line), usual, strict=False)
            is_full = any(
                size == commonest and count > 1 + (size < 12) for size, (commonest, count) in pairs
            )
            joins = is_full or not NUMBERED_TITLE.match(line) or following[0].islower()
        if joins:
            kept = line.rstrip() + between(line, following, next_indent, is_full)
            result.write(kept.ljust(len(line + line_end), GONE))
        else:
            result.write(line + line_end)
    return result.getvalue()


def _sizes(line: str) -> tuple[int, int]:
    """In characters, and in the width of Chinese ones. A program wraps at one or the other."""
    return len(line), (len(line.encode("gb18030", "replace")) + 1) // 2


def _continues(line: str, following: str) -> bool:
    if not (line.strip() and following.strip()) or len(line) > _LONGEST_LINE:
        return False
    following = following[:_LONGEST_LINE]
    return not (
        _ENDS.search(line[-2:])
        or (line.endswith(".") and following[0].isupper())
        or BEGINS.match(following)
        or any(map(_STANDS_ALONE.match, (line, following)))
        or all(map(_LABELLED.match, (line, following)))  # such as "Adults: 40", "Children: 20"
    )


def between(line: str, following: str, indent: str, is_full: bool) -> str:
    """Chinese is wrapped anywhere: within a Latin word, and in a full line within a number."""
    left, right = line.split()[-1], following.split(maxsplit=1)[0]
    if _HYPHENATED.search(left[-2:]):
        return ""
    edges, spaced = left[-1] + right[0], line[-1].isspace() or indent == " "
    if edges.isdigit() and not is_full:
        return " "
    if re.fullmatch("[A-Za-z]{2}" if spaced else "[a-z][A-Z]", edges):
        return " "
    return "" if CHINESE.search(left + right) else " "

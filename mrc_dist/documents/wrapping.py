"""Rejoins hard-wrapped lines. The text keeps its length, so that offsets remain the file's."""

import io
import re
from itertools import chain, pairwise

import regex

GONE = "\0"  # stands for each character that was removed; no text file holds it
LINE_END = r"(?>\r{0,2}\n|[\r\x85\u2028])"
_LONGEST_LINE = 200  # a longer one was not wrapped

_LINE = re.compile(rf"(?=.)([ \t>]*)([^\r\n\x85\u2028]*)({LINE_END}?)", re.DOTALL)
FENCES = ("```", "~~~")
_NUMBER = "[0-9０-９一二三四五六七八九十百]{1,3}"
_STANDS_ALONE = re.compile(
    rf"#{{1,6}}(?![\x21-\x7e])|第{_NUMBER}[章节]\s|(?:\*\*[^*]*\*\*|【[^】]*】)\s*$"  # a heading
    r"|[-=*_~ ]{3,}$|```|~~~"  # a rule, or a fence
    r"|.*?(?:[|│]|\S\t+\S|\S {3,}\S)"  # a table's row
)
BEGINS = re.compile(
    rf"[-*+]\s|[•●○▪■◆※①-⑳]|[(（]?{_NUMBER}(?:[.．]\D|[、)）].)"
    rf"|\(?[a-zA-Z][.)]\s|第{_NUMBER}条\s"  # a list's item
    r"|\u3000"  # the indent of a Chinese paragraph
)
_ENDS = re.compile(r"(?:[。！？!?：:][”’\"）)」』]?|  )$")  # two spaces are Markdown's line break
_LABELLED = re.compile(r"[\w *]{1,16}(?:：|: )")
CHINESE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff65]")
_HYPHENATED = re.compile(r"\w[-\u2010\xad]$")


def rejoined(text: str) -> str:
    """Each break within a sentence is replaced by GONE, after a space if words need one."""
    result, in_code, joins = io.StringIO(newline=""), False, False
    lines = chain((line.groups() for line in _LINE.finditer(text)), [("", "", "")])
    for (indent, line, line_end), (next_indent, following, _) in pairwise(lines):
        result.write(GONE * len(indent) if joins else indent)
        in_code ^= line.startswith(FENCES)
        quoted_alike = indent.count(">") == next_indent.count(">")
        joins = quoted_alike and not in_code and _continues(line, following)
        if joins:
            kept = line.rstrip() + between(line, following, next_indent)
            result.write(kept.ljust(len(line + line_end), GONE))
        else:
            result.write(line + line_end)
    return result.getvalue()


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


def between(line: str, following: str, indent: str) -> str:
    """Chinese is wrapped anywhere, even within a number or a Latin word."""
    left, right = line.split()[-1], following.split(maxsplit=1)[0]
    if _HYPHENATED.search(left[-2:]):
        return ""
    edges, spaced = left[-1] + right[0], line[-1].isspace() or indent == " "
    if re.fullmatch("[A-Za-z]{2}" if spaced else "[a-z][A-Z]", edges):
        return " "
    return "" if CHINESE.search(left + right) else " "

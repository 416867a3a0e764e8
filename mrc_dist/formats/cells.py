"""The list or mapping that a table's cell spells, as JSON, Python or numpy would write it."""

import ast
import json
import re
import warnings
from contextlib import suppress

from mrc_dist.errors import BadRecord
from mrc_dist.formats.records import CellText

_TOKEN = re.compile(
    r"""(?P<text>u?(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"))
    |(?P<number>[-+]?(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?(?![\w.-]))
    |(?P<call>(?:array|list|np\.\w{1,20})\()
    |(?P<keyword>,\s*+(?:dtype=[\w'<>|]++|shape=\([0-9, ]*+\)))
    |np\.(?:True|False)_|\.\.\.|\w++|\S""",
    re.VERBOSE,
)
_CONSTANTS = dict.fromkeys(["None", "null", "nan"]) | {
    spelling: value
    for value in (True, False)
    for spelling in (str(value), str(value).lower(), f"np.{value}_")
}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_OPENING = re.compile(r"[\[{]|array\(\[")
# How a list of texts or a mapping of ours begins. Prose hardly does, nor other JSON that is quoted.
_MEANT_AS_DATA = re.compile(
    r"""\[(?:[\[{\s]|(?:array|list|np\.str_)\()*+u?['"]|array\(
    |\{.*?['"](?:text|answer_start|paragraphs)['"]:""",
    re.VERBOSE | re.DOTALL,
)


def inert(text: str) -> str:
    """For writing a cell: text that a spreadsheet would run as a formula gets a quote."""
    return f"'{text}" if re.match(r"\s*[=+@＝＋＠]|\s*[-－](?![\d.e-]+$)", text) else text


def spelled(value: object) -> object:
    """The list or mapping in a cell. A cell of plain text, and any other value, is unchanged.

    Raises BadRecord, with a cause that lacks its subject, if the cell holds only part of one.
    """
    if not isinstance(value, CellText) or not _OPENING.match(value):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    parser = _Parser(value)
    try:
        parsed = parser.value()
    except (ValueError, SyntaxError, RecursionError):
        if _MEANT_AS_DATA.match(value):
            raise BadRecord(
                "begins as a list or a mapping, but is cut off or malformed; "
                'if it is text, write it in a JSON list, as in ["text"]'
            ) from None
        return value
    if parser.token:  # as in "[1] See above"
        return value
    if parser.elided and parsed:
        raise BadRecord("holds a list that was saved with ... for some items; save it as JSON")
    return value if parser.elided else parsed


class _Parser:
    """Python's own parser would join numpy's ['a' 'b'] into one text, and refuse array(...)."""

    def __init__(self, cell: str) -> None:
        self._matches = (m for m in _TOKEN.finditer(cell) if m.lastgroup != "keyword")
        self._kind: str | None = None
        self.token = ""  # the next one; empty at the end
        self.elided = False
        self._take()

    def _take(self, expected: str | None = None) -> str:
        taken, match = self.token, next(self._matches, None)
        if expected not in (None, taken):
            raise ValueError(taken)
        self._kind, self.token = (match.lastgroup, match[0]) if match else (None, "")
        return taken

    def value(self) -> object:
        kind, token = self._kind, self._take()
        if kind == "text":
            return _unquoted(token)
        if kind == "number":
            return int(token) if token.lstrip("+-").isdigit() else float(token)
        if kind == "call":  # these only name the type of their argument
            argument = self.value()
            self._take(")")
            return argument
        if token in _CLOSERS:
            return self._mapping() if token == "{" else self._list(_CLOSERS[token])
        if token in _CONSTANTS:
            return _CONSTANTS[token]
        raise ValueError(token)

    def _list(self, closer: str) -> list[object]:
        items, separators = [], set()
        while self.token != closer:
            if self.token == "...":
                self.elided = bool(self._take())
            else:
                items.append(self.value())
            if self.token != closer:
                separators.add(self._take() if self.token == "," else " ")
        if len(separators) > 1:
            raise ValueError("a comma is missing")
        self._take()
        return items

    def _mapping(self) -> dict[str, object]:
        mapping = {}
        while self.token != "}":
            key = str(self.value())
            self._take(":")
            mapping[key] = self.value()
            if self.token != "}":
                self._take(",")
        self._take()
        return mapping


def _unquoted(token: str) -> str:
    if "\\" not in token:
        return token.removeprefix("u")[1:-1]
    with warnings.catch_warnings(action="ignore"):  # of unknown escapes, as in 'C:\data'
        return ast.literal_eval(token)

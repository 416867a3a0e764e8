"""JSON text: its limits, its faults, and a document cut into records as it is read."""

import json
import re
from collections.abc import Iterator
from itertools import count

from mrc_dist.errors import BadRecord, UserError

LONGEST_VALUE = 60_000_000  # characters that are parsed at once
MOST_MARKS = 3_000_000  # each comma, colon or opening bracket may cost 100 bytes when parsed
TOO_LARGE = (
    f"the record has more than {LONGEST_VALUE:,} characters, "
    f"or {MOST_MARKS:,} commas, colons and brackets"
)
_TOO_DEEP = "the JSON is nested too deeply, or holds an endless number"
CUT_OFF = "the JSON is cut off"

_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"\S")
# What is left of a literal, a number or an escape when the text ends inside it.
_STUMP = re.compile(r"(?:t|tr|tru|f|fa|fal|fals|n|nu|nul|[-.\\]|[eE][-+]?|u[0-9a-fA-F]{0,4})?\s*+")
_UP_TO_DATA = re.compile(r'\{(?:[^"\[\]{}]|"(?:[^"\\]|\\.)*+")*?"data"\s*+:\s*+(?=\[)')


def parse(text: str) -> object:
    if len(text) > MOST_MARKS and (len(text) > LONGEST_VALUE or _marks(text) > MOST_MARKS):
        raise BadRecord(TOO_LARGE)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BadRecord(_problem(error, error.colno)) from None
    except (RecursionError, ValueError):
        raise BadRecord(_TOO_DEEP) from None


def is_json_lines(top: list[str]) -> bool:
    """Whether a file that begins with these lines, three if it has them, holds a record a line."""
    if top[0].lstrip().startswith("["):
        return False
    if len(top) == 1 or not top[0].lstrip().startswith("{"):
        return True
    try:
        return _DECODER.raw_decode("".join(top).lstrip())[1] <= len(top[0].lstrip())
    except json.JSONDecodeError as error:
        if len(top) == 3 and error.pos == len(error.doc):
            return False  # so far a sound document
    except (RecursionError, ValueError):
        pass
    return any(line.lstrip().startswith('{"') for line in top[1:])  # its first line is broken


def _marks(text: str) -> int:
    return sum(map(text.count, ",:[{"))


def _is_cut(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_STUMP.fullmatch(error.doc, error.pos))


def _problem(error: json.JSONDecodeError, column: int) -> str:
    if _is_cut(error):
        return CUT_OFF
    return f"this is not JSON ({error.msg.removesuffix(' at')} at column {column})"


class ValueStream:
    """JSON values, indented or not. Of an array, only one item is held at a time."""

    def __init__(self, url: str, blocks: Iterator[str]) -> None:
        self._url, self._blocks = url, blocks
        self._text, self._at = "", 0
        self._line, self._column = 1, 1  # of `_at`

    def records(self) -> Iterator[tuple[str, str]]:
        """The place and the text of each value, or of each item of one that is an array."""
        while opening := self._peek():
            place = f"line {self._line}"
            if opening == "[":
                yield from self._items(place)
            elif text := self._value():
                yield place, text
            elif head := _UP_TO_DATA.match(self._text, self._at, self._at + 10_000):
                # SQuAD's form, too large to parse at once, becomes one such file an article.
                self._move(head.end())
                for number, (_, item) in enumerate(self._items(place)):
                    yield f"{place}, data[{number}]", f'{{"data": [{item}]}}'
                self._text, self._at = '{"": []' + self._text[self._at :], 0
                self._required_value()  # the members after `data`
            else:
                raise self._error(TOO_LARGE)

    def _items(self, place: str) -> Iterator[tuple[str, str]]:
        self._move(self._at + 1)
        if self._peek() == "]":
            raise self._error("the list is empty")
        for position in count(1):
            yield f"{place}, item {position}", self._required_value()
            mark = self._peek()
            if mark not in (",", "]"):
                wrong = f"this is not JSON (Expecting ',' delimiter at column {self._column})"
                raise self._error(wrong if mark else CUT_OFF)
            self._move(self._at + 1)
            if mark == "]":
                return

    def _required_value(self) -> str:
        if text := self._value():
            return text
        raise self._error(TOO_LARGE)

    def _value(self) -> str | None:
        """The text of the next value, or None if it is past the limits."""
        self._peek()
        while True:
            try:
                end = _DECODER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                offset = (len(error.doc.rstrip()) if _is_cut(error) else error.pos) - self._at
                # -Infinity is the longest word that a block may end in.
                if _is_cut(error) or error.pos > len(self._text) - len("-Infinity"):
                    if self._read_more():
                        continue
                    if len(self._text) > LONGEST_VALUE or _marks(self._text) > MOST_MARKS:
                        return None
                self._move(self._at + max(offset, 0))
                raise self._error(_problem(error, self._column)) from None
            except (RecursionError, ValueError):
                raise self._error(_TOO_DEEP) from None
            text = self._text[self._at : end]
            if text[-1].isdigit() and end > len(self._text) - 3 and self._read_more():
                continue  # the number may go on
            self._move(self._at + len(text))
            return text

    def _read_more(self) -> bool:
        """Quadruple what is held, so that parsing it anew stays linear; but stop at the limits."""
        parts = [self._text[self._at :]]
        size, marks = len(parts[0]), _marks(parts[0])
        while size <= min(4 * len(parts[0]), LONGEST_VALUE) and marks <= MOST_MARKS:
            if not (block := next(self._blocks, "")):
                break
            parts.append(block)
            size, marks = size + len(block), marks + _marks(block)
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def _peek(self) -> str:
        """Move to the next character that is no space, and give it. Nothing, at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def _move(self, to: int) -> None:
        if (line_end := self._text.rfind("\n", self._at, to)) < 0:
            self._column += to - self._at
        else:
            self._line += self._text.count("\n", self._at, to)
            self._column = to - line_end
        self._at = to

    def _error(self, cause: str) -> UserError:
        return UserError(f"{self._url}, line {self._line}: {cause}.")

"""The user's files as lines and as JSON records, each with its place for error messages."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import groupby, islice
from typing import IO, Any, NamedTuple, NotRequired, TypedDict

from mrc_dist.errors import BadRecord, UserError
from mrc_dist.formats import json_text
from mrc_dist.store import storage

_UNDECODED = re.compile("[\udc80-\udcff]")  # what surrogateescape makes of a bad byte
# Up to three bytes of a character, among which GB18030 may have a digit.
_HALF = re.compile("[\udc80-\udcff][\udc80-\udcff0-9]{0,2}")
# A cut leaves them at either end of a line, or before a record that was appended.
_CUT = re.compile(f'^[\udc80-\udcbf]{{1,3}}|{_HALF.pattern}(?=$|{{")')
_BLOCK = 250_000  # characters

LONGEST_RECORD = 5_000_000  # characters
LONGEST_LINE = 100_000_000
MOST_EMPTY_LINES = 2_000_000  # in a row; a spreadsheet has 1,048,576

# A user's record, as the file gave it: nothing about it is known until a Form has checked it.
Fields = dict[str, Any]
TableRow = tuple[str, list[str] | BadRecord]  # its place, and its cells


class CellText(str):
    """The text of a table's cell. Unlike a JSON string, it may spell a list or a mapping."""

    __slots__ = ()


class CutOff(UserError):
    """A file ends too early. The lines before the cut are sound."""

    def __init__(self, url: str, line: int, cause: str) -> None:
        super().__init__(f"{url}, line {line}: {cause}.")
        self.record = Record(url, f"line {line}", BadRecord(cause))


def field_name(name: object) -> str:
    """The form in which names are compared: "Answer Start" becomes "answer_start"."""
    return "_".join(str(name).lower().split())


class Retrieved(TypedDict):
    """A passage that was found for a question: the fields of retrieval's `Passage`, as JSON."""

    file: str
    start: int
    rejoined: str
    score: float  # BM25
    page: int | None
    reranked: NotRequired[float]  # a reranker's probability for it, among all that it was shown


class Target(TypedDict):
    """What a search should find for a question. Any of its passages will do."""

    entries: list[int]  # none, if the corpus lacks it
    best: Retrieved | None


class Labelled(NamedTuple):
    """What training a search needs of a question, besides the passages that were found."""

    targets: list[Target]
    by_words: list[tuple[int, float]]  # the entries that count in a fused search, with their BM25


class Record(NamedTuple):
    """The part of a file that holds one question."""

    file: str
    place: str  # such as "line 3"
    body: Any  # Fields if all is well; else any JSON value, an unparsed line or a BadRecord
    # Workers parse JSON lines, so that the one process that reads the file is no bottleneck.
    parsed: bool = True
    renames: Mapping[str, str] = {}  # from the user's field names to ours
    note: str = ""  # a remark on this record, counted in the data's summary
    retrieved: list[Retrieved] | None = None  # if its passages come from a corpus
    labelled: Labelled | None = None  # if it trains a search of that corpus
    teacher: dict[str, Any] | None = None  # its soft labels, in training
    unlabelled: bool = False  # whether training ignores any answer that it has

    def value(self) -> Any:
        if isinstance(self.body, BadRecord):
            raise self.body
        value = self.body if self.parsed else json_text.parse(self.body)
        if self.renames and isinstance(value, dict):
            items = ((field_name(key), item) for key, item in value.items())
            return value | {self.renames[key]: item for key, item in items if key in self.renames}
        return value

    @property
    def where(self) -> str:
        return f"{self.file}, {self.place}"


def is_shard(url: str) -> bool:
    return storage.name(url).lower().endswith((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"))


class Shards(str):
    """Shards that are read as one file. As text, this is the first one's URL."""

    urls: list[str]


def as_files(urls: Iterable[str]) -> Iterator[str]:
    """Shards that follow each other become one file, since their writer cut them anywhere."""
    for are_shards, group in groupby(urls, is_shard):
        run = list(group)
        if are_shards:
            shards = Shards(run[0])
            shards.urls, run = run, [shards]
        yield from run


def codec_for(encoding: str) -> str:
    """For UTF-8, the codec that also drops a byte order mark."""
    try:
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise UserError(f"{encoding} is not a text encoding. Try utf-8 or gb18030.") from None


@contextmanager
def opened(url: str) -> Iterator[IO[bytes]]:
    """A failure to open or read the user's file becomes an error that names it."""
    try:
        with storage.open_binary(url) as file:
            yield file
    except OSError as error:
        raise UserError(f"{url}: {error.strerror or error}") from None


def lines(url: str, encoding: str, blank: bool = False) -> Iterator[tuple[int, str]]:
    """The lines of a plain or gzipped file, numbered from 1.

    With `blank`, the text is whole: blank lines come too, and line ends are the file's own.
    """
    for number, line in _numbered(url, encoding, blank):
        if not line.isascii() and (bad := _UNDECODED.search(line)):
            raise _undecoded(url, number, encoding, line[bad.start() :])
        yield number, line


def json_records(url: str, encoding: str) -> Iterator[Record]:
    """JSON lines, or the values of an array or an indented file. All of them stream."""
    if not _is_json_lines(url, encoding):
        for place, text in json_text.ValueStream(url, _blocks(url, encoding)).records():
            yield Record(url, place, text, parsed=False)
        return
    try:
        for number, line in _numbered(url, encoding):
            if line.isascii() or not (bad := _UNDECODED.search(line)):
                yield Record(url, f"line {number}", line, parsed=False)
            elif (cut := _CUT.match(line, bad.start())) and not _UNDECODED.search(line, cut.end()):
                yield Record(url, f"line {number}", BadRecord(json_text.CUT_OFF))
            else:
                raise wrong_encoding(f"{url}, line {number}", encoding)
    except CutOff as error:
        yield error.record


def _is_json_lines(url: str, encoding: str) -> bool:
    top: list[str] = []
    with suppress(CutOff):  # it is reported in its turn
        pieces = _pieces(url, encoding, json_text.MOST_MARKS)
        for _, line in islice(pieces, MOST_EMPTY_LINES):
            if not line.isspace():
                top.append(line)
            if len(line) == json_text.MOST_MARKS or len(top) == 3:
                break
        if not top:
            raise UserError(f"{url}, line 1: the file is empty.")
    if top and len(top[0]) == json_text.MOST_MARKS:
        return False  # a whole data set on one line
    return not top or json_text.is_json_lines(top)


def _blocks(url: str, encoding: str) -> Iterator[str]:
    pieces = _pieces(url, encoding, _BLOCK, by_line=False)
    for number, block in pieces:
        if not block.isascii() and (bad := _UNDECODED.search(block)):
            rest = block[bad.start() :] + next(pieces, (0, ""))[1]
            raise _undecoded(url, number + block.count("\n", 0, bad.start()), encoding, rest)
        yield block


def _numbered(url: str, encoding: str, blank: bool = False) -> Iterator[tuple[int, str]]:
    filled = 0  # the last line that was not blank
    for number, line in _pieces(url, encoding, LONGEST_LINE + 1, newline="" if blank else None):
        if len(line) > LONGEST_LINE:
            raise UserError(f"{url}, line {number}: over {LONGEST_LINE:,} characters.")
        if not line.isspace():
            filled = number
        elif number - filled > MOST_EMPTY_LINES:
            raise UserError(f"{url}, line {filled + 1}: over {MOST_EMPTY_LINES:,} empty lines.")
        if blank or filled == number:
            yield number, line.removeprefix("\ufeff") or "\n"  # joined files keep their BOMs


def _pieces(
    url: str, encoding: str, size: int, by_line: bool = True, newline: str | None = None
) -> Iterator[tuple[int, str]]:
    """A file's text, at most `size` characters at a time, with the line on which each begins."""
    if is_shard(url):  # its headers would pass for text
        raise UserError(f"{url}: only questions are read from a tar. This must be a text file.")
    codec, number = codec_for(encoding), 1
    is_packed = storage.name(url).lower().endswith(".gz")
    try:
        with opened(url) as file:
            content = gzip.GzipFile(fileobj=file) if is_packed else file
            # Escaping bad bytes, rather than raising, lets the message name the exact line.
            text = io.TextIOWrapper(content, codec, "surrogateescape", newline)
            read = text.readline if by_line else text.read
            while piece := read(size):
                if number <= 2 and "\0" in piece[:2]:  # UTF-16
                    raise UnicodeError
                yield number, piece
                number += 1 if by_line else piece.count("\n")
    except UnicodeError as error:
        if number > 1 and re.search("truncated|incomplete|end of data", str(error)):
            raise _cut_in_character(url, number, encoding) from None
        raise wrong_encoding(f"{url}, line {number}", encoding) from None
    except EOFError:
        raise CutOff(url, number, "the file is cut off or damaged") from None
    except zlib.error as error:
        raise UserError(f"{url}, line {number}: the file is damaged ({error}).") from None


def _undecoded(url: str, number: int, encoding: str, rest: str) -> UserError:
    """Why a byte cannot be decoded, to judge by the text from there on."""
    if _HALF.fullmatch(rest):
        return _cut_in_character(url, number, encoding)
    return wrong_encoding(f"{url}, line {number}", encoding)


def _cut_in_character(url: str, number: int, encoding: str) -> CutOff:
    cause = f"the file is cut off inside a character, or is not {encoding} text (data.encoding)"
    return CutOff(url, number, cause)


def wrong_encoding(where: str, encoding: str) -> UserError:
    return UserError(
        f"{where}: this is not {encoding} text. "
        "Set data.encoding (or --encoding) to the file's own, such as gb18030 or utf-16. "
        "For vectors and dictionaries the key is data.text_encoding."
    )

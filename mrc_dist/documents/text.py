"""Reads text and Markdown."""

import re
from collections.abc import Iterator

from mrc_dist.documents.document import LONGEST_HEADING, Document, Heading, Unreadable
from mrc_dist.documents.wrapping import FENCES, GONE, rejoined

_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")
_FRONT_MATTER = re.compile(r"---\r?\n(?=\w+:).{0,5000}?\n---\r?$", re.DOTALL | re.MULTILINE)
_TITLE = re.compile(r"^title:(.*)", re.MULTILINE)
_MARKED = re.compile(r" {0,3}(#{1,6})(?![\x21-\x7e])(.*?)(?: #+| \{#.*\})? *")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,}) *")
_LINK = re.compile(r"\[([^]]*)\]\([^)]*\)")


def decoded(content: bytes, codec: str) -> str:
    try:
        text = content.decode(codec)
        if GONE in text:
            raise UnicodeError
    except UnicodeError:
        name = codec.removesuffix("-sig")
        raise Unreadable(f"it is not {name} text (--encoding, data.text_encoding)") from None
    return text


def read_text(content: bytes, codec: str) -> Document:
    text = decoded(content, codec)
    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    title = found[1] if (found := _TITLE.search(front)) else ""
    return Document(rejoined(text), list(_headings(text, len(front))), title)


def _headings(text: str, start: int) -> Iterator[Heading]:
    in_code = False
    before_last, last, last_start = "", "", start
    for found in _LINE.finditer(text, start):
        line = found[1]
        in_code ^= line.lstrip().startswith(FENCES)
        if not in_code and len(line) <= LONGEST_HEADING:
            if (marked := _MARKED.fullmatch(line)) and (words := _unmarked(marked[2])):
                yield Heading(found.start() + marked.start(1), found.end(1), len(marked[1]), words)
                line = ""
            elif _UNDERLINE.fullmatch(line):
                if last[:1].strip() and not before_last.strip() and len(last) <= LONGEST_HEADING:
                    level = 1 if line[0] == "=" else 2
                    yield Heading(last_start, found.end(1), level, _unmarked(last))
                line = ""
        before_last, last, last_start = last, line, found.start()


def _unmarked(heading: str) -> str:
    return _LINK.sub(r"\1", heading).replace("**", "").replace("`", "").strip()

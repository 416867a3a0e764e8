"""Unpacks an Office file, has its parts mended, and says what in them cannot be read."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator

from lxml import etree

from mrc_dist.documents.document import MOST_TEXT, PICTURES, Missed, Unreadable
from mrc_dist.documents.office.mending import Element, mend_numbers, mend_story
from mrc_dist.documents.signs import UNKNOWN, UNKNOWN_SYMBOLS

_OLD_CONTAINER = bytes.fromhex("d0cf11e0")
_STORY = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml")
_EMBEDDED = "an embedded document or object was not read (the rest was)"
_LARGE = 8e12  # a tenth of a page or a slide, in square EMU


def require_package(content: bytes) -> None:
    if content.startswith(_OLD_CONTAINER):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Unreadable("it is encrypted (save it without a password)")
        raise Unreadable("it is in Office's old format (save it as .docx, .pptx or .xlsx)")


def as_shown(content: bytes) -> tuple[bytes, Missed]:
    """Pictures are left out, since they only take memory."""
    require_package(content)
    package = zipfile.ZipFile(io.BytesIO(content))
    kept = [part for part in package.infolist() if part.filename.endswith((".xml", ".rels"))]
    if sum(part.file_size for part in kept if part.filename.endswith(".xml")) > MOST_TEXT:
        raise Unreadable(f"its text unpacks to more than {MOST_TEXT:,} bytes")
    parts = {part.filename: package.read(part) for part in kept}
    missed = defaultdict[str, list[int]](list)
    stories = dict.fromkeys(filter(_STORY.fullmatch, parts), 0) | dict(_slides(parts))
    if not (stories or "ppt/presentation.xml" in parts):
        raise ValueError("neither a document nor slides")
    styles = _parsed(parts.get("word/styles.xml", b"<none/>"))
    for name, slide in stories.items():
        root = _parsed(parts[name])
        mend_story(root, styles, bool(slide))
        if root.get("show") in ("0", "false"):  # and so are its notes
            parts.pop("{}/_rels/{}.rels".format(*posixpath.split(name)), None)
        for cause in _losses(root):
            missed[cause] += [slide] if slide else []
        parts[name] = etree.tostring(root, encoding="utf-8")
    for name in parts:
        if name == "word/numbering.xml" or re.search(r"/charts/chart\w*\.xml$", name):
            mend_numbers(root := _parsed(parts[name]))
            parts[name] = etree.tostring(root, encoding="utf-8")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as mended:
        for name, part in parts.items():
            mended.writestr(name, part)
    return file.getvalue(), dict(missed)


def _parsed(part: bytes) -> Element:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False, huge_tree=True))


def _slides(parts: dict[str, bytes]) -> Iterator[tuple[str, int]]:
    if "ppt/presentation.xml" in parts:
        links = _parsed(parts["ppt/_rels/presentation.xml.rels"])
        targets = {link.get("Id"): link.get("Target") for link in links}
        listed = _parsed(parts["ppt/presentation.xml"]).iterfind("{*}sldIdLst/{*}sldId")
        for number, slide in enumerate(listed, 1):
            link = next(value for key, value in slide.items() if key.endswith("}id"))
            yield posixpath.normpath(posixpath.join("/ppt", targets[link]))[1:], number


def _losses(root: Element) -> Iterator[str]:
    if next(root.iter("{*}altChunk", "{*}OLEObject", "{*}oleObj", "{*}subDoc"), None) is not None:
        yield _EMBEDDED
    sizes = root.xpath("//*[local-name()='pic']/*/*/*[@cx]")
    if any(float(size.get("cx")) * float(size.get("cy", 0)) > _LARGE for size in sizes):
        yield PICTURES
    if any(UNKNOWN in (text.text or "") for text in root.iter("{*}t")):
        yield UNKNOWN_SYMBOLS

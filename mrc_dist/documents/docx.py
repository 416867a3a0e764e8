"""Reads a Word file, by way of HTML."""

import io
import zipfile

import mammoth

from mrc_dist.documents.document import Document, Unreadable
from mrc_dist.documents.html import read_markup

_MOST_XML = 20_000_000  # bytes; parsing takes some forty times as much memory
_OLD_CONTAINER = bytes.fromhex("d0cf11e0")
_STYLES = "\n".join(
    ["p[style-name='Title'] => h1:fresh", "p[style-name^='toc '] => !"]
    + [f"p[style-name='Heading {n}'] => h{min(n + 1, 6)}:fresh" for n in range(1, 10)]
)


def read(content: bytes, codec: str) -> Document:
    if content.startswith(_OLD_CONTAINER):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Unreadable("it is encrypted (save it without a password)")
        raise Unreadable("it is in Word's old format (save it as .docx)")
    parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
    if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > _MOST_XML:
        raise Unreadable(f"its text unpacks to more than {_MOST_XML:,} bytes")
    converted = mammoth.convert_to_html(
        io.BytesIO(content),
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    )
    return read_markup(converted.value)

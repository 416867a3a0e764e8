"""The indexed documents themselves, in a way that lets none of their scripts run."""

import io
from pathlib import PurePosixPath
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from mrc_dist.documents.html import markup_of
from mrc_dist.documents.text import decoded
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.store import storage

_PDF, _DOWNLOAD = "application/pdf", "application/octet-stream"
_TYPES = (
    dict.fromkeys([".txt", ".md", ".markdown", ".csv", ".tsv"], "text/plain; charset=utf-8")
    | dict.fromkeys([".html", ".htm", ".xhtml"], "text/html; charset=utf-8")
    | {".pdf": _PDF}
)
_SANDBOX = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LARGEST_SHOWN = 50_000_000  # bytes of a PDF that is searched for scripts
_GONE = "There is no such document, or it has changed. Ask again."


def document(corpus: Corpus, id: str) -> Response:
    """A browser shows it if that is safe, and otherwise saves it."""
    files = corpus.view.files.values()
    if not (file := next((one for one in files if str(one.id) == id and not one.fault), None)):
        raise HTTPException(404, _GONE)
    try:
        content = storage.read(file.url)
        if storage.stamp(file.url) != file.stamp:  # it may have become a link to anything
            raise FileNotFoundError
    except FileNotFoundError:
        raise HTTPException(404, _GONE) from None
    kind = _TYPES.get(PurePosixPath(file.url).suffix.lower(), _DOWNLOAD)
    if kind == _PDF and _may_have_scripts(content):
        kind = _DOWNLOAD
    if kind.startswith("text/"):  # as it was read, which a browser might not guess
        content = (markup_of if "html" in kind else decoded)(content, corpus.codec).encode()
    way, name = "attachment" if kind == _DOWNLOAD else "inline", storage.name(file.url)
    headers = {
        "Content-Type": kind,
        "Content-Disposition": f"{way}; filename*=UTF-8''{quote(name, errors='replace')}",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
    }
    if kind != _PDF:  # a sandbox may stop the browser's viewer too
        headers["Content-Security-Policy"] = _SANDBOX
    return Response(content, headers=headers)


def _may_have_scripts(content: bytes) -> bool:
    """A PDF viewer runs them whatever the headers say."""
    from pdfminer.pdfdocument import PDFDocument
    from pdfminer.pdfparser import PDFParser

    if len(content) > _LARGEST_SHOWN:
        return True
    try:
        pdf = PDFDocument(PDFParser(io.BytesIO(content)))
        return any(_has_script(pdf.getobj(id)) for table in pdf.xrefs for id in table.get_objids())
    except Exception:  # it has many kinds of its own
        return True


def _has_script(value: object) -> bool:
    value = getattr(value, "attrs", value)  # of a stream
    if isinstance(value, dict):
        return bool(value.keys() & {"JS", "XFA"}) or any(map(_has_script, value.values()))
    return isinstance(value, list) and any(map(_has_script, value))

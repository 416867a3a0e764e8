"""The page at /. Its policy lets it run its own script and call its own server, and no more."""

import secrets
from importlib import resources

from starlette.responses import HTMLResponse

from mrc_dist.inference.answering import PLAUSIBLE
from mrc_dist.serving.service import Service
from mrc_dist.store import storage

_FILES = resources.files(__package__) / "web"
_SCRIPT = b"".join((_FILES / name).read_bytes() for name in ("texts.js", "answers.js", "page.js"))
_PAGE = (_FILES / "page.html").read_bytes().replace(b"%script%", _SCRIPT)


def page(service: Service, needs_token: bool) -> HTMLResponse:
    # Without documents the user pastes a passage, which goes where this record has "".
    form = None if service.documents else service.model.files.passage_fields([""])
    settings: dict[str, object] = {
        "token": needs_token,
        "form": form,
        "feedback": bool(service.feedback),
    }
    settings |= {"plausible": PLAUSIBLE, "fitted": bool(service.answering.policy.least)}
    nonce = secrets.token_hex(16)
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )
    text = _PAGE.replace(b"%nonce%", nonce.encode()).replace(
        b"%settings%", storage.to_json(settings)
    )
    return HTMLResponse(text, headers={"Content-Security-Policy": policy})

"""The page at /. Its policy lets it run its own script and call its own server, and no more."""

import secrets
from importlib import resources

from starlette.responses import HTMLResponse

from mrc_dist.serving.service import Service
from mrc_dist.store import storage

_PAGE = resources.files(__package__).joinpath("page.html").read_bytes()


def page(service: Service, needs_token: bool) -> HTMLResponse:
    # Without documents the user pastes a passage, which goes where this record has "".
    form = None if service.documents else service.model.ensemble.task.files.passage_fields([""])
    settings, nonce = storage.to_json({"token": needs_token, "form": form}), secrets.token_hex(16)
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "img-src data:; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    )
    text = _PAGE.replace(b"%nonce%", nonce.encode()).replace(b"%settings%", settings)
    return HTMLResponse(text, headers={"Content-Security-Policy": policy})

"""Refuses a request before its JSON is parsed: by its token, its host, its type or its size."""

import asyncio
import hmac
import ipaddress
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mrc_dist.errors import UserError
from mrc_dist.store import storage

_OPEN = ("/", "/health")  # a browser and a probe come without the token
_LINK_SECONDS = 3600
_BODY_SECONDS = 30  # or a client that stalls would hold up a shutdown


def as_json(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Encoded as the commands' files are, so half an emoji is no error."""
    headers = {"X-Content-Type-Options": "nosniff", **(headers or {})}
    return Response(storage.to_json(value), status, headers, "application/json")


def link_to(id: int, token: str | None) -> str:
    """A browser sends no token with a link, so the link is signed with it, for one document."""
    until = str(int(time.time()) + _LINK_SECONDS)
    signed = f"&until={until}&key={_signature(token, str(id), until)}" if token else ""
    return f"document?id={id}{signed}"


def _signature(token: str, id: str, until: str) -> str:
    return hmac.new(token.encode(), f"{id} {until}".encode(), "sha256").hexdigest()


def _is_signed(request: Request, token: str) -> bool:
    id, until, key = (request.query_params.get(name, "") for name in ("id", "until", "key"))
    is_right = secrets.compare_digest(key.encode(), _signature(token, id, until).encode())
    is_due = is_right and until.isdecimal() and time.time() < int(until)
    return is_due and route_of(request.scope) == "/document"


def route_of(scope: Scope) -> str:
    """The path within the app, which may be mounted under a prefix."""
    return scope["path"].removeprefix(scope.get("root_path", "")) or "/"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_outward(server: tuple[str, int | None] | None) -> bool:
    """Whether a request came in on an address that other machines reach. They may send any Host."""
    address = server[0].removeprefix("::ffff:") if server else ""
    return bool(re.fullmatch(r"[\d.]+|.*:.*", address)) and not is_loopback(address)


def checked_token(token: str | None, place: str) -> str | None:
    if token is not None and not re.fullmatch("[!-~]+", token := token.strip()):
        raise UserError(
            f"The token in {place} is empty, or is not one word of ASCII characters. "
            "Make one with `openssl rand -hex 32`."
        )
    return token


@dataclass
class Guard:
    app: ASGIApp
    token: str | None
    max_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        try:
            self._admit(request)
            unread = [await self._body(request)]
        except HTTPException as error:
            refusal = as_json({"detail": error.detail}, error.status_code, error.headers)
            return await refusal(scope, receive, send)
        except ClientDisconnect:
            return None

        async def receive_again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        return await self.app(scope, receive_again, send)

    def _admit(self, request: Request) -> None:
        if not self.token:
            # Any site can point its own name at 127.0.0.1, and then read what we answer.
            host = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]").lower()
            if not is_loopback(host) or _is_outward(request.scope.get("server")):
                raise HTTPException(403, "Without a token, the Host must be localhost.")
        elif route_of(request.scope) not in _OPEN and not _is_signed(request, self.token):
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.strip().encode(), self.token.encode())
            if not (is_right and scheme.lower() == "bearer"):
                cause = "Send the server's token, as `Authorization: Bearer TOKEN`."
                raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        # Browsers let any site post a form or plain text, but not JSON.
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if request.method == "POST" and kind != "application/json":
            raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._check_size(len(body))
        except TimeoutError:
            cause = f"The body did not arrive within {_BODY_SECONDS} seconds."
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            cause = f"The body has more than {self.max_bytes:,} bytes (--max-bytes). Split it."
            raise HTTPException(413, cause)

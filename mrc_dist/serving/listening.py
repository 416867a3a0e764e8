"""The socket, and uvicorn on it."""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from mrc_dist.errors import UserError
from mrc_dist.serving.guard import is_loopback
from mrc_dist.tasks.schema import Say

_GRACE, _LAST = 15, 20  # seconds after a signal: until requests are given up, and until the exit


def listen(host: str, port: int, token: str | None) -> socket.socket:
    if not (token or is_loopback(host)):
        raise UserError(
            f"Other machines may reach --host {host}, so it needs a token. Put one in the "
            "variable MRC_TOKEN or in a --token-file; `openssl rand -hex 32` makes one."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family)[0][4]
    except (OSError, UnicodeError):
        raise UserError(f"--host {host} is no address. Try 127.0.0.1 or 0.0.0.0.") from None
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, each response waits 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run(app: ASGIApp, listener: socket.socket, say: Say, drain: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C, and then until requests are answered and `drain` returns."""
    host, port, *_ = listener.getsockname()
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    # The process would otherwise wait for whatever an answering thread has begun.
    deadline = threading.Timer(_LAST, os._exit, [0])
    deadline.daemon = True

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)  # from now on, a signal lets the requests finish
            say(f"Serving on {url} (stop with Ctrl-C)")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            deadline.start()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app, log_config=None, log_level="warning", ws="none", timeout_graceful_shutdown=_GRACE
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again when it has finished
        Server(config).run([listener])
    drain()
    deadline.cancel()

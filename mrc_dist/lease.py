"""One driver an output.

The holder renews a numbered file. A successor creates the next number, which only one can do.
No two machines' clocks are compared: a lease is dead when it is seen not to change.
"""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from mrc_dist import storage
from mrc_dist.errors import Halted, UserError

RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 40.0


@dataclass(frozen=True)
class Lease:
    """A driver's right to write an output: the lease file with the highest number is its own."""

    folder: str
    file: str
    token: str

    @property
    def output(self) -> str:
        return self.folder.rpartition("/")[0]

    def check(self) -> None:
        """Called before writing, so that nothing of a replaced driver's gets written."""
        lease = storage.read_document(f"{self.folder}/{self.file}")
        if storage.names(self.folder)[-1:] > [self.file]:
            raise Halted(f"Another driver has taken over {self.output}.")
        if lease is None or lease["token"] != self.token:
            raise unseen(self.output)


def unseen(url: str) -> UserError:
    return UserError(
        f"Node {socket.gethostname()} does not see what the driver wrote to {url}. Put output "
        "and data.cache on storage that every node shares, such as s3://..."
    )


def current(output: str) -> tuple[int, dict[str, Any] | None]:
    """The highest lease number, and that lease unless it was given back."""
    numbers = [int(n[:8]) for n in storage.names(f"{output}/lease") if n[:8].isdecimal()]
    number = max(numbers, default=0)
    lease = storage.read_document(f"{output}/lease/{_file(number)}")
    return number, None if lease is None or lease.get("released") else lease


def _file(number: int) -> str:
    return f"{number:08d}.json"


def holder_lives(lease: dict[str, Any]) -> bool | None:
    """None unless the holder is on this machine."""
    if lease["host"] != socket.gethostname():
        return None
    try:
        process = psutil.Process(lease["pid"])
        return abs(process.create_time() - lease["born"]) < 5 and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def _wait_for_expiry(output: str, say: Callable[[str], None]) -> int:
    number, lease = current(output)
    if lease is None or (lives := holder_lives(lease)) is False:
        return number
    holder = f"process {lease['pid']} on {lease['host']}"
    if lives is None:
        say(f"Waiting up to {EXPIRY_SECONDS:.0f} s to see whether {holder} still uses {output}.")
        deadline = time.monotonic() + EXPIRY_SECONDS
        while (now := current(output)) == (number, lease) and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 5)
        if now[1] in (lease, None):
            return now[0]
    raise UserError(f"{output} is in use by {holder}. Wait for it, or choose another output.")


@contextmanager
def hold(output: str, say: Callable[[str], None]) -> Iterator[Lease]:
    number = _wait_for_expiry(output, say) + 1
    claim = Lease(f"{output}/lease", _file(number), secrets.token_hex(8))
    url = f"{claim.folder}/{claim.file}"
    holder = {
        "token": claim.token,
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "born": psutil.Process().create_time(),
    }
    try:
        storage.write_document(url, holder | {"renewed": time.time()}, exclusive=True)
    except FileExistsError:  # ours after all, if a retried request had gone through
        if (storage.read_document(url) or {}).get("token") != claim.token:
            raise UserError(f"{output} has just been taken by another driver.") from None
    storage.remove(f"{claim.folder}/{_file(number - 1)}")
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(RENEW_SECONDS):
            try:
                claim.check()
                storage.write_document(url, holder | {"renewed": time.time()})
            except (Halted, UserError):
                return
            except OSError:
                logging.getLogger(__name__).exception("renewing the lease")

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield claim
    finally:
        finished.set()
        renewer.join()
        with suppress(OSError, Halted, UserError):
            claim.check()
            storage.write_document(url, holder | {"released": True})

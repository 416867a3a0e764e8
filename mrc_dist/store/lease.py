"""Makes sure that only one driver at a time writes to an output.

The holder renews a numbered file. A successor creates the next number, which only one can do.
Clocks of different machines are never compared: a lease has expired when it stops changing.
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

import psutil

from mrc_dist.errors import Halted, UserError
from mrc_dist.store import storage
from mrc_dist.store.folders import OutputFolder
from mrc_dist.store.json_files import JsonFile
from mrc_dist.store.layout import LEASES
from mrc_dist.store.schemas import LeaseRecord

RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 40.0


@dataclass(frozen=True)
class Lease:
    """A driver's right to write an output. It holds while its file has the highest number."""

    folder: str
    file: str
    token: str

    @property
    def output(self) -> OutputFolder:
        return OutputFolder(self.folder.rpartition("/")[0])

    @property
    def stored(self) -> JsonFile[LeaseRecord]:
        return JsonFile(f"{self.folder}/{self.file}", LeaseRecord)

    def check(self) -> None:
        """Call this before writing, so that a driver that has been replaced writes nothing."""
        record = self.stored.read()
        if any(name > self.file for name in storage.names(self.folder)):
            raise Halted(f"Another driver has taken over {self.output}.")
        if record is None or record["token"] != self.token:
            raise not_shared(self.output)


def not_shared(url: str, node: str = "") -> UserError:
    return UserError(
        f"Node {node or socket.gethostname()} does not see what the driver wrote to {url}. Put "
        "output and data.cache on storage that every node shares, such as s3://..."
    )


def current(output: str) -> tuple[int, LeaseRecord | None]:
    """The highest lease number, and that lease unless it was released."""
    numbers = [int(n[:8]) for n in storage.names(f"{output}/{LEASES}") if n[:8].isdecimal()]
    number = max(numbers, default=0)
    # A damaged lease is free: its holder, if it still has one, fails its next check.
    lease = JsonFile(f"{output}/{LEASES}/{_file(number)}", LeaseRecord).read_if_intact()
    return number, None if lease is None or lease.get("released") else lease


def _file(number: int) -> str:
    return f"{number:08d}.json"


def holder_lives(lease: LeaseRecord) -> bool | None:
    """None unless the holder is on this machine."""
    if lease["host"] != socket.gethostname():
        return None
    try:
        process = psutil.Process(lease["pid"])
        return abs(process.create_time() - lease["born"]) < 5 and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False


def _wait_for_expiry(output: str, say: Callable[[str], None]) -> int:
    """Returns the number of the last lease, or raises if that one is still held."""
    number, lease = current(output)
    if lease is None or (lives := holder_lives(lease)) is False:
        return number
    holder = f"process {lease['pid']} on {lease['host']}"
    if lives is None:
        say(f"Waiting up to {EXPIRY_SECONDS:.0f} s to see whether {holder} still uses {output}.")
        deadline = time.monotonic() + EXPIRY_SECONDS
        while current(output) == (number, lease) and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 5)
        number, latest = current(output)
        if latest is None or latest == lease:
            return number
    raise UserError(f"{output} is in use by {holder}. Wait for it, or choose another output.")


@contextmanager
def hold(output: str, say: Callable[[str], None]) -> Iterator[Lease]:
    number = _wait_for_expiry(output, say) + 1
    lease = Lease(f"{output}/{LEASES}", _file(number), secrets.token_hex(8))
    holder: LeaseRecord = {
        "token": lease.token,
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "born": psutil.Process().create_time(),
    }
    try:
        lease.stored.write(holder | {"renewed": time.time()}, exclusive=True)
    except FileExistsError:  # it may be ours, if the storage client retried a write that succeeded
        stored = lease.stored.read()
        if stored is None or stored["token"] != lease.token:
            raise UserError(f"{output} has just been taken by another driver.") from None
    storage.remove(f"{lease.folder}/{_file(number - 1)}")
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(RENEW_SECONDS):
            try:
                lease.check()
                lease.stored.write(holder | {"renewed": time.time()})
            except (Halted, UserError):
                return
            except OSError:
                logging.getLogger(__name__).exception("renewing the lease")

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        finished.set()
        renewer.join()
        with suppress(OSError, Halted, UserError):
            lease.check()
            lease.stored.write(holder | {"released": True})

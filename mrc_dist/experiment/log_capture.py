"""Sends what libraries print or log to a file in the output, not to the user's terminal."""

import io
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from mrc_dist.launch.ray.private import USER_STDERR
from mrc_dist.store import layout, storage


class _LogFile(io.FileIO):
    def write(self, content: Any, /) -> int:
        """Ignore errors: a full disk is reported once, by the write that matters."""
        with suppress(OSError):
            super().write(content)
        return len(content)


@contextmanager
def diverted(output: str, streams: bool) -> Iterator[None]:
    """Without `streams` only logging and warnings are captured, so a debugger still works."""
    mirror = storage.Mirror(f"{output}/{layout.LOGS}")
    path = mirror.path / f"{time.strftime('%Y%m%d-%H%M%S')}.log"
    with ExitStack() as stack:
        stack.callback(_sync, mirror)
        file = io.TextIOWrapper(_LogFile(path, "a"), "utf-8", "replace", write_through=True)
        handler = logging.StreamHandler(file)
        handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
        logging.root.addHandler(handler)
        stack.callback(logging.root.removeHandler, handler)
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        if streams:  # the file stays open: Ray's log handlers keep a reference to it
            sys.stdout.flush()
            for descriptor in (1, 2):
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(file.fileno(), descriptor)
            stack.callback(USER_STDERR.reset, USER_STDERR.set(saved))
            stack.enter_context(redirect_stdout(file))
            stack.enter_context(redirect_stderr(file))
        yield


def _sync(mirror: storage.Mirror) -> None:
    with suppress(OSError):  # must not hide the error that ended the work
        mirror.sync()

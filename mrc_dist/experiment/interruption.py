import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def stopping_gently(stop: threading.Event, say: Callable[[str], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM sets `stop`, so that runs checkpoint. A second ends at once."""

    def handle(number: int, frame: FrameType | None) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        threading.Thread(  # the interrupted code may hold the terminal's lock
            target=say, args=["Stopping at a checkpoint. Press Ctrl-C again not to wait."]
        ).start()

    signals = (signal.SIGINT, signal.SIGTERM)
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in signals if on_main_thread}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

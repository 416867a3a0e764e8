"""Waits for the driver to end, however it ends, then cleans up after its private Ray.

After `kill -9` of a driver, Ray's two agents would live on, and so would a worker that was just
shutting down. And a driver that loses its raylet or GCS may be ended by Ray's C++ code, where
Python cannot say a word, so the last words are said here.

Run as: cleanup.py FOLDER LAST_WORDS. A driver that ends in Python writes to stdin first.
"""

import os
import select
import shutil
import sys
from contextlib import suppress

import psutil

_SHOW_CURSOR = "\n\x1b[?25h"  # the live display has hidden it


def ray_processes(driver: psutil.Process, folder: str) -> list[psutil.Process]:
    """Those that live, and none of the caller's own."""
    processes = []
    for child in driver.children():
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if folder in command and __file__ not in command:
                processes += [child, *child.children(recursive=True)]
    return processes


def main(folder: str, last_words: str) -> None:
    # psutil remembers start times, so it never kills a process that reuses an id.
    driver, processes = psutil.Process(os.getppid()), set()
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        with suppress(psutil.Error):
            processes.update(ray_processes(driver, folder))
    if not sys.stdin.read(1):
        with suppress(OSError):
            print(_SHOW_CURSOR * sys.stderr.isatty() + last_words, file=sys.stderr, flush=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

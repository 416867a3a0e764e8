"""Waits for the driver to end, however it ends, then cleans up after its private Ray.

After `kill -9` of a driver, Ray's two agents would live on. Run as: cleanup.py FOLDER PID...
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(folder: str, *pids: str) -> None:
    processes = []  # psutil remembers start times, so it never kills a process that reuses an id
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # returns when the driver's end of the pipe closes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

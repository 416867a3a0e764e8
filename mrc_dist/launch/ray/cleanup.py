"""Waits for the driver to end, however it ends, then clears up what its private Ray leaves.

After `kill -9` of a driver, Ray's two agents would live on. Run as: sweeper.py FOLDER PID...
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(folder: str, *pids: str) -> None:
    processes = []  # psutil remembers their birth, so it never kills a later owner of the id
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

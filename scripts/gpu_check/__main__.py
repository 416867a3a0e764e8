"""Proves on this machine's GPU that every model trains as on the CPU, and times training.

It needs no Ray, no download and no data. docs/gpu-check.md describes each check.
"""

import argparse
import signal
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from scripts.gpu_check.models import MODELS

PARTS = ("models", "gradients", "resume", "ranks", "speed")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.gpu_check", description=__doc__)
    add = parser.add_argument
    add("--cpu", action="store_true", help="let the CPU stand in for a GPU, and time toy sizes")
    add("--small", action="store_true", help="one precision and stage a model, and toy sizes")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="only these parts")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="only these models")
    add("--minutes", type=float, help="the time limit; by default 8, or 24 with --cpu")
    add("--keep", type=Path, metavar="FOLDER", help="a new folder in which to keep runs and logs")
    options = parser.parse_args()
    if options.minutes is not None and not options.minutes > 0:
        parser.error("--minutes must be more than 0")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists. Name a new folder.")

    from scripts.gpu_check.plan import Plan, why_no_gpu

    if not options.cpu and (cause := why_no_gpu()):
        parser.exit(2, f"Nothing was checked: {cause} To try the CPU, add --cpu --small.\n")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        device, minutes = ("cpu", 24) if options.cpu else ("cuda", 8)
        plan = Plan(Path(folder).absolute(), device, options.small, options.minutes or minutes)
        return 0 if plan.run(options.parts, options.models) else 1


if __name__ == "__main__":
    sys.exit(main())

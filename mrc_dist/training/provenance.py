"""What a result was made with."""

import functools
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from mrc_dist import storage
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.run import Run

_NAMED = {"mrc-dist", "torch", "deepspeed", "ray", "webdataset", "transformers", "tokenizers"}
_NAMED |= {"jieba", "rjieba", "gensim", "numpy", "numba"}


@functools.cache
def _software() -> dict[str, str]:
    """`code` identifies the source itself, since a job may run a checkout that is not installed."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    found = {"python": platform.python_version()}
    found["code"] = storage.fingerprint([storage.digest(str(path)) for path in sources])
    installed = (one for name in sorted(_NAMED) for one in metadata.distributions(name=name))
    return found | {one.name: one.version for one in installed}


def provenance(run: Run, ranks: Ranks) -> dict[str, Any]:
    on_gpu = ranks.device.type == "cuda"
    return {
        "config": run.config.flat() | {"seeds": [run.seed]},
        "data": run.hashes,
        "software": _software(),
        "hardware": {
            "cpu": torch.cpu.get_capabilities().get("cpu_name", os.uname().machine),
            "threads": torch.get_num_threads(),
            "gpu": torch.cuda.get_device_name(ranks.device) if on_gpu else None,
            "system": platform.platform(),
        },
    }

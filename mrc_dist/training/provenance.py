"""The settings, data, software and hardware that produced a result."""

import functools
import os
import platform
from importlib import metadata

import torch

from mrc_dist import source_code
from mrc_dist.store.schemas import Provenance
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.run import Run

_PACKAGES = {"mrc-dist", "torch", "deepspeed", "ray", "webdataset", "transformers", "tokenizers"}
_PACKAGES |= {"jieba", "rjieba", "gensim", "numpy", "numba"}


@functools.cache
def _software() -> dict[str, str]:
    installed = (dist for name in sorted(_PACKAGES) for dist in metadata.distributions(name=name))
    versions = {dist.name: dist.version for dist in installed}
    return {"python": platform.python_version(), "code": source_code.of_package(), **versions}


def provenance(run: Run, ranks: Ranks) -> Provenance:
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

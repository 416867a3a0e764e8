"""The hardware and the versions that the figures belong to."""

import os
import platform
import shutil
import subprocess
from importlib import metadata

import torch

from mrc_dist.nn.recurrent import OLDEST_GPU


def describe(device: str) -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    hardware = [f"{len(os.sched_getaffinity(0))} cores of {cpu}"]
    versions = [f"Python {platform.python_version()}", f"torch {torch.__version__}"]
    versions += [f"{name} {metadata.version(name)}" for name in ("deepspeed", "transformers")]
    if device == "cuda":
        gpu = torch.cuda.get_device_properties(0)
        hardware.insert(0, f"{gpu.name} ({gpu.total_memory / 1e9:.0f} GB)")
        versions += [f"CUDA {torch.version.cuda}", f"cuDNN {torch.backends.cudnn.version()}"]
        if shutil.which("nvidia-smi"):
            query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
            answer = subprocess.run(query, capture_output=True, text=True, timeout=20)
            versions += [f"driver {line}" for line in answer.stdout.splitlines()[:1]]
    return f"{' and '.join(hardware)}; {', '.join(versions)}"


def suits_triton(device: str) -> bool:
    return device == "cuda" and torch.cuda.get_device_capability()[0] >= OLDEST_GPU

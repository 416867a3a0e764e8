"""No GPU is needed: the driver and torch's answers are stand-ins."""

import os
import re
import subprocess
import sys

import pytest
import torch

from mrc_dist.errors import Halted
from mrc_dist.launch import gpus
from mrc_dist.launch.gpus import Driver
from mrc_dist.training.run import Ended, Run
from tests.support import arguments


@pytest.fixture
def machine(monkeypatch):
    def set_up(cuda, driver, error):
        def compute(index):
            raise RuntimeError(error)

        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(gpus, "_compute_on", compute)
        monkeypatch.setattr(gpus, "nvidia_driver", lambda: driver and Driver(driver, 2))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])

    return set_up


@pytest.mark.parametrize(
    ("cuda", "driver", "error", "cause"),
    [
        (None, "580.1", "", "built without CUDA"),
        ("13.0", None, "", "driver is not loaded"),
        ("13.0", "535.104.05", "", "needs driver 580"),
        ("13.0", "580.1", "CUDA error: no kernel image is available", "Tesla V100 (sm_70)"),
        ("12.6", "535.1", "CUDA error: device busy\nadvice", "device busy. See"),
    ],
)
def test_the_cause_is_named(machine, cuda, driver, error, cause):
    machine(cuda, driver, error)
    with pytest.raises(Halted, match=re.escape(cause)):
        gpus.require_gpu(0)


@pytest.mark.parametrize(("visible", "count"), [(None, 2), ("1", 1), ("", 0)])
def test_gpus_that_torch_cannot_use_still_count(machine, monkeypatch, visible, count):
    machine(None, "580.1", "")
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.count_gpus() == count


def test_an_inline_job_stops_with_one_message_rather_than_use_the_cpu(mrc, machine, tmp_path, tiny):
    machine("13.0", "535.1", "")
    settings = tiny | {"output": tmp_path, "seeds": [1, 2], "resources.gpus_per_worker": "auto"}
    ended = mrc("run", "demo", "--inline", *arguments(settings))
    assert (ended.status, ended.err.count("TORCH_BUILD=cu126")) == (1, 1)
    assert "Runs train on GPUs" in ended.err
    assert not (tmp_path / "main/seed-1").exists()


def test_a_missing_compiler_halts_the_job():
    error = RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")
    ended = Ended.from_error(Run("a", "", None, 1, None, None), error)
    assert ended.outcome == "halted"
    assert "Install gcc" in ended.message


def test_torch_sends_no_operator_to_a_compiler():
    pytest.importorskip("torch._native.common_utils", reason="this torch never does")
    script = (
        "import mrc_dist, torch._native.common_utils as c; print(c.check_native_jit_disabled())"
    )
    environment = {k: v for k, v in os.environ.items() if k != "TORCH_DISABLE_NATIVE_JIT"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"True\n"

"""Runs with resources.gpus_per_worker=0, where torch sees a GPU that they must leave alone."""

import os
import sys

import pytest
import torch

from scripts.jobs import Job
from tests.support import train


@pytest.fixture
def cuda_starts(monkeypatch):
    """A CUDA build's answers on a machine with a GPU. Each attempt to start it is listed."""
    starts = []

    def start(*_):
        starts.append(True)
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch._C, "_accelerator_getAccelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch._C, "_accelerator_getDeviceIndex", start)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    return starts


def test_the_stand_in_stops_torchs_own_adam(cuda_starts):
    with pytest.raises(RuntimeError, match="too old"):
        torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()
    assert cuda_starts


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_a_run_never_starts_cuda_and_its_caller_keeps_the_gpu(tmp_path, tiny, cuda_starts, stage):
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cell = train(tmp_path, tiny, {"resources.zero_stage": stage, "train.max_steps": 2})
    assert cell["complete"], cell["runs"]
    assert not cuda_starts
    assert torch.cuda.is_available()
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible


@pytest.mark.slow
def test_the_caller_keeps_its_own_way_of_looking_for_gpus(tmp_path, tiny, monkeypatch):
    """In a new process, since DeepSpeed sets the variable when it is first imported."""
    variable = "PYTORCH_NVML_BASED_CUDA_CHECK"
    monkeypatch.delenv(variable, raising=False)
    settings = tiny | {"output": str(tmp_path), "train.max_steps": 1}
    script = f"import os, mrc_dist; mrc_dist.run('demo', {settings}, inline=True)"
    with Job(sys.executable, "-c", f"{script}; assert '{variable}' not in os.environ") as job:
        assert job.finish() == 0


def test_a_process_that_has_trained_on_a_gpu_says_that_it_cannot_change(
    tmp_path, tiny, monkeypatch
):
    from mrc_dist.training import zero

    monkeypatch.setattr(zero.deepspeed.get_accelerator(), "device_name", lambda: "cuda")
    (run,) = train(tmp_path, tiny)["runs"]
    assert "Train in a new process" in run["error"]

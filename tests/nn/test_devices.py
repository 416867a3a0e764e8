"""On AMD two libraries multiply, and round differently. Here any processor passes for one."""

import pytest
import torch
from torch import nn

import mrc_dist
from mrc_dist.nn import devices
from tests.support import as_a_run_writes, read_lines, train

MATMUL = torch.backends.mkldnn.matmul


@pytest.fixture(autouse=True)
def _untuned_amd(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC"})
    monkeypatch.setattr(devices._Process, "may_use_onednn", False)
    before, MATMUL.fp32_precision = MATMUL.fp32_precision, "none"
    yield
    MATMUL.fp32_precision = before


def test_a_users_own_process_is_left_alone():
    devices.tune_products(nn.Linear(500, 500))
    assert MATMUL.fp32_precision == "none"


def test_only_large_layers_go_to_onednn():
    devices._Process.may_use_onednn = True
    found = []
    for model in (nn.Linear(500, 500), nn.Linear(50, 50), nn.Embedding(500, 500)):
        devices.tune_products(model)
        found.append(MATMUL.fp32_precision)
    assert found == ["bf16", "ieee", "ieee"]


@pytest.mark.parametrize("task", ["multidoc", "extractive"])
def test_a_model_answers_as_in_its_run_whatever_computed_before(tmp_path, small, task):
    recipe, settings = small(task)
    train(tmp_path, settings, recipe=recipe)
    model = mrc_dist.load(tmp_path, device="cpu")
    devices.tune_products(nn.Linear(500, 500))
    stored = read_lines(tmp_path / "main/predictions.dev.jsonl")
    assert as_a_run_writes(model.predict(settings["data.dev"])) == stored

import os
import sys

import pytest
import torch

from scripts.gpu_check import models, speed
from scripts.jobs import Job
from tests.support import ROOT
from tests.support.models import built_in_types

COMMAND = [sys.executable, "-m", "scripts.gpu_check"]


def test_every_built_in_model_is_checked():
    assert {(task, kind) for task, kind, _ in models.MODELS.values()} == built_in_types()


def test_the_whole_check_has_every_layout_of_each_model_and_the_small_one_of_some(tmp_path):
    layouts = {(precision, stage) for precision in ("fp32", "bf16", "fp16") for stage in range(4)}
    whole, small = (
        [
            case
            for case in models.cases(tmp_path, models.MODELS, "cpu", models.PRECISIONS, small)
            if not case.checkpointing
        ]
        for small in (False, True)
    )
    for model in models.MODELS:
        assert {(c.precision, c.stage) for c in whole if c.model == model} == layouts
    assert {case.model for case in small} == set(models.MODELS)
    assert {(case.precision, case.stage) for case in small} == layouts


@pytest.mark.parametrize(("capability", "layouts"), [(7, 0), (9, 12)])
def test_a_gpu_that_suits_triton_trains_with_it_too(tmp_path, monkeypatch, capability, layouts):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (capability, 0))
    cases = models.cases(tmp_path, ["match_lstm"], "cuda", models.PRECISIONS, small=False)
    assert sum(case.settings.get("resources.kernels") == "triton" for case in cases) == layouts
    assert len({case.output for case in cases}) == 12 + layouts


def test_without_a_gpu_it_says_so():
    with Job(*COMMAND, environment={"CUDA_VISIBLE_DEVICES": ""}) as job:
        assert job.finish() == 2
        assert job.output.startswith("Nothing was checked")


def test_checks_that_get_no_time_fail_the_command():
    with Job(*COMMAND, "--cpu", "--minutes", 1e-9, "--parts", "resume") as job:
        assert job.finish() == 1
        assert "FAILED  kill and resume: not run" in job.output


@pytest.mark.slow
def test_it_passes_small_on_the_cpu_without_what_a_bare_machine_lacks(tmp_path):
    readers = ("openpyxl", "lxml", "anydoc", "pdfplumber", "pyromark", "pypdfium2")
    absent = dict.fromkeys(["ray", "pytest", "gensim", "jieba", "s3fs", *readers])
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update({absent})")
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    with Job(*COMMAND, "--cpu", "--small", environment={"PYTHONPATH": path}) as job:
        assert job.finish() == 0
        said = [f"ok      {model} predicts" for model in models.MODELS]
        said += [f"ZeRO-{stage}, two ranks over gloo" for stage in range(4)]
        said += [f"| `{row.size.recipe}` |" for row in speed.ROWS.values()]
        said += [f"ok      {model}'s gradient" for model in models.MODELS]
        assert [one for one in [*said, "ok      kill and resume"] if one not in job.output] == []


@pytest.mark.gpu
def test_it_passes_whole_on_a_gpu():
    with Job(*COMMAND) as job:
        assert job.finish() == 0
        assert torch.cuda.get_device_name(0) in job.output

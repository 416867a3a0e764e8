"""What Triton's kernels need besides their formulas, whose tests they share with the others."""

import sys
from types import SimpleNamespace

import pytest
import torch
import triton

from mrc_dist.errors import RunError
from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.recurrent import WIDEST, choose_kernels
from scripts.jobs import Job
from tests.support import launches, logged, parts, read_lines, train, write_lines
from tests.support.fake_cuda import CUDA
from tests.support.models import settings_of

H100 = {"name": "H100", "major": 9, "multi_processor_count": 132}


@pytest.fixture
def gpu(monkeypatch):
    """The properties of a GPU, and a driver, which a test may change."""
    found = SimpleNamespace(**H100, get_current_target=lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: found)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(triton.runtime, "driver", SimpleNamespace(active=found))
    return found


@pytest.mark.parametrize("kernels", ["auto", "triton"])
def test_a_gpu_gets_them_only_by_name(gpu, kernels):
    choose_kernels(layer := LSTM(2, WIDEST), kernels, CUDA)
    assert layer.uses_triton is (kernels == "triton")


def no_compiler():
    raise RuntimeError("Failed to find C compiler.")


@pytest.mark.parametrize(
    ("change", "hidden", "cause"),
    [
        ({"major": 7, "name": "V100"}, 8, "Ampere.*V100"),
        ({"multi_processor_count": 14}, 8, "16 multiprocessors"),
        ({"get_current_target": no_compiler}, 8, "needs gcc.*Failed to find C compiler"),
        ({}, WIDEST + 1, "model.hidden of at most 256"),
    ],
)
def test_where_they_cannot_run_the_cause_is_named(gpu, change, hidden, cause):
    vars(gpu).update(change)
    with pytest.raises(RunError, match=cause):
        choose_kernels(LSTM(2, hidden), "triton", CUDA)


def test_a_cpu_needs_the_interpreter_and_any_device_needs_triton(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(RunError, match="TRITON_INTERPRET=1"):
        choose_kernels(LSTM(2, 2), "triton", torch.device("cpu"))
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(RunError, match="Triton is not installed"):
        choose_kernels(LSTM(2, 2), "triton", CUDA)


@pytest.mark.skipif(torch.cuda.is_available(), reason="gpu_check does this on the GPU")
@pytest.mark.parametrize("name", ["mixed", "match_lstm"])
def test_an_interpreted_run_has_the_same_losses_and_stored_model(
    tmp_path, small, encoder, name, mrc
):
    recipe, settings = settings_of(name, small, encoder)
    two = str(write_lines(tmp_path / "two.jsonl", read_lines(settings["data.train"])[:2]))
    settings |= {"data.train": two, "data.dev": two, "data.test": [], "model.dropout": 0}
    settings |= {"data.train_passages": "fused", "data.passage_words": 14, "train.lr": 0.05}
    ours, theirs = tmp_path / "triton", tmp_path / "auto"
    for output in (ours, theirs):
        assert train(output, settings, {"resources.kernels": output.name}, recipe=recipe)[
            "complete"
        ]
    assert logged(ours) == pytest.approx(logged(theirs), rel=1e-4)
    assert logged(ours, "gradient_norm") != logged(theirs, "gradient_norm")  # by their rounding
    one, other = (sorted((o / "main/seed-1/model").glob("*.json")) for o in (ours, theirs))
    assert [path.name for path in one] == [path.name for path in other]
    assert not any("kernels" in path.read_text() for path in one)
    assert mrc("predict", ours, two, "-o", tmp_path / "answers.jsonl").status == 0


@pytest.mark.parametrize("name", ["mixed", "stacked", "match_lstm"])
def test_a_steps_launches_are_few_and_do_not_grow_with_its_passages(tmp_path, small, encoder, name):
    recipe, settings = settings_of(name, small, encoder)
    settings |= {} if name == "stacked" else {"model.features": []}
    reader, _, examples, _ = parts(tmp_path, recipe, settings)
    short = launches.count(reader, examples)
    for example in examples:
        if name == "stacked":
            own = example["passage"]
            own |= {key: " ".join([own[key]] * 8) for key in ("words", "tags")}
        else:
            example["passages"] = [" ".join([words] * 8) for words in example["passages"]]
            example["length"] *= 8
    assert launches.count(reader, examples) == short
    assert short["triton"] >= 6 and short.total() <= 400


@pytest.mark.slow
def test_they_compile_without_spills_and_fit_every_gpus_shared_memory():
    command = sys.executable, "-m", "tests.support.compiling"
    with Job(*command, environment={"TRITON_INTERPRET": "0"}) as job:
        assert job.finish() == 0
        assert job.output.count("fits") >= 2 * 2 * 2 * 4

"""The check must notice the faults that it is there for."""

import warnings
from dataclasses import replace

import pytest
import torch

from mrc_dist.nn.lstm import LSTM
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.multidoc.network import TaskNetwork
from scripts.gpu_check import agreement, gradients, waits
from scripts.gpu_check.models import PRECISIONS, Case, write_inputs
from scripts.gpu_check.report import Failed


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    write_inputs(folder)
    return agreement.make_reference(folder, "mixed")


@pytest.fixture
def case(reference, request):
    """In bf16, whose tolerances are the widest."""
    return Case(reference.case.folder, "mixed", precision="bf16", label=request.node.name)


def test_a_wrong_learning_rate_shows_in_the_losses(case, reference):
    slower = replace(case, overrides={"train.lr": 0.7 * case.settings["train.lr"]})
    with pytest.raises(Failed, match="the losses are"):
        agreement.check_training(slower, reference)


def test_a_wrong_scale_shows_in_the_norms(case, reference, monkeypatch):
    def doubled(*arguments, losses=TaskNetwork.losses):
        loss = losses(*arguments)["loss"]
        return {"loss": 2 * loss - loss.detach()}

    monkeypatch.setattr(TaskNetwork, "losses", doubled)
    with pytest.raises(Failed, match=r"^the norms are"):
        agreement.check_training(case, reference)


def test_a_weight_that_the_optimizer_does_not_reach_is_named(case, reference, monkeypatch):
    def detached(self, *arguments, build=LSTM.__init__):
        build(self, *arguments)
        self.weight_hh.register_hook(lambda gradient: 0 * gradient)

    monkeypatch.setattr(LSTM, "__init__", detached)
    with pytest.raises(Failed, match=r"less than half as far.*start_encoder\.weight_hh"):
        agreement.check_training(case, reference)


def test_a_sum_that_is_wrong_only_in_16_bits_is_named_by_its_weight(tmp_path, monkeypatch):
    def spread(self, rows, right=Sequences.spread):
        rows.register_hook(
            lambda gradient: gradient if gradient.dtype == torch.float32 else 0 * gradient
        )
        return right(self, rows)

    assert "within" in gradients.check(tmp_path / "right", "match_lstm", "cpu", PRECISIONS, True)
    monkeypatch.setattr(Sequences, "spread", spread)
    with pytest.raises(Failed, match=r"pointer\..* is off by 0.00% in fp32, 100.00% in bf16"):
        gradients.check(tmp_path / "wrong", "match_lstm", "cpu", PRECISIONS, True)


@pytest.mark.parametrize("count", [0, 2, 3])
def test_waits_are_counted_by_step_and_place(case, reference, monkeypatch, count):
    def waiting(*arguments, losses=TaskNetwork.losses):
        for _ in range(count):
            warnings.warn(f"{waits.WARNING} (Triggered internally)", stacklevel=1)
        return losses(*arguments)

    monkeypatch.setattr(TaskNetwork, "losses", waiting)
    found = [(case, agreement.check_training(case, reference).waits)]
    if count == 2:
        assert waits.check(found) == "2 at ZeRO-0"
    else:
        with pytest.raises(
            Failed, match=r"3 at .*test_findings\.py" if count else "no wait was seen"
        ):
            waits.check(found)


def test_waits_for_the_whole_gpu_are_counted_too(case, reference, monkeypatch):
    """torch's debug mode leaves them out, and DeepSpeed makes one at stage 2."""

    def waiting(*arguments, losses=TaskNetwork.losses):
        torch.cuda.synchronize(0)
        return losses(*arguments)

    for name in ("synchronize", "set_sync_debug_mode"):
        monkeypatch.setattr(torch.cuda, name, lambda _: None)
    monkeypatch.setattr(
        waits, "_warning_of_waits", lambda _, of=waits._warning_of_waits: of("cuda")
    )
    monkeypatch.setattr(TaskNetwork, "losses", waiting)
    assert waits.check([(case, agreement.check_training(case, reference).waits)]) == "1 at ZeRO-0"


def test_stage_3s_waits_are_reported_without_a_limit(case):
    assert waits.check([(replace(case, stage=3), {"a layer": 40})]) == "40 at ZeRO-3"

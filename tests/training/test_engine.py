import math
import subprocess
import sys
from itertools import product

import pytest
import torch

from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from scripts.reader import Reader
from tests.support import arguments, config_of, logged, train, weights
from tests.support.ranks import slow_except

STAGES = [0, 1, 2, 3]
CLIP = 0.15


@pytest.fixture(scope="module")
def plain(tmp_path_factory, tiny):
    """The same run in a textbook loop: its losses, and its gradients' norms."""
    output = tmp_path_factory.mktemp("plain")
    train(output, tiny, {"train.max_steps": 0})
    (assets,), (shards,) = output.glob("prepared/assets-*"), output.glob("prepared/train-*")
    config = config_of("demo", tiny)
    reader, dataset = Reader(config, assets), Dataset(str(shards))
    torch.manual_seed(1)
    model, losses, norms = reader.build(pretrained=True), [], []
    adam = torch.optim.Adam(model.parameters(), config.train.lr)
    for examples in dataset.stream(plan.global_batches(dataset.bounds, 1, 8, 0, 20)):
        loss = reader.losses(model, reader.collate(examples, 0), 0)["loss"] / len(examples)
        adam.zero_grad()
        loss.backward()
        norms.append(float(torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)))
        losses.append(loss.item())
        adam.step()
    assert min(norms) < CLIP < max(norms)
    return losses, norms


@pytest.mark.parametrize(
    ("ranks", "accumulation", "stage"),
    slow_except(
        [(1, 1, 0), (2, 1, 1), (2, 2, 2), (2, 2, 3)],
        [(*layout, stage) for layout in [(1, 1), (2, 1), (2, 2)] for stage in STAGES],
    ),
)
def test_every_layout_takes_the_textbook_steps(
    tmp_path, tiny, plain, on_ranks, stage, ranks, accumulation
):
    """The norm shows a wrong scale, which Adam hides. In 2 × 2, step 5 needs a filler."""
    if ranks > 1:
        on_ranks(ranks)
    layout = {"resources.zero_stage": stage, "resources.accumulation": accumulation}
    cell = train(tmp_path, tiny, layout, {"train.clip": CLIP})
    assert cell["runs"][0]["workers"] == ranks
    assert logged(tmp_path) == pytest.approx(plain[0], abs=1e-4)
    assert logged(tmp_path, "gradient_norm") == pytest.approx(plain[1], rel=1e-3)


@pytest.mark.parametrize(
    ("precision", "stage"),
    slow_except([("bf16", 3), ("fp16", 1)], product(["bf16", "fp16"], STAGES)),
)
def test_low_precision_stays_near_fp32(tmp_path, tiny, plain, precision, stage):
    settings = {"resources.precision": precision, "resources.zero_stage": stage}
    train(tmp_path, tiny, settings, {"train.max_steps": 6, "train.clip": CLIP})
    assert logged(tmp_path) != plain[0][:6]
    assert logged(tmp_path) == pytest.approx(plain[0][:6], abs=0.02)
    assert logged(tmp_path, "gradient_norm") == pytest.approx(plain[1][:6], rel=0.1)


@pytest.mark.parametrize("stage", slow_except([2], STAGES))
def test_fp16_skips_overflowing_steps_until_its_scale_fits(tmp_path, tiny, monkeypatch, stage):
    from mrc_dist.training import optimizer

    counters = optimizer.Counters
    monkeypatch.setattr(optimizer, "Counters", lambda: counters(loss_scale=2.0**24))
    settings = {"resources.precision": "fp16", "resources.zero_stage": stage, "train.keep": "last"}
    assert train(tmp_path, tiny, settings)["complete"]
    with pytest.raises(KeyError):
        logged(tmp_path, "gradient_norm")
    assert all(map(math.isfinite, logged(tmp_path)))
    assert logged(tmp_path)[-2] < logged(tmp_path)[0] - 0.01


@pytest.mark.parametrize("stage", STAGES)
def test_a_loss_that_is_not_finite_stops_the_run(tmp_path, tiny, stage):
    (run,) = train(tmp_path, tiny, {"train.lr": 1e30, "resources.zero_stage": stage})["runs"]
    assert run["status"] == "failed"
    assert "lower train.lr" in run["error"]


@pytest.mark.gpu
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("precision", "margin"), [("fp32", 2e-3), ("bf16", 0.1), ("fp16", 0.05)])
def test_cuda_keeps_to_the_cpus_losses(tmp_path, tiny, plain, stage, precision, margin):
    train(tmp_path / "start", tiny, {"train.max_steps": 0})
    settings = tiny | {"output": tmp_path / "gpu", "train.keep": "last", "train.clip": CLIP}
    settings |= {"resources.zero_stage": stage, "resources.precision": precision}
    settings["resources.gpus_per_worker"] = 1
    # DeepSpeed chooses its device once a process.
    command = [sys.executable, "-m", "mrc_dist", "run", "demo", "--inline"]
    subprocess.run([*command, *arguments(settings)], check=True)
    assert logged(tmp_path / "gpu") == pytest.approx(plain[0], abs=margin)
    start, end = weights(tmp_path / "start"), weights(tmp_path / "gpu")
    assert [name for name in start if start[name].equal(end[name])] == []

"""`resources.deepspeed` in the real engine."""

import json
import re

import pytest

import mrc_dist
from mrc_dist.config.deepspeed import PASSED
from tests.support import logged, read_lines, train
from tests.support.ranks import slow_except

ZERO, PRINTS = "zero_optimization.", re.compile("breakdown|dump")
# For each key, values other than the one that it has without the user.
TRIED = {
    "communication_data_type": ["bf16"],
    "prescale_gradients": [True],
    "gradient_predivide_factor": [4],
    "dump_state": [True],
    f"{ZERO}round_robin_gradients": [True],
    "wall_clock_breakdown": [True],
    "memory_breakdown": [True],
    f"{ZERO}reduce_bucket_size": [700, 10**7],
    f"{ZERO}reduce_scatter": [False],
    f"{ZERO}contiguous_gradients": [False],
    f"{ZERO}use_multi_rank_bucket_allreduce": [True],
    f"{ZERO}overlap_comm": [True],
    f"{ZERO}stage3_max_reuse_distance": [10**9],
    f"{ZERO}stage3_use_all_reduce_for_fetch_params": [True],
    f"{ZERO}stage3_allgather_sequential": [False],
    f"{ZERO}stage3_prefetch_bucket_size": [10**9],
    f"{ZERO}stage3_max_live_parameters": [10**9],
}


def test_a_files_settings_reach_the_engine_and_outlive_it(tmp_path, tiny, monkeypatch):
    import deepspeed

    engines, initialize = [], deepspeed.initialize

    def watched(**arguments):
        engines.append(made := initialize(**arguments))
        return made

    monkeypatch.setattr(deepspeed, "initialize", watched)
    file, output = tmp_path / "ds.json", tmp_path / "out"
    file.write_text('{"zero_optimization": {"reduce_bucket_size": 1234}}')
    settings = tiny | {"resources.zero_stage": 2, "train.max_steps": 2}
    train(output, settings, {"resources.deepspeed": file})
    file.unlink()
    first, _ = train(output, settings, {"seeds": [1, 2]})["runs"]
    sizes = [optimizer.reduce_bucket_size for _, optimizer, *_ in engines]
    assert sizes[0] == 1234 != sizes[1]
    assert "1234" in json.dumps(first["config"]["resources.deepspeed"])
    assert len(mrc_dist.load(output).predict(tiny["data.test"])) == 4


@pytest.fixture(scope="module")
def reference(tmp_path_factory, small, encoder):
    """An encoder, which ZeRO handles by layer, that returns to its best weights at the end."""
    _, settings = small("multidoc")
    settings = settings | {"model.type": "transformer", "model.encoder": encoder}
    settings |= {"model.dropout": 0, "train.batch_size": 5, "train.lr": 1e-3, "train.clip": 0.5}
    settings |= {"train.min_steps": 5, "train.max_steps": 5}
    settings |= {"train.eval_every": 2, "train.keep": "best", "train.eval_batch_size": 2}
    train(output := tmp_path_factory.mktemp("reference"), settings)
    return settings, output


@pytest.mark.parametrize(
    ("key", "stage"),
    slow_except(
        [(f"{ZERO}overlap_comm", 2)],
        [(key, n) for key in PASSED for n in PASSED[key][1] if n == 3 or not PRINTS.search(key)],
    ),
)
def test_no_passed_key_changes_what_is_learned(tmp_path, reference, on_ranks, key, stage):
    settings, alone = reference
    settings = settings | {"resources.zero_stage": stage, "resources.workers": [1, 2]}
    settings["resources.accumulation"] = 2
    if "prefetch" in key or "live" in key:
        settings[f"resources.deepspeed.{ZERO}stage3_allgather_sequential"] = False
    rounding = 2e-2 if key == "communication_data_type" else 1e-3
    on_ranks(2)
    for value in TRIED[key]:
        output = tmp_path / str(value)
        assert train(output, settings, {f"resources.deepspeed.{key}": value})["complete"]
        for name in ("loss", "gradient_norm"):
            assert logged(output, name) == pytest.approx(logged(alone, name), rel=rounding)
        ours, theirs = (
            [line["probability"] for line in read_lines(folder / "main/predictions.dev.jsonl")]
            for folder in (output, alone)
        )
        assert ours == pytest.approx(theirs, rel=10 * rounding)


@pytest.mark.slow
def test_a_checkpoint_of_reordered_weights_continues_without_the_key(tmp_path, reference, on_ranks):
    settings, alone = reference
    settings = settings | {"resources.zero_stage": 2, "resources.workers": [1, 2]}
    reordered = {f"resources.deepspeed.{ZERO}round_robin_gradients": True}
    on_ranks(2, stop_at=2)
    assert not train(tmp_path, settings, reordered)["complete"]
    on_ranks(2)
    assert train(tmp_path, settings)["complete"]
    assert logged(tmp_path) == pytest.approx(logged(alone), rel=1e-3)

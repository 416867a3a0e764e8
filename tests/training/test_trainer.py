import shutil
from dataclasses import fields

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mrc_dist.launch.placement import Node, resolve_request
from mrc_dist.settings import Resources, TrainSettings
from mrc_dist.store.schemas import ProgressRecord
from mrc_dist.training.run import Progress
from mrc_dist.training.schedule import Schedule
from tests.support import (
    arguments,
    logged,
    read_lines,
    same_weights,
    train,
    weights,
    write_lines,
)
from tests.support.ranks import slow_except


def tensorboard_events(output):
    return EventAccumulator(f"{output}/main/seed-1", purge_orphaned_data=False).Reload()


def test_logs(trained):
    assert logged(trained, "step") == list(range(1, 21))
    assert logged(trained, "examples")[3:6] == [32, 35, 43]
    assert sorted(logged(trained, "seconds")) == logged(trained, "seconds")
    events = tensorboard_events(trained)
    train_tags = {f"train/{tag}" for tag in ("loss", "lr", "gradient_norm", "examples_per_second")}
    curves = {tag for tag in events.Tags()["scalars"] if not tag.startswith("final/")}
    assert curves == train_tags | {"dev/rouge_l", "dev/bleu_4"}
    texts = {"settings/text_summary", "dev/answers/text_summary"}
    assert set(events.Tags()["tensors"]) == texts | {"_hparams_/session_start_info"}
    assert [event.step for event in events.Scalars("dev/rouge_l")] == [5, 10, 15, 20]


@pytest.mark.parametrize(("keep", "pick"), [("best", max), ("last", lambda scores: scores[-1])])
def test_the_kept_weights(tmp_path, tiny, keep, pick):
    (run,) = train(tmp_path, tiny, {"train.keep": keep, "train.eval_every": 3})["runs"]
    scores = tensorboard_events(tmp_path).Scalars("dev/rouge_l")
    assert [event.step for event in scores] == [3, 6, 9, 12, 15, 18, 20]
    assert run["dev"]["rouge_l"] == pytest.approx(pick([event.value for event in scores]))
    assert run["selected_on_dev"] == (keep == "best")


def test_patience_stops_a_run_that_does_not_improve(tmp_path, tiny):
    (run,) = train(tmp_path, tiny, {"train.patience": 2, "train.lr": 1e-12})["runs"]
    assert (run["steps"], run["kept_step"]) == (15, 5)


def test_an_early_stop_says_why(mrc, tmp_path, tiny):
    settings = arguments(tiny | {"train.patience": 1, "train.lr": 1e-12, "output": tmp_path})
    ended = mrc("run", "demo", *settings, "--inline")
    assert "stopping early at step 10 of 20" in ended.err
    assert "after step 5 (train.patience)" in ended.err


@pytest.mark.parametrize(("allowed", "set_to", "used"), [(1, "auto", 1), (1, 2, 2), (9, "auto", 4)])
def test_an_inline_run_keeps_to_omp_num_threads(monkeypatch, allowed, set_to, used):
    monkeypatch.setenv("OMP_NUM_THREADS", str(allowed))
    resources, nodes = Resources(cpus_per_worker=set_to), [Node("here", 4, 0)]
    assert resolve_request(resources, nodes, 1, inline=True).cpus == used


def test_the_type_of_stored_progress_lists_what_is_written():
    written = {field.name for field in fields(Progress)} | {"time", "token"}
    assert ProgressRecord.__annotations__.keys() == written


def test_the_learning_rate_warms_up_and_decays():
    settings = TrainSettings(epochs=1, batch_size=1, lr=1, warmup=0.25, schedule="linear")
    rates = [Schedule(settings, 8).lr(step) for step in range(1, 9)]
    assert rates == pytest.approx([1 / 2, 1, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])


def test_more_ranks_than_questions_give_one_ranks_answers(tmp_path, tiny, on_ranks):
    two = write_lines(tmp_path / "two.jsonl", read_lines(tiny["data.train"])[:2])
    settings = tiny | {"data.train": two, "data.dev": two, "train.eval_batch_size": 1}
    alone = train(tmp_path / "one", settings)
    on_ranks(3)
    assert train(tmp_path / "three", settings)["runs"][0]["dev"] == alone["runs"][0]["dev"]
    assert logged(tmp_path / "three") == pytest.approx(logged(tmp_path / "one"), abs=1e-4)


@pytest.mark.parametrize("stage", slow_except([1], [0, 1, 2, 3]))
def test_a_continued_run_is_the_unbroken_one(tmp_path, tiny, on_ranks, stage):
    """With dropout, and with frozen vectors whose file is deleted meanwhile."""
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("镇 1 2 3 4 5 6 7 8\n的 1 1 1 1 1 1 1 1\n", "utf-8")
    settings = tiny | {"model.dropout": 0.3, "resources.zero_stage": stage}
    settings |= {"data.vectors": vectors, "model.freeze_embedding": True}
    on_ranks(2)
    train(tmp_path / "whole", settings)
    on_ranks(2, stop_at=6)
    assert not train(tmp_path / "broken", settings)["complete"]
    vectors.unlink()
    on_ranks(2)
    train(tmp_path / "broken", settings)
    assert same_weights(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    assert [1] * 8 in weights(tmp_path / "broken")["embedding.weight"].tolist()


def test_workers_and_zero_stage_may_change_on_the_way(tmp_path, tiny, trained, on_ranks):
    for ranks, stage, stop_at in [(2, 2, 3), (1, 0, 7), (3, 3, 11), (2, 1, 15), (3, 2, 99)]:
        on_ranks(ranks, stop_at)
        cell = train(tmp_path, tiny, {"resources.zero_stage": stage})
        assert logged(tmp_path, "step")[-1] == min(stop_at + 1, 20)
    assert cell["complete"]
    assert logged(tmp_path) == pytest.approx(logged(trained), abs=1e-4)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(
    mrc, tmp_path, tiny, trained, on_ranks, monkeypatch
):
    on_ranks(1, stop_at=11)
    train(tmp_path, tiny, {"train.checkpoint_every": 4})
    monkeypatch.undo()
    older, newest = sorted(tmp_path.glob("main/seed-1/checkpoints/*"))
    shutil.copy(older, newest)
    ended = mrc("run", "demo", "--inline", *arguments(tiny), f"output={tmp_path}")
    assert f"{newest.name} is damaged" in ended.err
    assert "continuing after step 8" in ended.err
    assert same_weights(weights(tmp_path), weights(trained))
    assert logged(tmp_path) == logged(trained)
    assert [event.step for event in tensorboard_events(tmp_path).Scalars("train/loss")] == list(
        range(1, 21)
    )


def test_checkpoints_also_come_by_time(tmp_path, tiny, on_ranks):
    on_ranks(2, stop_at=6)
    train(tmp_path, tiny, {"train.checkpoint_minutes": 1e-9, "train.keep_checkpoints": 3})
    names = sorted(path.name for path in tmp_path.glob("main/seed-1/checkpoints/*"))
    assert [int(name[5:14]) for name in names] == [5, 6, 7]


@pytest.mark.parametrize(("lr", "helps"), [(1e-12, False), (0.02, True)])
def test_the_start_is_scored_and_kept_unless_training_helps(tmp_path, tiny, mrc, lr, helps):
    settings = tiny | {"data.dev": tiny["data.train"], "train.eval_every": "end", "train.lr": lr}
    untrained = train(tmp_path / "start", settings, {"train.max_steps": 1, "train.lr": 1e-12})
    settings |= {"train.score_start": True, "output": tmp_path / "out"}
    printed = mrc("run", "demo", *arguments(settings), "--inline").out
    (run,) = train(tmp_path / "out", settings)["runs"]
    assert run["before"] == untrained["runs"][0]["dev"]
    assert (run["kept_step"], run["dev"]) == ((20, run["after"]) if helps else (0, run["before"]))
    assert f"rouge_l {run['before']['rouge_l']:.2f} → {run['after']['rouge_l']:.2f}" in printed
    assert ("so the start was kept" in printed) != helps

"""TensorBoard's HParams tab, a job's log, and MLflow."""

import io
import json
import shutil
import socket
import sys
from contextlib import closing
from unittest import mock

import pytest
from rich.console import Console
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from werkzeug.test import Client

import mrc_dist
from mrc_dist.cli import progress
from mrc_dist.config.loading import load_experiments
from mrc_dist.experiment import driver
from mrc_dist.experiment.monitoring import tracking
from mrc_dist.experiment.monitoring.rows import rows_of
from mrc_dist.training.run import Scored
from tests.support import arguments, logged, train

STATUSES = ["STATUS_UNKNOWN", "STATUS_SUCCESS", "STATUS_FAILURE", "STATUS_RUNNING"]


def hparams_tab(output):
    """Each row's settings and scores, as the tab gets them from TensorBoard's server."""
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(output))
    events.Reload()
    provider = data_provider.MultiplexerDataProvider(events, str(output))
    app = HParamsPlugin(TBContext(data_provider=provider)).get_plugin_apps()["/session_groups"]
    request = {"allowedStatuses": STATUSES, "sliceSize": 100}
    rows = {}
    for group in Client(app).post(data=json.dumps(request)).json["sessionGroups"]:
        assert len(group["sessions"]) == 1
        scores = {one["name"]["tag"]: one["value"] for one in group["metricValues"]}
        rows[group["name"]] = group["hparams"] | scores
    return rows


@pytest.fixture
def output(tmp_path, trained):
    return shutil.copytree(trained, tmp_path / "output")


def test_the_ensemble_stands_beside_its_members(tmp_path, tiny):
    cell = train(tmp_path, tiny, {"seeds": [1, 2], "data.test": tiny["data.train"]})
    rows = hparams_tab(tmp_path)
    assert rows.keys() == {"main/seed-1", "main/seed-2", "main/ensemble"}
    scored = {"main/ensemble": cell["ensemble"]} | {run["path"]: run for run in cell["runs"]}
    for name, row in rows.items():
        assert (row["model.hidden"], row["seed"]) == (5, name[5:].removeprefix("seed-"))
        for split in ("dev", "test"):
            scores = scored[name][split]
            assert row[f"final/{split}/rouge_l"] == pytest.approx(scores["rouge_l"])
            for kind, of_kind in scores["by"]["type"].items():
                assert row[f"final/{split}/type/{kind}/bleu_4"] == pytest.approx(of_kind["bleu_4"])


def test_a_sweep_that_is_stopped_and_widened_lists_each_run_once(tmp_path, tiny, on_ranks):
    settings = tiny | {"train.max_steps": 4, "output": tmp_path}
    on_ranks(1, stop_at=1)
    assert not train(tmp_path, settings, {"sweep.train.eval_every": [2]})["complete"]
    on_ranks(1)
    train(tmp_path, settings, {"sweep.train.eval_every": [2]})
    assert hparams_tab(tmp_path).keys() == {"train.eval_every=2/seed-1"}
    train(tmp_path, settings, {"sweep.train.eval_every": [2], "seeds": [1, 2]})
    train(tmp_path, settings, {"sweep.train.eval_every": [2, "end"], "seeds": [1, 2, 3]})
    found = {
        name: (row["train.eval_every"], row.get("final/members"))
        for name, row in hparams_tab(tmp_path).items()
    }
    assert found == {
        f"train.eval_every={value}/{name}": (value, 3 if name == "ensemble" else None)
        for value in ("2", "end")
        for name in ("seed-1", "seed-2", "seed-3", "ensemble")
    }


def test_only_rows_that_are_lost_or_damaged_are_written_again(output, trained, tiny):
    """The runs of earlier releases have none."""
    kept, cut, lost = sorted(output.glob("main/*/*.scores"))
    cut.write_bytes(cut.read_bytes()[:99])
    lost.unlink()
    train(output, tiny, {"seeds": [1, 2]})
    assert hparams_tab(output) == hparams_tab(trained)
    assert (kept.exists(), len(list(output.glob("main/*/*.scores")))) == (True, 3)


def test_a_row_that_cannot_be_written_fails_nothing(output, tiny, monkeypatch):
    monkeypatch.setattr(driver, "list_in_tensorboard", mock.Mock(side_effect=PermissionError))
    with pytest.warns(UserWarning, match="HParams tab may lack"):
        assert train(output, tiny, {"seeds": [1, 2]})["complete"]


def test_no_row_shows_a_password_or_a_signature():
    urls = ["https://me:secret@host/a.tar?sig=secret", "https://host/b.tar?sig=secret"]
    (experiment,) = load_experiments(["demo"], {"data.train": urls})
    cells = [mock.Mock(cell=experiment.cells[0], path="main")]
    shown = {row.settings["data.train"] for row in rows_of(mock.Mock(cells=cells))}
    assert shown == {"https://host/a.tar+https://host/b.tar"}


def test_a_log_has_every_dev_score(mrc, tmp_path, tiny):
    settings = {"output": tmp_path, "train.eval_every": 1, "train.max_steps": 4}
    log = mrc("run", "demo", *arguments(tiny | settings), "--inline").err
    curve = json.loads((tmp_path / "main/seed-1/result.json").read_text())["dev_curve"]
    lines = [line.partition(", bleu_4 ")[0] for line in log.splitlines() if ", dev " in line]
    assert lines == [f"seed-1: step {n}, dev rouge_l {dict(curve)[n]:.2f}" for n in (1, 2, 3, 4)]


def test_a_terminal_is_spared_the_dev_scores():
    console = Console(file=io.StringIO(), force_terminal=True)
    progress._Terminal(console, console).run_changed(Scored("seed-1", "training", note="dev 1"))
    assert console.file.getvalue() == ""


@pytest.fixture
def with_mlflow(mrc, output, tiny, monkeypatch):
    """Runs the command again on a finished output, with a tracker at that address."""

    def run(address):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        settings = tiny | {"output": output, "seeds": [1, 2], "trackers": ["mlflow"]}
        return mrc("run", "demo", *arguments(settings), "--inline")

    return run


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Gives the runs in a local store, by name, and the client that read them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    monkeypatch.setattr(tracking, "WAIT_SECONDS", 300)
    client = pytest.importorskip("mlflow").MlflowClient()

    def runs():
        found = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
        return sorted(found, key=lambda run: (run.info.run_name, run.info.start_time))

    return runs, client


def test_mlflow_gets_what_tensorboard_shows_and_each_run_once(tmp_path, tiny, on_ranks, store):
    runs, client = store
    first, moved = tmp_path / "first", tmp_path / "moved"
    on_ranks(1)
    train(first, tiny)  # before there was a tracker
    settings = tiny | {"trackers": "mlflow", "seeds": [1, 2]}
    on_ranks(1, stop_at=6)
    train(first, settings)
    assert [run.info.status for run in runs()] == ["FINISHED", "KILLED"]
    on_ranks(1)
    train(first.rename(moved), settings, {"resources.accumulation": 2, "seeds": [1, 2, 3]})
    rows = hparams_tab(moved)
    assert [run.info.run_name for run in runs()] == sorted(rows)
    for run in runs():
        row = rows[run.info.run_name]
        assert (run.info.status, run.data.params["model.hidden"]) == ("FINISHED", "5")
        assert run.data.params.keys() == {key for key in row if "/" not in key}
        assert run.data.metrics == pytest.approx({key: row[key] for key in row if "/" in key})
    continued = runs()[2]
    assert continued.data.params["resources.accumulation"] == "2"
    losses = client.get_metric_history(continued.info.run_id, "train/loss")
    losses.sort(key=lambda loss: loss.step)
    assert [loss.step for loss in losses] == list(range(1, 21))
    assert [loss.value for loss in losses] == pytest.approx(logged(moved, seed=2))
    assert "trackers" not in (moved / "main/seed-2/model/model.json").read_text()


@pytest.mark.slow
def test_mlflow_keeps_apart_a_corrected_run_and_one_that_is_trained_anew(tmp_path, tiny, store):
    runs, client = store
    settings, output = tiny | {"trackers": "mlflow", "train.max_steps": 3}, tmp_path / "output"
    train(output, settings, {"train.lr": 1e30})
    train(output, settings, {"train.lr": 0.1})
    shutil.rmtree(output / "main/seed-1")
    train(output, settings, {"train.lr": 0.1})
    found = [(run.info.status, run.data.params["train.lr"]) for run in runs()]
    assert found == [("FAILED", "1e+30"), ("FINISHED", "0.1"), ("FINISHED", "0.1")]
    client.delete_experiment(runs()[0].info.experiment_id)
    with pytest.warns(UserWarning) as told:
        train(output, settings, {"train.lr": 0.1})
    assert any("Restore the deleted experiment mine" in str(one.message) for one in told)


@pytest.mark.timeout(100, func_only=True)  # MLflow alone would wait for minutes
@pytest.mark.parametrize("hangs", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_tracker_that_is_down_or_hangs_fails_nothing(with_mlflow, monkeypatch, hangs):
    monkeypatch.setattr(tracking, "WAIT_SECONDS", 5 if hangs else 100)
    with closing(socket.socket()) as server:
        server.bind(("127.0.0.1", 0))
        if hangs:
            server.listen()
        ended = with_mlflow(f"http://me:secret@127.0.0.1:{server.getsockname()[1]}")
    assert (ended.status, "The same command sends the rest" in ended.err) == (0, True)
    assert ("Sending to MLflow failed" in ended.err) != hangs
    assert "secret" not in ended.err


def test_telemetry_is_off_before_mlflow_is_imported(with_mlflow, tmp_path, monkeypatch):
    switches = ("MLFLOW_DISABLE_TELEMETRY", "DO_NOT_TRACK")
    (tmp_path / "mlflow.py").write_text(f"import os\nraise OSError(*map(os.getenv, {switches}))")
    monkeypatch.syspath_prepend(tmp_path)
    for name in switches:
        monkeypatch.setenv(name, "false")
    ended = with_mlflow("unused")
    assert (ended.status, "[Errno true] true" in ended.err) == (0, True)


def test_a_missing_library_or_address_is_told_before_any_work(mrc, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    command = ["run", "demo", "trackers=mlflow", f"output={tmp_path}/output", "--inline"]
    assert "set the variable MLFLOW_TRACKING_URI" in mrc(*command, "--dry-run").err
    monkeypatch.setitem(sys.modules, "mlflow", None)
    ended = mrc(*command)
    assert (ended.status, "'.[mlflow]'" in ended.err) == (2, True)
    with pytest.raises(ValueError, match="mlflow, which is not installed"):
        mrc_dist.run("demo", {"trackers": ["mlflow"], "output": tmp_path / "output"}, inline=True)
    assert not (tmp_path / "output").exists()

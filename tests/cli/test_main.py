import io
import re
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pytest
from rich.cells import cell_len
from rich.console import Console

from mrc_dist.cli import progress
from mrc_dist.cli.console import table
from mrc_dist.cli.progress import _Terminal
from mrc_dist.config.recipes import recipe_names
from mrc_dist.training.run import Progress
from tests.support import arguments, write_lines


@pytest.mark.parametrize(("given", "status"), [(["--help"], 0), (["run", "demo", "sede=1"], 2)])
def test_help_and_config_errors_load_nothing_heavy(given, status):
    command = [sys.executable, "-X", "importtime", "-m", "mrc_dist", *given]
    ended = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert ended.returncode == status
    assert "typer" in imported
    assert not imported & {"torch", "ray", "deepspeed", "numpy"}


def test_results_go_to_stdout_and_plain_progress_to_stderr(mrc, tmp_path, tiny):
    ended = mrc("run", "demo", "--inline", *arguments(tiny), f"output={tmp_path}")
    assert ended.status == 0
    assert all(row in ended.out for row in ("seed 1", "On dev", "are selected"))
    assert not re.search("mean|ensemble", ended.out)  # a single run has neither
    assert re.search(r"seed-1: step 1/20, loss [\d.]+, examples/s [\d.]+\n", ended.err)
    assert "\x1b" not in ended.out + ended.err


def test_missing_data_is_named_before_anything_is_written(mrc, tmp_path):
    ended = mrc("run", "demo", f"output={tmp_path}/out", f"data.dev={tmp_path}/no*")
    (message,) = ended.err.splitlines()
    assert (ended.status, ended.out) == (2, "")
    assert all(part in message for part in ("data.dev", "No file", f"{tmp_path}/no*"))
    assert not (tmp_path / "out").exists()


def test_the_live_table_shows_busy_runs_when_not_all_fit():
    console = Console(file=io.StringIO(), force_terminal=True, width=90, height=10)
    terminal = _Terminal(console, console)
    terminal.training([f"seed-{n}" for n in range(50)], finished=3)
    terminal.run_changed(Progress("seed-40", "training", 7, 20, 1.5, 33.0, 61))
    console.print(terminal)
    shown = console.file.getvalue()
    assert all(part in shown for part in ("seed-40", "7/20", "1.5000", "0:01:01", "49 waiting"))
    assert "seed-39" not in shown


def test_a_users_text_cannot_steer_the_terminal(mrc, tmp_path):
    kind = "[BOLD]\x1b[2J"
    question = {"id": 1, "question": "", "documents": [], "answers": "a", "question_type": kind}
    predictions = write_lines(tmp_path / "p", [{"id": 1, "answer": "a"}])
    ended = mrc("evaluate", predictions, write_lines(tmp_path / "r", [question]))
    assert "[BOLD]\\x1b[2J" in ended.out


def test_a_setting_that_does_nothing_is_warned_of(mrc, tmp_path, tiny):
    settings = arguments(tiny | {"output": tmp_path, "model.blocks": 2})
    ended = mrc("prepare", "demo", "--inline", *settings)
    assert (ended.status, "model.blocks has no effect" in ended.err) == (0, True)


def test_the_time_left_to_answer_leaves_out_the_first_batch(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=iter([600, 620]).__next__)
    monkeypatch.setattr("mrc_dist.cli.console.LINE_SECONDS", -1)
    monkeypatch.setattr(progress, "time", clock)
    with progress.answering(50) as advance:
        advance(10)
        advance(10)
    first, second = capsys.readouterr().err.splitlines()
    assert ("10 of 50" in first, "left" in first) == (True, False)
    assert ("20 of 50" in second, "0:01:00 left" in second) == (True, True)


def test_version(mrc):
    assert mrc("--version") == (0, f"mrc-dist {metadata.version('mrc-dist')}\n", "")


def test_each_recipe_is_listed_with_a_purpose_of_one_line(mrc):
    _, _, *lines = mrc("recipes").out.splitlines()
    assert [line.split()[0] for line in lines] == recipe_names()
    assert all(line.rstrip().endswith(".") and len(line) <= 100 for line in lines)


@pytest.mark.parametrize(("names", "columns", "room"), [(1, 30, 1000), (3, 9, 1000), (2, 6, 50)])
def test_a_wide_table_fits_and_loses_nothing(names, columns, room):
    headers = ["名字"] * names + [f"ensemble dev metric_{n}" for n in range(columns)]
    figures = [f"{10 + n}.00 ± 1.00 (+2.00)" for n in range(columns)]
    console = Console(file=io.StringIO(), width=room, soft_wrap=True)
    console.print(table(headers, [["长" * 40] * names + figures], left=names))
    shown = console.file.getvalue()
    assert max(map(cell_len, shown.splitlines())) <= min(room, 100)
    assert all(f"metric_{n}" in shown and figure in shown for n, figure in enumerate(figures))
    assert shown.count("长") % (40 * names) == 0


def test_a_dry_run_shows_what_will_be_trained(mrc, tmp_path, small, caplog):
    recipe, settings = small("extractive")
    settings = settings | {"output": tmp_path, "sweep.train.lr": [1e-5, 2e-5]}
    ended = mrc("run", recipe, "--dry-run", *arguments(settings))
    assert f"encoder: {settings['model.encoder']}\n" in ended.out
    assert "epochs: 1, but at least 2 steps\n" in ended.out
    assert re.search(r"learning rate +where.*seed-1 +1e-05.*seed-1 +2e-05", ended.out, re.S)
    assert (ended.err, caplog.text) == ("", "")

"""Through a real, private Ray."""

import json
import os
import re
import signal
import sys
from contextlib import suppress

import psutil
import pytest
from joblib import cpu_count

from scripts.jobs import Job
from tests.support import arguments, logged, same_weights, train, weights

pytestmark = pytest.mark.ray


def steps_logged(output):
    with suppress(FileNotFoundError):
        return (output / "main/seed-1/metrics.jsonl").read_bytes().count(b"\n")
    return 0


def test_six_runs_share_two_warm_workers_on_loopback(tmp_path, tiny, trained):
    settings = tiny | {"seeds": [1, 2, 3, 4, 5, 6], "output": tmp_path}
    settings["resources.cpus_per_worker"] = cpu_count() // 2  # within a container's quota, as Ray
    workers, addresses = set(), set()
    with Job.mrc("run", "demo", *arguments(settings)) as job:
        while job.process.poll() is None:
            with suppress(psutil.Error, OSError):
                workers |= {process.pid for process in job.workers()}
                for connection in (c for p in job.processes() for c in p.net_connections("tcp")):
                    addresses |= {end.ip for end in (connection.laddr, connection.raddr) if end}
            with suppress(Exception):
                job.process.wait(1)
        assert job.finish() == 0
        assert len(workers) in (2, 3)
        assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
        assert "ensemble" in job.output
        assert "pid=" not in job.output
    assert json.loads((tmp_path / "results.json").read_text())["cells"][0]["complete"]
    assert logged(tmp_path, seed=2) == pytest.approx(logged(trained, seed=2), abs=1e-4)


def test_no_way_of_stopping_a_run_changes_it(mrc, tmp_path, tiny, on_ranks):
    """One run on two workers, with dropout, is interrupted in each way in turn."""
    settings = tiny | {"model.dropout": 0.2, "train.epochs": 30, "train.checkpoint_every": 7}
    on_ranks(2)
    train(tmp_path / "whole", settings)
    output = tmp_path / "broken"
    command = ["run", "demo", *arguments(settings), "resources.workers=2", f"output={output}"]

    with Job.mrc(*command) as job:
        job.until(lambda: steps_logged(output) >= 9)
        job.kill()

    with Job.mrc(*command) as job:
        job.until(lambda: steps_logged(output) >= 25)
        job.workers()[-1].kill()
        job.until(lambda: steps_logged(output) >= 50)
        assert "trying again" in job.output
        job.process.kill()
        job.finish()
    assert steps_logged(output) < 100

    with Job.mrc(*command) as job:
        job.until(lambda: "continuing after" in job.output)
        assert "is in use by process" in mrc(*command).err
        job.until(lambda: steps_logged(output) >= 100)
        os.killpg(job.process.pid, signal.SIGINT)  # as Ctrl-C does
        assert job.finish() == 130
    (checkpoint, *_) = sorted(output.glob("main/seed-1/checkpoints/*"), reverse=True)
    assert int(checkpoint.name[5:14]) == steps_logged(output) < 150

    train(output, settings)
    assert same_weights(weights(output), weights(tmp_path / "whole"))
    assert logged(output) == logged(tmp_path / "whole")


def test_sigterm_stops_a_run_at_a_checkpoint_from_which_it_continues(tmp_path, tiny):
    settings = tiny | {"model.dropout": 0.2, "train.epochs": 20, "train.eval_every": "end"}
    settings["train.keep"] = "last"
    output = tmp_path / "stopped"
    with Job.mrc("run", "demo", *arguments(settings), f"output={output}") as job:
        job.until(lambda: steps_logged(output) >= 3)
        job.process.terminate()
        assert job.finish() == 130
        assert "The same command continues" in job.output
    (checkpoint,) = output.glob("main/seed-1/checkpoints/*")  # none was due for 500 steps
    assert int(checkpoint.name[5:14]) == steps_logged(output) < 100
    train(output, settings)
    train(tmp_path / "whole", settings)
    assert same_weights(weights(output), weights(tmp_path / "whole"))


def test_a_dead_raylet_gets_one_message_and_the_same_command_continues(tmp_path, tiny):
    settings = tiny | {"train.epochs": 30, "train.checkpoint_every": 2}
    with Job.mrc("run", "demo", *arguments(settings), f"output={tmp_path}") as job:
        job.until(lambda: steps_logged(tmp_path) >= 5)
        job.processes("raylet")[0].kill()
        assert job.finish() == 1
        assert job.output.count("The same command continues") == 1
        assert "Traceback" not in job.output
    assert train(tmp_path, settings)["complete"]


def test_doctor_trains_the_configs_model_and_leaves_nothing(tmp_path, tiny):
    settings = tiny | {"output": tmp_path / "new/out", "resources.workers": 2}
    with Job.mrc("doctor", "demo", *arguments(settings), "resources.zero_stage=3") as job:
        assert job.finish() == 0
        for subject in ("software on", "storage", "all-reduce", "runs", "training mixed on nodes"):
            assert f"ok    {subject}" in job.output
        assert re.search(r"on 2 × \(1 CPU\).*precision auto.*stage 3", job.output)
    assert not list(tmp_path.iterdir())


def fake_gpus(gpus):
    """GPUs that Ray counts, but that do not exist."""
    sizes = json.dumps({"CPU": 8, "GPU": gpus})
    hidden = ",".join(str(100 + number) for number in range(gpus))
    return {"RAY_OVERRIDE_RESOURCES": sizes, "CUDA_VISIBLE_DEVICES": hidden}


def test_a_gpu_that_torch_cannot_use_gets_one_message(tmp_path, tiny):
    settings = tiny | {"seeds": [1, 2, 3], "output": tmp_path, "resources.gpus_per_worker": "auto"}
    command = [sys.executable, "-m", "mrc_dist", "run", "demo", *arguments(settings)]
    with Job(*command, environment=fake_gpus(gpus=1)) as job:
        assert job.finish() == 1
        assert "Runs train on GPUs" in job.output
        assert job.output.count("torch cannot use the GPU") == 1
        assert "trying again" not in job.output


def test_fractions_of_a_gpu_spread_over_all_gpus():
    with Job(
        sys.executable, "-m", "tests.launch.gpu_fractions", 3, environment=fake_gpus(gpus=2)
    ) as job:
        assert job.finish() == 0
        assert "runs on each GPU: [1, 2]" in job.output


def test_every_tasks_demo_trains_side_by_side(tmp_path, trained):
    """One is a student, whose teacher's workers must give their CPUs back."""
    student = tmp_path / "student.yaml"
    student.write_text(f"extends: demo\ntrain: {{teacher: {trained}}}")
    recipes = [student, "opinion/demo", "fewshot/demo", "selection/demo"]
    short = ["seeds=[1]", "train.max_steps=3", "data.segmenter=rjieba", f"output={tmp_path}"]
    with Job.mrc("run", *recipes, *short) as job:
        assert job.finish() == 0
        assert job.output.count("training 4 of 4 runs") == 1
    (taught,) = tmp_path.glob("**/teacher-*")
    assert sum(len(json.loads(part.read_bytes())["results"]) for part in taught.iterdir()) == 400
    tasks = {json.loads(path.read_text())["task"] for path in tmp_path.glob("*/results.json")}
    assert tasks == {"multidoc", "opinion", "extractive", "selection"}

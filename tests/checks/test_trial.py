from threading import Event

import pytest

from mrc_dist.checks import doctor, trial
from mrc_dist.config.loading import load_experiments
from mrc_dist.config.recipes import recipe_names
from mrc_dist.errors import UserError
from mrc_dist.launch import Launcher
from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.shards.dataset import Dataset
from mrc_dist.store import lease
from mrc_dist.store.folders import RunFolder
from mrc_dist.training.run import Run
from tests.support import SAMPLES, config_of


@pytest.mark.parametrize("task", ["multidoc", "opinion", "extractive", "selection"])
def test_each_task_takes_two_steps(task, small, tmp_path):
    recipe, settings = small(task)
    config = trial.shortened(config_of(recipe, settings | {"data.dev": []}), str(tmp_path))
    events = []
    with lease.hold(str(tmp_path), print) as held:
        run = Run("trial", RunFolder(f"{tmp_path}/run"), config, 1, trial.prepare(config), held)
        Launcher().train([(run, ResourceRequest(1, 1, 1, 0, 60))], Event(), events.append)
    assert (events[-1].outcome, events[-2].step) == ("done", 2)


def test_only_the_first_records_are_read(tmp_path, tiny):
    data = tmp_path / "train.jsonl"
    data.write_bytes((SAMPLES / "multidoc.train.jsonl").read_bytes() + b"not JSON\n")
    config = trial.shortened(config_of("demo", tiny | {"data.train": str(data)}), str(tmp_path))
    assert Dataset(trial.prepare(config).splits["train"]).manifest["records"] == 200


@pytest.mark.parametrize("recipe", recipe_names())
def test_every_recipe_keeps_its_model_and_batch(recipe):
    (experiment,) = load_experiments([recipe], {})
    for config in trial.distinct_models(experiment).values():
        short = trial.shortened(config, "/trial")
        assert (short.model, short.train.batch_size) == (config.model, config.train.batch_size)


def test_doctor_says_when_the_runs_can_never_fit():
    experiments = load_experiments(["demo"], {"resources.workers": 9999})
    with pytest.raises(UserError, match="can never fit"):
        doctor._runs(Launcher(), experiments)

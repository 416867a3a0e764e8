"""What the tests share: tiny experiments, and ways to read what they leave."""

from pathlib import Path

import pytest
import safetensors.torch

import mrc_dist
from mrc_dist.config.loading import load_experiments
from mrc_dist.experiment.watcher import Watcher
from mrc_dist.inference.searching import for_training
from mrc_dist.inference.teacher import teach
from mrc_dist.prepare.files import Inputs
from mrc_dist.prepare.preparation import Preparation
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import task_named
from scripts.files import REAL as REAL
from scripts.files import ROOT as ROOT
from scripts.files import SAMPLES as SAMPLES
from scripts.files import read_lines as read_lines
from scripts.files import write_lines as write_lines
from scripts.reader import Reader
from scripts.runs import arguments as arguments
from scripts.runs import logged as logged

# The tests that know each task's answers run on these. The others run on every task.
PAPER_TASKS = ("extractive", "multidoc", "opinion", "selection")

real_data = pytest.mark.skipif(
    not REAL.is_dir(), reason="the public data sets are not redistributed with the project"
)


def config_of(recipe="demo", overrides=None):
    return load_experiments([recipe], overrides or {})[0].config


def train(output, *overrides, recipe="demo"):
    """Later overrides win. Returns the first cell's entry in the results."""
    merged = {key: value for some in overrides for key, value in some.items()}
    return mrc_dist.run(recipe, merged | {"output": output}, inline=True)["cells"][0]


def as_a_run_writes(lines):
    """A run's own predictions have no evidence."""
    return [{key: value for key, value in line.items() if key != "evidence"} for line in lines]


def weights(output, seed=1):
    return safetensors.torch.load_file(f"{output}/main/seed-{seed}/model/model.safetensors")


def same_weights(one, other):
    return one.keys() == other.keys() and all(one[name].equal(other[name]) for name in one)


def parts(folder, recipe, *overrides):
    """A task's reader and decoder, and its training and dev examples, without training."""
    merged = {key: value for some in overrides for key, value in some.items()}
    config = config_of(recipe, merged | {"output": str(folder)})
    preparation = Preparation(config, Inputs({}).files(config, 1), 1)
    preparation.run(map, Watcher(), teach, open_search=for_training)
    task, assets = task_named(config.task), Path(preparation.target.assets)
    splits = (list(Dataset(preparation.target.splits[split])) for split in ("train", "dev"))
    return Reader(config, assets), task.decoder(config, assets), *splits

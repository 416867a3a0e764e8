"""What the tasks' declarations promise."""

import pickle
import subprocess
import sys

import pytest

from mrc_dist.tasks import TASKS
from tests.support import ROOT, config_of, parts
from tests.support.models import MODELS, settings_of

WITHOUT_TORCH = """
import pickle, sys
from pathlib import Path

from mrc_dist.inference.member import Member
from mrc_dist.prepare.conversion import Conversion
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import task_named

for config, assets, shards, outputs in pickle.load(sys.stdin.buffer):
    task = task_named(config.task)
    collator, decoder = task.collator(config, assets), task.decoder(config, assets)
    assert collator.collate(list(Dataset(str(shards))), seed=0)
    records = task.files.records(config.data.dev[0], config.data)
    examples = list(Conversion(task.preparer(config, assets), False).eval_examples(records))
    replayed = iter(outputs)
    probabilities = collator.predictor(lambda batch: next(replayed))(examples)
    for example, own in zip(examples, probabilities, strict=True):
        assert len(task.scorer.measure(decoder.decode(example, own), example["reference"]))
    print(config.task)
assert not {"torch", "transformers"} & sys.modules.keys()
"""


def test_only_the_forward_pass_needs_torch(tmp_path, small, encoder):
    """Another process gets the network's outputs, and does all the rest."""
    jobs = []
    for name in ("mixed", "reader", "stacked", "classifier", "two_gates", "words", "bert_lstm"):
        recipe, settings = settings_of(name, small, encoder)
        reader, _, _, questions = parts(tmp_path / name, recipe, settings)
        forward = reader.network.forward_on(reader.build(pretrained=True).eval(), "cpu")
        outputs = []

        def recording(batch, forward=forward, outputs=outputs):
            outputs.append(forward(batch))
            return outputs[-1]

        reader.collator.predictor(recording)(questions)
        (shards,) = (tmp_path / name).glob("prepared/train-*")
        jobs.append((reader.network.config, reader.network.assets, shards, outputs))
    command = [sys.executable, "-c", WITHOUT_TORCH]
    ended = subprocess.run(command, input=pickle.dumps(jobs), capture_output=True, cwd=ROOT)
    assert ended.returncode == 0, ended.stderr.decode()
    assert ended.stdout.decode().split() == [config.task for config, *_ in jobs]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_declares_the_keys_that_it_reads(tmp_path, small, encoder, monkeypatch, name):
    reader, _, examples, _ = parts(tmp_path, *settings_of(name, small, encoder))
    settings, batch, read = reader.network.config.model, reader.collate(examples, 0), set()

    def recording(self, key):
        read.add(key)
        return object.__getattribute__(self, key)

    with monkeypatch.context() as patch:
        patch.setattr(type(settings), "__getattribute__", recording)
        reader.losses(reader.build(pretrained=True), batch, epoch=0)
    # The keys that no model declares are the task's.
    declared = {key for keys in settings.built_in().values() for key in keys}
    assert declared <= type(settings).model_fields.keys()
    assert "dropout" in read or "dropout" not in settings.declared_keys
    assert read & declared <= set(settings.declared_keys)


@pytest.mark.parametrize("task", TASKS)
def test_an_unknown_model_type_is_told_the_built_in_ones(small, task):
    recipe, settings = small(task)
    default = config_of(recipe, settings).model.type
    with pytest.raises(ValueError, match=f"model.type cannot be 'none'.*{default}.*your own model"):
        config_of(recipe, settings | {"model.type": "none"})

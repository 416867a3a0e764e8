"""What a checkpoint's file holds is kept as transformers keeps it, whatever class it names."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from mrc_dist.store import layout
from mrc_dist.tasks.extractive.schema import ExtractiveModel
from mrc_dist.tasks.inputs.copying import copy_checkpoint
from mrc_dist.tasks.inputs.layers import InputLayers
from scripts.gpu_check.encoders import TINY, save_encoder
from tests.support import config_of

CLASSIFIER = transformers.AutoModelForSequenceClassification


def checkpoint(folder, family, auto_class, named):
    """`auto_class` wrote the weights, but the config names another class, or none."""
    save_encoder(folder, characters=["一"])  # for its tokenizer
    sizes = TINY | {
        "num_hidden_layers": 2,
        "vocab_size": 200,
        "pad_token_id": 0,
        "pooler_hidden_size": 16,
    }
    torch.manual_seed(5)
    network = auto_class.from_config(transformers.AutoConfig.for_model(family, **sizes))
    network.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text()) | {"architectures": named}
    (folder / "config.json").write_text(json.dumps(config))
    return network


def assets_of(source, folder):
    folder.mkdir()
    copy_checkpoint(ExtractiveModel(encoder=str(source)), folder)
    return folder


def classifier(assets, classes):
    torch.manual_seed(1)
    settings = config_of("opinion/transformer").model
    return InputLayers(assets, pretrained=True).classifier(settings, classes).network.state_dict()


@pytest.mark.parametrize(
    ("family", "auto_class", "named", "classes"),
    [
        ("bert", transformers.AutoModelForPreTraining, ["BertForMaskedLM"], 3),
        ("albert", transformers.AutoModelForPreTraining, ["AlbertForMaskedLM"], 1),
        ("bert", CLASSIFIER, ["BertForQuestionAnswering"], 2),
        ("roberta", CLASSIFIER, None, 2),
        ("distilbert", CLASSIFIER, ["SomebodysOwnClass"], 3),
    ],
)
def test_a_classifier_starts_as_in_transformers(tmp_path, family, auto_class, named, classes):
    stored = checkpoint(tmp_path / "source", family, auto_class, named).state_dict()
    ours = classifier(assets_of(tmp_path / "source", tmp_path / "assets"), classes)
    theirs = CLASSIFIER.from_pretrained(
        tmp_path / "source", num_labels=classes, ignore_mismatched_sizes=True
    ).state_dict()
    kept = [name for name in theirs if name in stored and theirs[name].equal(stored[name])]
    assert any("pooler" in name or "classifier" in name for name in kept)
    assert [name for name in kept if not ours[name].equal(theirs[name])] == []


def test_a_qa_head_is_found_in_a_checkpoint_that_names_no_class(tmp_path):
    auto_class = transformers.AutoModelForQuestionAnswering
    network = checkpoint(tmp_path / "source", "bert", auto_class, None)
    head = load_file(assets_of(tmp_path / "source", tmp_path / "assets") / layout.PRETRAINED_HEAD)
    assert head["weight"].equal(network.qa_outputs.weight)


def test_a_classifier_that_was_trained_here_keeps_its_head(tmp_path):
    stored = checkpoint(tmp_path / "source", "roberta", CLASSIFIER, None).state_dict()
    weights = {f"network.{name}": weight for name, weight in stored.items()}
    save_file(weights, tmp_path / "source" / layout.WEIGHTS)
    (tmp_path / "source" / layout.MODEL_SETTINGS).write_text("{}")
    ours = classifier(assets_of(tmp_path / "source", tmp_path / "assets"), classes=2)
    assert all(ours[name].equal(stored[name]) for name in stored)


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
def test_an_encoders_first_layers_are_kept(tmp_path, family):
    whole = checkpoint(tmp_path / "source", family, transformers.AutoModel, None).state_dict()
    (tmp_path / "assets").mkdir()
    copy_checkpoint(
        ExtractiveModel(encoder=str(tmp_path / "source"), encoder_layers=1), tmp_path / "assets"
    )
    layers = InputLayers(tmp_path / "assets", pretrained=True)
    kept = layers.encoder(config_of("fewshot/span").model).network.state_dict()
    assert kept.keys() == {name for name in whole if ".1." not in name and "pooler" not in name}
    assert all(kept[name].equal(whole[name]) for name in kept)
    with pytest.raises(ValueError, match="has only 2"):
        copy_checkpoint(
            ExtractiveModel(encoder=str(tmp_path / "source"), encoder_layers=3), tmp_path / "assets"
        )

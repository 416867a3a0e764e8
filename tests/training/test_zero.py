"""Pretrained encoders, which ZeRO handles layer by layer."""

from itertools import product

import pytest
import torch
import transformers

from mrc_dist.training import sparse_embeddings
from tests.support import logged, read_lines, same_weights, train, weights
from tests.support.ranks import slow_except

STEPS = {"train.batch_size": 5, "train.max_steps": 6, "train.min_steps": 6, "train.lr": 1e-3}
# Ranks get different numbers of batches to score, and each batch several passes of the encoder.
SCORING = {"train.eval_every": 2, "train.keep": "best", "train.eval_batch_size": 2}
MODELS = {
    "reader": ("multidoc", {"model.type": "transformer"}),
    "classifier": ("opinion", {"model.type": "transformer"}),
    "two_dropouts": ("extractive", {"model.kl": "dropout", "data.window_pieces": 80}),
    "bert_lstm": ("selection", {}),
}
# (ranks, stage, accumulation)
LAYOUTS = {"by layer": [(2, 2, 2), (2, 3, 2)], "others": [(2, 0, 2), (2, 1, 1), (3, 2, 1)]}


@pytest.fixture
def model(small, encoder):
    def of(name):
        task, extra = MODELS[name]
        recipe, settings = small(task)
        extra = {"model.encoder": encoder, "model.dropout": 0, "train.clip": 0.5} | extra
        return recipe, settings | STEPS | SCORING | extra

    return of


def other_encoder(folder, encoder, family, **more):
    config = transformers.AutoConfig.from_pretrained(encoder)
    keys = ("vocab_size", "hidden_size", "num_attention_heads", "intermediate_size")
    sizes = {key: getattr(config, key) for key in keys} | {"num_hidden_layers": 2}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes | more)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)
    return str(folder)


def assert_same_run(output, reference):
    assert logged(output) == pytest.approx(logged(reference), abs=1e-4)
    assert logged(output, "gradient_norm") == pytest.approx(
        logged(reference, "gradient_norm"), rel=1e-3
    )
    ours, theirs = (read_lines(f / "main/predictions.dev.jsonl") for f in (output, reference))
    for line, expected in zip(ours, theirs, strict=True):
        assert line["probability"] == pytest.approx(expected["probability"], rel=1e-2)


@pytest.mark.parametrize(
    ("name", "group"), slow_except([("reader", "by layer")], product(MODELS, LAYOUTS))
)
def test_every_layout_takes_one_workers_steps(tmp_path, model, on_ranks, name, group):
    """An epoch's last step has one example, so most micro-batches are then empty."""
    recipe, settings = model(name)
    train(tmp_path / "alone", settings, recipe=recipe)
    for ranks, stage, accumulation in LAYOUTS[group]:
        on_ranks(ranks)
        output = tmp_path / f"{ranks}-{stage}"
        layout = {"resources.zero_stage": stage, "resources.accumulation": accumulation}
        assert train(output, settings, layout, recipe=recipe)["complete"]
        assert_same_run(output, tmp_path / "alone")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "more"),
    [
        ("albert", {}),  # its layers share their weights
        ("deberta-v2", {"relative_attention": True}),  # it reads a weight outside its module
        ("roformer", {}),  # it has a frozen table of positions
        ("convbert", {"embedding_size": 16}),  # it is kept whole
    ],
)
def test_other_encoders_with_gradient_checkpointing(
    tmp_path, model, encoder, on_ranks, family, more
):
    recipe, settings = model("reader")
    settings["model.encoder"] = other_encoder(tmp_path / "encoder", encoder, family, **more)
    train(tmp_path / "alone", settings, recipe=recipe)
    on_ranks(2)
    for stage in (2, 3):
        layout = {"resources.zero_stage": stage, "model.gradient_checkpointing": True}
        assert train(tmp_path / str(stage), settings, layout, recipe=recipe)["complete"]
        assert_same_run(tmp_path / str(stage), tmp_path / "alone")


@pytest.mark.parametrize(
    ("stage", "precision"), slow_except([(3, "bf16")], [(2, "fp32"), (3, "fp32"), (3, "bf16")])
)
def test_a_continued_run_is_the_unbroken_one(tmp_path, model, on_ranks, stage, precision):
    recipe, settings = model("reader")
    settings |= {"model.dropout": 0.2, "model.gradient_checkpointing": precision == "bf16"}
    settings |= {"resources.zero_stage": stage, "resources.precision": precision}
    on_ranks(3)
    train(tmp_path / "whole", settings, recipe=recipe)
    on_ranks(3, stop_at=2)
    assert not train(tmp_path / "broken", settings, recipe=recipe)["complete"]
    on_ranks(3)
    train(tmp_path / "broken", settings, recipe=recipe)
    assert same_weights(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    assert logged(tmp_path / "broken") == logged(tmp_path / "whole")


def test_a_large_embedding_trains_by_the_row_and_continues_either_way(
    tmp_path, model, encoder, on_ranks
):
    """Stages 0 and 1 leave out the rows that no example has held. Stage 2 is dense."""
    recipe, settings = model("reader")
    rows = (
        sparse_embeddings.MIN_SIZE // transformers.AutoConfig.from_pretrained(encoder).hidden_size
        + 1
    )
    settings["model.encoder"] = other_encoder(tmp_path / "large", encoder, "bert", vocab_size=rows)
    settings |= {"train.weight_decay": 0.5, "resources.accumulation": 2}

    def run(output, stage, stop_at=99):
        on_ranks(2, stop_at)
        train(tmp_path / output, settings, {"resources.zero_stage": stage}, recipe=recipe)

    run("dense", 2)
    run("whole", 1)
    run("broken", 1, stop_at=2)
    run("broken", 1)
    assert same_weights(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    for stage, stop_at in [(2, 1), (0, 3), (2, 99)]:
        run("mixed", stage, stop_at)
    for output in ("whole", "mixed"):
        assert_same_run(tmp_path / output, tmp_path / "dense")
        name = "encoder.network.embeddings.word_embeddings.weight"
        ours, dense = (weights(tmp_path / one)[name] for one in (output, "dense"))
        torch.testing.assert_close(ours, dense, atol=2e-5, rtol=0)


def test_stage_3_leaves_torch_as_it_was(tmp_path, model):
    recipe, settings = model("classifier")
    assert train(tmp_path, settings, {"resources.zero_stage": 3}, recipe=recipe)["complete"]
    assert torch.nn.functional.linear is torch._C._nn.linear


def test_deepspeed_uses_the_process_group_that_has_our_timeout(tmp_path, tiny):
    train(tmp_path, tiny, {"resources.zero_stage": 2, "train.max_steps": 1})
    from deepspeed.utils import groups

    assert groups._get_data_parallel_group() is torch.distributed.group.WORLD


OWN_MODEL = """
import torch
from torch import nn

from mrc_dist.bases import Siamese


class Rnn(nn.GRU):
    def flatten_parameters(self):
        '''As on a GPU, where each `to` moves the weights into a buffer of cuDNN's.'''
        for weight in self.parameters():
            weight.data = weight.data.clone()


class Own(Siamese):
    def __init__(self, settings, reader, width):
        super().__init__(settings, reader, width)
        self.rnn = Rnn(width, width)
        self.register_buffer("calls", torch.tensor(0))
        self.norm = nn.LayerNorm(width)
        self.norm.weight = reader.network.embeddings.LayerNorm.weight

    def compare(self, questions, read, answers):
        self.calls += self.training
        return super().compare(self.norm(self.rnn(questions[None])[0][0]), read, answers)
"""


@pytest.mark.parametrize("stage", slow_except([3], [1, 3]))
def test_an_own_model_with_an_rnn_a_buffer_and_a_tied_weight_continues(
    tmp_path, model, on_ranks, monkeypatch, stage
):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    monkeypatch.chdir(tmp_path)
    recipe, settings = model("bert_lstm")
    settings |= {"model.type": "own:Own", "model.lstm": False, "resources.zero_stage": stage}
    for output, stop_at in [("whole", 99), ("broken", 2), ("broken", 99)]:
        on_ranks(2, stop_at)
        train(tmp_path / output, settings, {"train.keep": "last"}, recipe=recipe)
    assert same_weights(weights(tmp_path / "broken"), weights(tmp_path / "whole"))
    assert weights(tmp_path / "broken")["calls"] == 6

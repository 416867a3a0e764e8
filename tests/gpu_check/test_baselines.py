import pytest
import torch
from torch.utils._pytree import tree_map_only

from scripts.benchmarks import tuned
from scripts.benchmarks.tuned import Group, padded
from tests.support import parts
from tests.support.fake_cuda import CUDA, fake_cuda, move
from tests.support.models import settings_of


@pytest.fixture
def baseline(tmp_path, small, encoder):
    def of(name):
        recipe, settings = settings_of(name, small, encoder)
        if recipe == "demo":
            settings |= {"model.features": [], "data.passage_words": 18}
        reader, _, examples, _ = parts(tmp_path, recipe, settings)
        return tuned.build(reader).eval(), reader, examples

    return of


def loss(model, reader, examples, groups):
    return model(model.batch_of(reader, examples, groups))


def textbook_reader(model, batch):
    """As one would first write it, on one padded batch."""
    lengths, owners = batch["passage_lengths"], batch["passage_owners"]
    question, asked = padded(batch["question_words"], batch["question_lengths"])
    passage, mask = padded(batch["passage_words"], lengths)
    u = model.question(model.embedding(question), batch["question_lengths"])
    h = model.passage(model.embedding(passage), lengths)
    x = model.read(u[owners], asked[owners], h, Group(owners, passage, mask, lengths))
    x, mask = padded(x[mask], batch["lengths"])
    return tuned.span_loss(model.point(x, mask), mask, batch["targets"].argmax(1))


def textbook_attention(model, layer, x, mask):
    found = tuned.softmax(layer(x) @ x.mT / x.shape[-1] ** 0.5, mask[:, None]) @ x
    return torch.cat([x, found], dim=-1)


def textbook_stacked(model, batch):
    stated, lengths = batch["lengths"]
    first, second = batch["tokens"].split([stated.sum(), lengths.sum()])
    u = model.statement(model.embedding(padded(first, stated)[0]), stated)
    right, left = u.chunk(2, dim=-1)
    query = torch.cat([right[range(len(u)), stated - 1], left[:, 0]], dim=-1)
    passages = Group(None, *padded(second, lengths), lengths)
    return model.loss(query, model.embedding(passages.ids), passages, batch["labels"]) / len(u)


@pytest.mark.parametrize("name", ["mixed", "stacked", "match_lstm"])
def test_in_one_group_it_is_the_textbooks_model(baseline, monkeypatch, name):
    model, reader, examples = baseline(name)
    found = loss(model, reader, examples, 1)
    monkeypatch.setattr(tuned.MatchLSTM, "attended", textbook_attention)
    textbook = textbook_stacked if name == "stacked" else textbook_reader
    torch.testing.assert_close(found, textbook(model, reader.collate(examples, 0)))


@pytest.mark.parametrize("name", ["mixed", "stacked", "reader", "classifier"])
def test_groups_change_nothing_but_the_padding(baseline, name):
    model, reader, examples = baseline(name)
    for layer in model.modules():
        if isinstance(layer, tuned.LSTM):
            layer.packs = True
    torch.testing.assert_close(*(loss(model, reader, examples, groups) for groups in (1, 4)))


@pytest.mark.parametrize("name", ["mixed", "stacked", "match_lstm"])
def test_a_word_baseline_never_waits_for_a_gpu(baseline, name):
    model, reader, examples = baseline(name)
    batch = model.arrange(reader.collate(examples, 0), 2)
    with fake_cuda(), torch.autocast("cuda", torch.bfloat16):
        batch = tree_map_only(torch.Tensor, lambda x: x.to(CUDA, non_blocking=True), batch)
        assert move(model, CUDA).train()(batch).device == CUDA


def test_like_lengths_share_a_group():
    lengths = torch.tensor([1, 9, 2, 8]).numpy()
    groups, _ = tuned._grouped(torch.arange(20), lengths, 2)
    assert [tuple(group.ids.shape) for group in groups] == [(2, 9), (2, 2)]

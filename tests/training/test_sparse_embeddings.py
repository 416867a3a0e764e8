"""Embeddings that are trained by the row, against dense ones."""

import copy

import pytest
import torch
from torch import nn

from mrc_dist.settings import TrainSettings
from mrc_dist.training import sparse_embeddings
from mrc_dist.training.optimizer import MOMENTS, Adam
from mrc_dist.training.ranks import Ranks

ALONE = Ranks(0, 1, torch.device("cpu"))


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(sparse_embeddings, "MIN_SIZE", 0)
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(50, 5, padding_idx=1), nn.Linear(5, 50))


@pytest.mark.parametrize("decay", [0, 0.3])
def test_steps_are_those_of_dense_adamw(model, decay):
    losses = [
        lambda m: m[1].bias.sum() + m[1].weight.sum(),  # the table gets no gradient
        lambda m: m(torch.tensor([7, 1, 3, 7])).sin().sum() + m(torch.tensor([[3, 9]])).sum(),
        lambda m: m(torch.arange(20, 40)).sin().sum(),
        lambda m: m(torch.tensor([2, 7])).sum() * torch.inf,  # a step that is skipped
        lambda m: m(torch.tensor([3])).sum() + m[0].weight[45].square().sum(),
        lambda m: m(torch.tensor([9])).sin().sum(),
    ]
    dense = copy.deepcopy(model)
    plain = torch.optim.AdamW(dense.parameters(), 0.1, weight_decay=decay)
    (table,) = sparse_embeddings.take_tables(model, ALONE).values()
    adam = Adam(model.parameters(), [table], TrainSettings(weight_decay=decay, clip=9), False)
    adam.start(model.parameters(), split=False)
    adam.set_lr(0.1)
    for loss in losses:
        (loss(dense) + 0 * dense[0].weight.sum()).backward()
        norm = nn.utils.clip_grad_norm_(dense.parameters(), 9)
        loss(model).backward()
        adam.optimizer.step()
        adam.record_step(applied=bool(norm.isfinite()))
        if norm.isfinite():
            plain.step()
            torch.testing.assert_close(adam.norm, norm)
        dense.zero_grad()
        model.zero_grad()
        torch.testing.assert_close(model.state_dict(), dense.state_dict())
    for number, name in enumerate(MOMENTS):
        torch.testing.assert_close(table.moment(number), plain.state[dense[0].weight][name])


def test_a_table_stays_dense_if_it_is_tied_frozen_hooked_or_all_that_trains(model):
    tied, frozen, masked, watched, only = models = [copy.deepcopy(model) for _ in range(5)]
    tied[1].weight = tied[0].weight
    frozen[0].requires_grad_(False)
    masked[0].weight.register_hook(torch.tril)
    watched[0].weight.register_post_accumulate_grad_hook(print)
    only[1].requires_grad_(False)
    assert [sparse_embeddings.take_tables(one, ALONE) for one in models] == [{}] * 5

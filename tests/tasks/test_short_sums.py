"""No model may add up its words in 16 bits, in the forward or the backward pass."""

from functools import reduce

import numpy as np
import pytest
import torch
from torch import nn

from mrc_dist.nn import devices, lstm, matcher, packing
from mrc_dist.nn.gpu_kernels import matching, recurrence
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.recurrent import Recurrent
from tests.support import parts
from tests.support.models import MODELS, settings_of
from tests.support.short_sums import FEW, ShortSums

WORDS = 16


@pytest.fixture
def longest_sum(tmp_path, small, encoder, monkeypatch):
    """With a GPU's operators: in bf16 with torch's kernels and in fp16 with ours."""
    monkeypatch.setattr(devices, "_HAS_NUMBA", False)
    monkeypatch.setattr(packing, "MAX_UNPADDED", 0)
    # On a GPU, Triton's kernels take and give 16 bits. `compiling` checks the sums inside them.
    for module in (lstm, matcher):
        monkeypatch.setattr(module, "for_kernels", lambda inputs: inputs)
    for module in (matching, recurrence):
        monkeypatch.setattr(module, "_launch", lambda *arguments: None)

    def of(name):
        reader, _, examples, _ = parts(tmp_path, *settings_of(name, small, encoder))
        model, batch = reader.build(pretrained=True).train(), reader.collate(examples, seed=0)
        lengths = [np.max(batch[key]) for key in batch if key.endswith("lengths")]
        assert max(lengths or [len(part) for part in batch["prompts"][0]]) >= WORDS
        recurrent = [layer for layer in model.modules() if isinstance(layer, Recurrent)]
        with ShortSums() as sums:
            for dtype, triton in [(torch.bfloat16, False), (torch.float16, True)]:
                for layer in recurrent:
                    layer.uses_triton = triton
                with torch.autocast("cpu", dtype):
                    loss = reader.losses(model, batch, epoch=0)["loss"]
                loss.backward()
        return sums

    return of


@pytest.mark.parametrize("name", MODELS)
def test_no_sum_over_words_is_made_in_16_bits(longest_sum, name):
    sums = longest_sum(name)
    assert sums.most <= FEW, sums.operator


@pytest.mark.parametrize("name", ["multidoc_r_net", "match_lstm", "stacked", "words"])
def test_a_row_that_is_spread_in_16_bits_is_caught(longest_sum, monkeypatch, name):
    monkeypatch.setattr(Sequences, "spread", lambda self, rows: rows.index_select(0, self.owners))
    assert longest_sum(name).most > FEW


@pytest.mark.parametrize(
    ("owner", "loop", "name"),
    [(torch, "lstm", "mixed"), (matcher.Matcher, "stepwise", "match_lstm")],
)
def test_a_recurrence_in_16_bits_is_caught(longest_sum, monkeypatch, owner, loop, name):
    monkeypatch.setattr(owner, loop, torch.autocast("cpu", torch.bfloat16)(getattr(owner, loop)))
    assert longest_sum(name).most > FEW


SAME = torch.zeros(WORDS, dtype=torch.int64)
MISTAKES = {
    "index_add": lambda x: x[:1].index_add(0, SAME, x),
    "scatter_add": lambda x: x[:1].scatter_add(0, SAME[:, None], x),
    "scatter_reduce": lambda x: x[:1].scatter_reduce(0, SAME[:, None], x, "sum"),
    "index_put": lambda x: x[:1].index_put((SAME,), x, accumulate=True),
    "cumsum": lambda x: x.cumsum(0),
    "a loop": sum,
    "a decaying loop": lambda x: reduce(lambda state, word: 0.9 * state + word, x),
    "the gradient of index_select": lambda x: x.index_select(0, SAME),
    "the gradient of indexing": lambda x: x[SAME],
    "the gradient of gather": lambda x: x.gather(0, SAME[:, None]),
    "the gradient of take": lambda x: x.take(SAME),
    "the gradient of repeat_interleave": lambda x: x[:1].repeat_interleave(
        torch.tensor([WORDS]), 0
    ),
    "the gradient of an embedding": lambda x: nn.functional.embedding(SAME, x),
    "the gradient of a bag": lambda x: nn.functional.embedding_bag(SAME[None], x),
    "the gradient of a norm": lambda x: nn.LayerNorm(1)(x),
    "the gradient of a loop": lambda x: torch.stack([x.tanh() for _ in range(WORDS)]),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_kind_of_sum_is_caught_unless_it_is_in_fp32(mistake, dtype):
    with ShortSums() as sums:
        MISTAKES[mistake](torch.ones(WORDS, 1, dtype=dtype, requires_grad=True)).sum().backward()
    assert (sums.most > FEW) is (dtype != torch.float32)


def test_cublas_may_not_add_the_parts_of_a_product_in_16_bits():
    flags = [f"allow_{kind}_reduced_precision_reduction" for kind in ("bf16", "fp16")]
    for flag in flags:
        setattr(torch.backends.cuda.matmul, flag, True)  # torch's default
    devices.tune_gpu()
    assert not any(getattr(torch.backends.cuda.matmul, flag) for flag in flags)

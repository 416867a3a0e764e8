"""Every way of reading a batch against transformers on each sequence alone."""

import numpy as np
import pytest
import torch
import transformers

from mrc_dist.nn import packing
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.dropout import Dropout
from mrc_dist.nn.encoder import MAX_PADDED, PADDED_FAMILIES, Classifier, Encoder
from mrc_dist.nn.padding import GROUP_COST, Sequences
from mrc_dist.nn.unpadded import Stretch, UnpaddedAttention
from tests.support.fake_cuda import CUDA, fake_cuda, move
from tests.support.short_sums import FEW, ShortSums

LENGTHS = [5, 150, 9, 3, 140, 9]
SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "initializer_range": 0.3,
    "pad_token_id": 1,
}
FAMILY_SETTINGS = {
    "albert": {"embedding_size": 8},
    "modernbert": {"local_attention": 8, "classifier_pooling": "cls"},
    "deberta": {"relative_attention": True, "pooler_hidden_size": 16},
    "deberta-v2": {"relative_attention": True, "pooler_hidden_size": 16},
}


def network_of(family, kind=transformers.AutoModel, **more):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **SIZES | FAMILY_SETTINGS.get(family, {}) | more
    )
    return kind.from_config(config).eval()


def batch_of(lengths=LENGTHS):
    """The second half of each is the second segment, and its second token is not attended to."""
    ids = torch.randint(2, 50, (sum(lengths),), generator=torch.Generator().manual_seed(0))
    segments = torch.cat([torch.arange(length) > length // 2 for length in lengths])
    attended = torch.cat([torch.arange(length) != 1 for length in lengths])
    return {"tokens": torch.stack([ids, segments, attended], 1), "token_lengths": np.array(lengths)}


def alone(network, batch):
    for tokens in batch["tokens"].split(LENGTHS):
        ids, segments, attended = tokens[None].unbind(-1)
        segmented = getattr(network.config, "type_vocab_size", 0) > 1
        more = {"token_type_ids": segments} if segmented else {}
        yield network(input_ids=ids, attention_mask=attended, **more)


def gradients(network, states):
    network.zero_grad()
    (states * torch.linspace(-1, 1, states.numel()).view_as(states)).sin().sum().backward()
    return {name: w.grad for name, w in network.named_parameters() if w.grad is not None}


@pytest.fixture(params=[False, True])
def one_pass(request, monkeypatch):
    """With it, packed attention is a GPU's too."""
    if request.param:
        monkeypatch.setattr(packing, "MAX_UNPADDED", 0)
    return request.param


@pytest.mark.parametrize("family", packing.FAMILIES + PADDED_FAMILIES)
def test_states_and_gradients_are_those_of_each_sequence_alone(family, one_pass):
    network, batch = network_of(family), batch_of()
    attended = batch["tokens"][:, 2] == 1  # in DeBERTa the others attend to the padding too
    expected = torch.cat([out.last_hidden_state[0] for out in alone(network, batch)])[attended]
    expected_gradients = gradients(network, expected)
    encoder = Encoder(network)
    encoder.one_pass = one_pass
    read = []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0]))
    states = encoder(batch)[attended]
    torch.testing.assert_close(states, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradients(network, states), expected_gradients, atol=2e-3, rtol=1e-3)
    if family in packing.FAMILIES:
        assert [ids.numel() for ids in read] == [sum(LENGTHS)]
    else:
        assert len(read) == (1 if one_pass else 2)


@pytest.mark.parametrize("kind", [Encoder, Classifier])
def test_without_gradients_a_cpu_reads_a_large_batch_in_parts(kind):
    network = network_of("bert", transformers.AutoModelForSequenceClassification)
    encoder, batch = kind(network if kind is Classifier else network.bert), batch_of(LENGTHS * 12)
    whole, read = encoder(batch), []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.append(ids[0]))
    with torch.no_grad():
        torch.testing.assert_close(encoder(batch), whole, atol=1e-4, rtol=1e-4)
    assert len(read) == 3


def test_attention_with_dropout_is_the_formula_under_the_same_masks():
    torch.manual_seed(0)
    inputs = [torch.randn(12, 2, 4, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    stretches = [Stretch(slice(0, 5), None), Stretch(slice(5, 12), torch.randn(7))]

    def formula(stretch):
        query, key, value = (part[stretch.tokens].transpose(0, 1) for part in inputs)
        scores = 0.5 * query @ key.mT + (0 if stretch.bias is None else stretch.bias)
        return (Dropout(0.3)(scores.softmax(-1)) @ value).transpose(0, 1)

    def with_gradients(attend):
        torch.manual_seed(1)
        result = attend()
        return result, torch.autograd.grad(result.sin().sum(), inputs)

    torch.testing.assert_close(
        with_gradients(lambda: UnpaddedAttention.apply(*inputs, stretches, 0.5, 0.3)),
        with_gradients(lambda: torch.cat([formula(stretch) for stretch in stretches])),
    )


@pytest.mark.parametrize(
    ("family", "more"),
    [(family, {}) for family in packing.FAMILIES + PADDED_FAMILIES if family != "splinter"]
    + [("modernbert", {"classifier_pooling": "mean"})],
)
def test_classes_are_those_of_each_sequence_alone(family, more, one_pass):
    network = network_of(family, transformers.AutoModelForSequenceClassification, **more)
    expected = torch.cat([output.logits for output in alone(network, batch_of())])
    classifier = Classifier(network)
    classifier.one_pass = one_pass
    torch.testing.assert_close(classifier(batch_of()), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "albert", "distilbert", "modernbert", *PADDED_FAMILIES])
def test_gradient_checkpointing_keeps_less_and_changes_no_gradient(family, one_pass):
    def step(checkpointing):
        encoder, kept = Encoder(network_of(family), checkpointing).train(), {}
        encoder.one_pass = one_pass

        def keep(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            states = encoder(batch_of())
        return gradients(encoder, states), sum(tensor.numel() for tensor in kept.values())

    (plain, all_kept), (recomputed, kept) = step(False), step(True)
    torch.testing.assert_close(recomputed, plain)
    assert kept < all_kept / 3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", packing.FAMILIES + PADDED_FAMILIES)
def test_low_precision_is_finite_and_near(family, dtype, one_pass):
    encoder = Encoder(network_of(family, initializer_range=0.05), gradient_checkpointing=True)
    encoder.one_pass = one_pass
    expected = encoder(batch_of())
    with torch.autocast("cpu", dtype):
        states = encoder(batch_of()).float()
    torch.testing.assert_close(states, expected, atol=0.1, rtol=0)
    assert all(gradient.isfinite().all() for gradient in gradients(encoder, states).values())


@pytest.mark.parametrize("seed", range(5))
def test_a_gpus_groups_are_few_and_hold_little_padding(seed):
    lengths = np.random.RandomState(seed).lognormal(4, 0.8, 32).clip(3, 512).astype(int)
    sequences = Sequences(lengths, torch.device("cpu"))
    groups = sequences.in_groups(GROUP_COST["cuda"], MAX_PADDED).groups
    assert sum(group.mask.numel() for group in groups) <= 1.15 * lengths.sum()
    assert len(groups) < 12


@pytest.mark.parametrize("family", packing.FAMILIES)
def test_a_gpu_reads_only_the_real_tokens_and_is_not_waited_for(family):
    encoder, batch, read = Encoder(network_of(family)).train(), batch_of(), []
    encoder.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: read.append(inputs[0].numel())
    )
    with fake_cuda():
        move(encoder, CUDA)(to_device(batch, CUDA))
    assert read == [sum(LENGTHS)]


@pytest.mark.parametrize("family", packing.FAMILIES + PADDED_FAMILIES)
def test_no_family_sums_over_tokens_in_16_bits(family, monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPADDED", 0)  # as on a GPU
    encoder = Encoder(network_of(family))
    with ShortSums() as sums:
        with torch.autocast("cpu", torch.bfloat16):
            states = encoder(batch_of())
        states.sum().backward()
    assert sums.most <= FEW, sums.operator

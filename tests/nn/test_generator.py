"""Packing and cached decoding, against plain calls of transformers on one text at a time."""

import copy

import numpy as np
import pytest
import torch
import transformers

from mrc_dist.nn import adapters, generator, packing
from mrc_dist.nn.generator import Generator
from mrc_dist.tasks.inputs.layers import generative_class
from scripts.gpu_check.encoders import tiny_generator_config
from tests.support.ranks import slow_except

FAMILIES = [*packing.DECODERS, *generator.PADDED_FAMILIES, "opt"]
SHARED = list(range(10, 30))


def network_of(family):
    config = tiny_generator_config(family, 50)
    if family in ("mistral", "gemma2", "gemma3_text"):
        config.sliding_window = 7
    torch.manual_seed(0)
    return generative_class(config).from_config(config).eval()


def prompts_for(network):
    texts = [[*SHARED, 5, 6, 7], [*SHARED, 8], [9, 8, 7], [*SHARED[::-1], 4]]
    if network.config.is_encoder_decoder:
        return [(text, [2, number + 5]) for number, text in enumerate(texts)]
    return [([], text) for text in texts]


def log_p(network, prompt, written):
    read, begun = prompt
    inputs = {"input_ids": torch.tensor([read or begun + written])}
    if read:
        inputs["decoder_input_ids"] = torch.tensor([begun + written])
    return network(**inputs).logits[0, len(begun) - 1 :].log_softmax(-1)


@pytest.mark.parametrize("family", slow_except(["llama", "bart", "t5", "opt"], FAMILIES))
def test_the_loss_is_that_of_the_answers_alone(family):
    network = network_of(family)
    plain, prompts = copy.deepcopy(network), prompts_for(network)
    answers = [[11, 12, 2], [2], [30, 31, 32, 33, 2], [7, 2]]
    found = Generator(network)({"prompts": prompts, "answers": answers})
    expected = -sum(
        log_p(plain, prompt, answer[:-1])[range(len(answer)), answer].sum()
        for prompt, answer in zip(prompts, answers, strict=True)
    )
    torch.testing.assert_close(found, expected)
    (found + expected).backward()
    for ours, theirs in zip(network.parameters(), plain.parameters(), strict=True):
        if theirs.grad is not None:
            torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("family", slow_except(["llama", "bart", "t5", "mistral"], FAMILIES))
@torch.no_grad()
def test_rows_that_branch_and_end_get_what_each_would_alone(family):
    network = network_of(family)
    plain, prompts = copy.deepcopy(network), prompts_for(network)
    rows = [(prompt, []) for prompt in prompts]
    moves = iter(
        [([0, 0, 1, 3], [5, 6, 7, 8]), ([0, 1, 2, 3], [9] * 4), ([3, 1], [4, 5]), ([], [])]
    )

    def follow(found):
        expected = [log_p(plain, *row)[-1, 3:] for row in rows]
        np.testing.assert_allclose(found, torch.stack(expected), atol=1e-4)
        parents, tokens = next(moves)
        rows[:] = [(rows[n][0], [*rows[n][1], t]) for n, t in zip(parents, tokens, strict=True)]
        return parents, tokens

    Generator(network).decode(prompts, np.arange(3, 50), follow)
    assert not rows


@torch.no_grad()
def test_a_passage_that_several_questions_share_is_read_once():
    network, read = network_of("llama"), []
    network.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    )
    prompts = [([], [*SHARED, number, 5]) for number in range(3, 9)]
    Generator(network).decode(prompts, np.arange(3), lambda _: ([], []))
    assert sum(read) == len(SHARED) + 2 * len(prompts)


@pytest.mark.parametrize("family", slow_except(["llama"], ["llama", "bart", "gpt2", "t5"]))
def test_frozen_weights_in_bf16_give_the_loss_and_gradient_of_their_fp32_copies(family):
    wide = network_of(family).bfloat16().float()
    adapters.add_adapters(wide, 4)
    for weight in adapters.adapter_weights(wide).values():
        torch.nn.init.normal_(weight, std=0.1)
    adapters.hold_in_bf16(narrow := copy.deepcopy(wide))
    assert torch.bfloat16 in {weight.dtype for weight in narrow.parameters()} or family == "gpt2"
    batch = {"prompts": prompts_for(wide), "answers": [[11, 12, 2]] * 4}
    losses = [Generator(one)(batch) for one in (narrow, wide)]
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for ours, theirs in zip(narrow.parameters(), wide.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)
    adapters.remove_adapters(narrow, merge=True)
    assert isinstance(narrow, transformers.PreTrainedModel) and not adapters.adapter_weights(narrow)
    torch.testing.assert_close(Generator(narrow)(batch), losses[1])

"""Estimates a worker's peak memory for a model on a pretrained network, without its weights.

docs/memory.md compares the estimates with measurements.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from mrc_dist.nn.adapters import linear_maps, narrowable
from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.generator import CACHE_BYTES, Generator
from mrc_dist.settings import Config, Flat
from mrc_dist.tasks.schema import Batch

GPUS = (24, 40, 80)  # common sizes, in GB
_USABLE = 0.9  # of a GPU's memory, since its allocator leaves holes
_PROCESS = {"cpu": 0.7e9, "cuda": 1e9}  # the libraries, or CUDA's context
# The bytes that the backward pass needs, for each input and output of a layer's linear maps.
_KEPT_IN_FP32, _KEPT_IN_16_BITS = 4.4, 3.2
_HOLES_IN_TRAINING, _HOLES_IN_SCORING = 1.2, 1.8  # what a CPU's heap takes, for each byte in use
_SUGGESTED_RANK = 16
_MOST_WORKERS = 64
_BUCKETS = 2 / 32  # of the gradient, in flight between workers


class Sizes(NamedTuple):
    """Of a model without adapters, and of its examples."""

    weights: int
    narrowable: int  # the weights that would be held in bf16, if they were frozen
    largest: int  # the weights of one tensor
    layers: int
    width: int
    features: int  # inputs and outputs of all linear maps in the layers
    kept_share: float  # of those, that the average token passes: about half in an encoder-decoder
    tokens: np.ndarray  # of each example
    cache_per_token: int


def sizes_of(model: nn.Module, batches: Sequence[Batch]) -> Sizes:
    """`model` may be on the meta device. Each batch is of one example."""
    encoder = next(module for module in model.modules() if isinstance(module, Encoder))
    network, config = encoder.network, encoder.network.config
    features, share = _features(network), 1.0
    read, written = np.array([_tokens(batch) for batch in batches] or [(0, 1)]).T
    if config.is_encoder_decoder and isinstance(encoder, Generator):
        # The decoder makes keys and values of all that the encoder read.
        first = _features(network.get_encoder()) + 2 * encoder.width * config.num_hidden_layers
        share = np.average(
            [first / features, 1 - first / features], weights=[read.sum(), written.sum()]
        )
    if groups := getattr(config, "num_hidden_groups", None):  # ALBERT passes its layers many times
        share = config.num_hidden_layers / groups
    in_bf16 = narrowable(network) if getattr(config, "frozen_bf16", False) else set()
    return Sizes(
        weights=sum(weight.numel() for weight in model.parameters()),
        narrowable=sum(weight.numel() for weight in in_bf16),
        largest=max(weight.numel() for weight in model.parameters()),
        layers=config.num_hidden_layers,
        width=encoder.width,
        features=features,
        kept_share=float(share),
        tokens=read + written,
        cache_per_token=encoder.cache_per_token if isinstance(encoder, Generator) else 0,
    )


def _features(network: nn.Module) -> int:
    return sum(sum(one.get_parameter("weight").shape) for one in linear_maps(network).values())


def _tokens(batch: Any) -> tuple[int, int]:
    """How many an encoder reads, and how many a decoder does."""
    if "prompts" not in batch:
        return int(batch["token_lengths"].sum()), 0
    read, begun = zip(*batch["prompts"], strict=True)
    return sum(map(len, read)), sum(map(len, [*begun, *batch["answers"]]))


@dataclass(frozen=True)
class Plan:
    """The settings that memory depends on."""

    batch_size: int
    eval_batch_size: int
    beams: int
    on_gpu: bool
    in_16_bits: bool
    workers: int
    zero_stage: int
    accumulation: int
    offload: bool
    gradient_checkpointing: bool
    lora: int | None

    @classmethod
    def of(cls, config: Config, on_gpu: bool) -> "Plan":
        resources, flat = config.resources, config.flat()
        workers = resources.worker_range[0]
        return cls(
            batch_size=config.train.batch_size,
            eval_batch_size=config.train.eval_batch_size,
            beams=getattr(config.model, "beams", 1),
            on_gpu=on_gpu,
            in_16_bits=on_gpu if resources.precision == "auto" else resources.precision != "fp32",
            workers=workers,
            zero_stage=resources.stage_on(workers),
            accumulation=resources.accumulation,
            offload=resources.offload,
            gradient_checkpointing=bool(flat["model.gradient_checkpointing"]),
            lora=config.model.adapter_rank,
        )

    def changes_from(self, other: "Plan") -> Flat:
        changed = {key: value for key, value in vars(self).items() if value != vars(other)[key]}
        of_model = ("gradient_checkpointing", "lora")
        return {f"{'model' if k in of_model else 'resources'}.{k}": v for k, v in changed.items()}


def trained_bytes(sizes: Sizes, plan: Plan) -> float:
    return 4.0 * (plan.lora * sizes.features if plan.lora else sizes.weights)


def frozen_bytes(sizes: Sizes, plan: Plan) -> float:
    return 4.0 * sizes.weights - 2 * sizes.narrowable if plan.lora else 0.0


def peak_bytes(sizes: Sizes, plan: Plan) -> float:
    """On a GPU, or of a process on CPUs."""
    trained, frozen, stage = trained_bytes(sizes, plan), frozen_bytes(sizes, plan), plan.zero_stage
    share = 1 / plan.workers if stage else 1.0
    held = (trained + frozen) * (share if stage == 3 else 1)
    state, gradient = 2 * trained * share, trained * (share if stage > 1 else 1)
    if plan.offload:  # a process on CPUs keeps all that, and two copies of its part of the weights
        state = 0 if plan.on_gpu else state + 3 * trained * share
        gradient = 0 if stage > 1 else gradient
    passing = 0.0  # whole tensors that are gathered or summed
    if stage > 1:
        passing = 4 * sizes.largest * (stage - 1) + _BUCKETS * trained
    elif plan.workers > 1:
        passing = trained * (share + _BUCKETS if stage else 1)
    activations, scoring = _activations(sizes, plan), _scoring(sizes, plan)
    if not (plan.on_gpu or stage > 1 or plan.gradient_checkpointing):  # see `keep_freed_memory`
        activations, scoring = _HOLES_IN_TRAINING * activations, _HOLES_IN_SCORING * scoring
    if plan.in_16_bits and stage < 3 and not (plan.lora and sizes.narrowable):
        activations += 2 * sizes.weights  # autocast's copies
    # Otherwise the gradient grows as the activations are freed.
    are_together = stage > 1 or plan.accumulation > 1 or not plan.on_gpu
    training = passing + (activations + gradient if are_together else max(activations, gradient))
    scoring += gradient + passing if stage == 3 else 0
    return _PROCESS["cuda" if plan.on_gpu else "cpu"] + held + state + max(training, scoring)


def _activations(sizes: Sizes, plan: Plan) -> float:
    """Of the largest piece of a batch that is likely to occur."""
    count = math.ceil(plan.batch_size / (plan.workers * plan.accumulation))
    likely = count * sizes.tokens.mean() + 2 * count**0.5 * sizes.tokens.std()
    tokens = min(likely, count * sizes.tokens.max())
    each = (_KEPT_IN_16_BITS if plan.in_16_bits else _KEPT_IN_FP32) * sizes.features
    if plan.gradient_checkpointing:  # each layer's input, and one layer twice over
        each = 4 * sizes.width * sizes.layers + 2 * each / sizes.layers
    return float(tokens * each * sizes.kept_share)


def _scoring(sizes: Sizes, plan: Plan) -> float:
    """It is in fp32, and keeps no more than one layer's activations."""
    layer, longest = 2 * sizes.features / sizes.layers, float(sizes.tokens.max())
    tokens = plan.eval_batch_size * longest
    if not sizes.cache_per_token:
        return layer * (tokens if plan.on_gpu else longest)
    cache = plan.beams * sizes.cache_per_token
    tokens = min(tokens, max(CACHE_BYTES["cuda" if plan.on_gpu else "cpu"] / cache, longest))
    return tokens * (cache + layer) + 4 * sizes.largest * bool(plan.lora)


def ways_to_fit(sizes: Sizes, plan: Plan, gigabytes: float) -> list[Flat]:
    """The least changes with which it fits such GPUs: on its workers, on more, and with LoRA.

    Just one empty change, if it fits as it is.
    """

    def least(start: Plan, may_offload: bool) -> Plan | None:
        tried = (one for one in _ever_smaller(start) if may_offload or one.offload == plan.offload)
        return next((p for p in tried if peak_bytes(sizes, p) <= _USABLE * gigabytes * 1e9), None)

    ways = [least(plan, may_offload=True)]
    if ways[0] is None or ways[0].offload != plan.offload:
        counts = (2**n for n in range(1, _MOST_WORKERS.bit_length()) if 2**n > plan.workers)
        more = (replace(plan, workers=n, zero_stage=max(plan.zero_stage, 1)) for n in counts)
        ways.append(next(filter(None, (least(one, may_offload=False) for one in more)), None))
        if not plan.lora:
            ways.append(least(replace(plan, lora=_SUGGESTED_RANK), may_offload=False))
    return [way.changes_from(plan) for way in ways if way]


def _ever_smaller(plan: Plan) -> Iterator[Plan]:
    """Every combination of the settings that save memory, the cheapest first."""
    most = max(math.ceil(plan.batch_size / plan.workers), plan.accumulation)
    pieces = [n for n in (plan.accumulation * 2**n for n in range(17)) if n < most] + [most]
    for offload in dict.fromkeys([plan.offload, True]):
        lowest = max(plan.zero_stage, 2 * offload)
        for stage in range(lowest, 4 if plan.workers > 1 else lowest + 1):
            for recomputes in dict.fromkeys([plan.gradient_checkpointing, True]):
                changed = replace(plan, offload=offload, gradient_checkpointing=recomputes)
                yield from (replace(changed, zero_stage=stage, accumulation=n) for n in pieces)

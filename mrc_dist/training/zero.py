"""DeepSpeed's engine at each ZeRO stage, and where it keeps each weight and Adam's state.

This is the only module that knows DeepSpeed's private parts, for which its version is pinned.
"""

import logging
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import deepspeed
import torch
from deepspeed.runtime.zero.linear import zero3_linear_wrap
from deepspeed.utils import groups, logger
from torch import Tensor, nn
from torch.optim import Optimizer

from mrc_dist.errors import RunError
from mrc_dist.nn.weights import allocate
from mrc_dist.settings import Resources
from mrc_dist.training.fragments import Fragment
from mrc_dist.training.objective import Objective
from mrc_dist.training.ranks import Ranks

# Otherwise DeepSpeed probes for its optional ops, and a CPU run compiles one, in a minute.
deepspeed.ops.__compatible_ops__ = {}
logger.handlers.clear()  # it prints to stdout, which belongs to the results
logger.propagate = True
logger.setLevel(logging.WARNING)

_MAX_BUCKET = 50_000_000  # elements
_BUCKETS = 32  # in which a gradient is reduced
_Options = dict[str, Any]  # a part of DeepSpeed's config


class Partition(NamedTuple):
    """The elements of a weight that this rank updates."""

    parameter: Tensor  # the one that Adam sees
    span: slice  # of those elements within it, flattened
    offset: int | None  # their start within the weight; None if every rank updates all of it


class Zero:
    """Stage 0. Gradients are neither measured nor clipped here, which would wait for the GPU."""

    stage = 0

    def __init__(
        self, objective: Objective, adam: Optimizer, resources: Resources, ranks: Ranks
    ) -> None:
        if (chosen := deepspeed.get_accelerator().device_name()) != ranks.device.type:
            raise RunError(
                f"DeepSpeed has chosen {chosen} for this process, and cannot change to "
                f"{ranks.device.type}. Train in a new process, or without --inline."
            )
        self._ranks = ranks
        self._accumulation, self._offloads = resources.accumulation, resources.offload
        self._size = sum(weight.numel() for weight in objective.parameters())
        self._layered = objective.network is not None
        passed: _Options = resources.deepspeed
        options = self._options(objective) | passed.get("zero_optimization", {})
        if self._offloads:
            options["offload_optimizer"] = {
                "device": "cpu",
                "pin_memory": ranks.device.type != "cpu",
            }
        config = passed | {
            "zero_force_ds_cpu_optimizer": False,  # its own Adam needs a compiler
            # DeepSpeed uses this only for its counters. The real batches come from `feed`.
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": self._accumulation,
            "gradient_clipping": 0.0,
            "timers": {"throughput": {"enabled": False}},  # it waits for the GPU twice a step
            "zero_optimization": {"stage": self.stage, **options},
        }
        # DeepSpeed would make a second group, with torch's timeout instead of ours.
        groups._WORLD_GROUP = torch.distributed.group.WORLD
        self.engine = self._initialize(objective, adam, config)

    def _options(self, objective: Objective) -> _Options:
        trained = sum(weight.numel() for weight in objective.parameters() if weight.requires_grad)
        return {"reduce_bucket_size": min(trained // _BUCKETS + 4096, _MAX_BUCKET)}

    def _initialize(self, objective: Objective, adam: Optimizer, config: _Options) -> Any:
        for weight in objective.parameters():
            allocate(weight, self._ranks.device)
        engine, *_ = deepspeed.initialize(model=objective, optimizer=adam, config=config)
        # A single rank has nothing to reduce, but would copy the whole gradient to do so.
        engine.enable_backward_allreduce = self.stage > 0 or self._ranks.size > 1
        return engine

    def fragment(self, tensor: Tensor) -> Fragment:
        """This rank's part of a weight or a buffer."""
        return Fragment.whole(tensor, self._ranks)

    def partition(self, weight: Tensor) -> Partition:
        return Partition(weight, slice(None), None)

    def weights_changed(self) -> None:
        """Call this after filling fragments."""
        if self._offloads:  # Adam updates a copy on the host
            self.engine.optimizer.refresh_fp32_params()

    def stop_prefetching(self) -> None:
        """Call this within a forward pass that calls other layers than a training step does."""


class Zero1(Zero):
    """Adam's state is split. Gradients are reduced after the backward pass, each to its owner."""

    stage = 1

    def _options(self, objective: Objective) -> _Options:
        # To overlap, DeepSpeed waits for the GPU after each backward pass, and before each reduce
        # other than an all-reduce.
        overlaps = self.stage == 2 and self._layered and self._accumulation == 1
        return super()._options(objective) | {
            "overlap_comm": overlaps,
            "use_multi_rank_bucket_allreduce": overlaps,
        }

    def _initialize(self, objective: Objective, adam: Optimizer, config: _Options) -> Any:
        # Seeing no free memory, DeepSpeed flattens the weights on the host. It saves a GPU copy.
        with mock.patch.object(deepspeed.get_accelerator(), "available_memory", return_value=0):
            engine = super()._initialize(objective, adam, config)
        optimizer = engine.optimizer
        optimizer.check_grad_overflow = optimizer.compute_grad_norm = False
        # DeepSpeed gives Adam an fp32 copy of this rank's weights. Ours are fp32 already.
        (self._flat,) = optimizer.single_partition_of_fp32_groups
        self._own = optimizer.parallel_partitioned_bit16_groups[0][self._ranks.rank]
        if not self._offloads:
            self._flat.data = self._own
        for weight in optimizer.bit16_groups[0]:
            weight._hp_mapping = None  # a view of that copy
        return engine

    def partition(self, weight: Tensor) -> Partition:
        start = weight.storage_offset() - self._own.storage_offset()
        span = slice(max(start, 0), max(start + weight.numel(), 0))
        return Partition(self._flat, span, max(-start, 0))


class Zero2(Zero1):
    """Gradients are split too, as the backward pass produces them."""

    stage = 2

    def _initialize(self, objective: Objective, adam: Optimizer, config: _Options) -> Any:
        engine = super()._initialize(objective, adam, config)
        # As for 16-bit weights. Otherwise a rank keeps the whole gradient of any weight that it
        # has a part of, such as the embedding, and a second one while it accumulates.
        engine.optimizer._use_compact_grad_partition_buffer = lambda group: True
        return engine


class Zero3(Zero):
    """Weights are split too, and gathered for each use."""

    stage = 3

    def _options(self, objective: Objective) -> _Options:
        options = super()._options(objective)
        options["sub_group_size"] = 2 * self._size  # so that Adam sees the whole gradient at once
        options["memory_efficient_linear"] = False  # it would patch torch's `linear` permanently
        options["stage3_param_persistence_threshold"] = 0  # gathering those waits for the GPU
        options["overlap_comm"] = False  # prefetching overlaps all the same
        if self._layered:
            options["stage3_prefetch_bucket_size"] = options["reduce_bucket_size"]
            options["stage3_max_live_parameters"] = 2 * options["reduce_bucket_size"]
            options["stage3_max_reuse_distance"] = 0
            options["stage3_allgather_sequential"] = True  # gathering several at once copies them
        return options

    def _initialize(self, objective: Objective, adam: Optimizer, config: _Options) -> Any:
        # One weight at a time goes to the device, and is split there.
        for weight in objective.parameters():
            if weight.is_meta:
                allocate(weight, self._ranks.device)
                deepspeed.zero.Init(module=nn.ParameterList([weight]), config_dict_or_path=config)
        deepspeed.zero.Init(module=objective, config_dict_or_path=config)
        for module in objective.modules():
            if type(module) is nn.Linear:
                module.forward = partial(_linear, module)  # type: ignore[method-assign]
        if objective.network is not None:
            objective.network.get_input_embeddings().register_forward_hook(_free_table)
        engine = super()._initialize(objective, adam, config)
        engine.optimizer._get_norm_groups = lambda: [0.0]  # stage 3 lacks `compute_grad_norm`
        (self._flat,) = engine.optimizer.fp32_partitioned_groups_flat
        (self._own,) = engine.optimizer.fp16_partitioned_groups_flat
        return engine

    def fragment(self, tensor: Any) -> Fragment:
        if not hasattr(tensor, "ds_tensor"):
            return super().fragment(tensor)
        offset = self._ranks.rank * len(tensor.ds_tensor)
        values = tensor.ds_tensor.detach()[: max(tensor.ds_numel - offset, 0)]
        return Fragment(values, tensor.ds_shape, self._ranks, offset)

    def partition(self, weight: Tensor) -> Partition:
        part = self.fragment(weight)
        start = part.values.storage_offset() - self._own.storage_offset()
        return Partition(self._flat, slice(start, start + len(part.values)), part.offset)

    def weights_changed(self) -> None:
        self.engine.optimizer.empty_partition_cache()
        super().weights_changed()

    def stop_prefetching(self) -> None:
        coordinator = self.engine.optimizer._get_param_coordinator()
        if not coordinator.is_invalid_trace():
            coordinator._invalidate_trace()


def _linear(module: nn.Linear, inputs: Tensor) -> Tensor:
    """Unlike torch's, it saves neither the gathered weight nor its 16-bit copy for backward."""
    return zero3_linear_wrap(inputs, module.weight, module.bias)


def _free_table(module: nn.Embedding, inputs: object, rows: Tensor) -> None:
    """Frees the gathered embedding before its gradient is computed, which needs only its shape."""

    def free(gradient: Tensor) -> None:
        module.weight.data = gradient.new_full((), torch.nan).expand(module.weight.shape)

    if rows.requires_grad:
        rows.register_hook(free)


STAGES = (Zero, Zero1, Zero2, Zero3)

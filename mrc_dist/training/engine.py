"""One optimizer step through DeepSpeed, and its state in a form free of the ZeRO layout.

DeepSpeed holds fp32 weights in every precision. Lower precision is autocast inside the
forward pass, so that a checkpoint means the same thing everywhere.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import deepspeed
import torch
from deepspeed import utils as zero
from deepspeed.utils.z3_leaf_module import set_z3_leaf_module
from torch import Tensor, nn

from mrc_dist.errors import RunError
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.weights import Weights, copy_weights, on_host
from mrc_dist.settings import Config
from mrc_dist.tasks.protocol import Batch, Reader
from mrc_dist.training.ranks import Ranks

# Otherwise a CPU run first compiles this optional op, which takes a minute and a compiler.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
zero.logger.handlers.clear()  # it prints to stdout, which belongs to the results
zero.logger.propagate = True
zero.logger.setLevel(logging.WARNING)

_MOMENTS = ("exp_avg", "exp_avg_sq")
_DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
_SCALE_GROWS_AFTER = 1000


@dataclass
class Counters:
    """The optimizer's state besides its tensors. fp16 skips a step whose gradient overflows."""

    updates: int = 0
    loss_scale: float = 2.0**12
    steps_since_overflow: int = 0


@dataclass(frozen=True)
class Share:
    """A rank's part of one step: a batch for each accumulation, or None where it has nothing."""

    batches: Sequence[Batch | None]
    seeds: Sequence[int]
    epoch: int
    examples: int  # on all ranks


class _Anchor(torch.autograd.Function):
    """A zero that depends on every weight.

    It is made first, so its backward runs last and completes all gradients in one fixed
    order. ZeRO needs that of every rank, whatever the lengths in its batch, whichever weights
    it left unused, and even if it had no example. The price is that no reduction overlaps the
    backward pass.
    """

    @staticmethod
    def forward(context: Any, *weights: Tensor) -> Tensor:
        context.shapes = [weight.shape for weight in weights]
        return weights[0].new_zeros(())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        nothing = torch.zeros_like(gradient)
        return tuple(nothing.expand(shape) for shape in context.shapes)


class _Objective(nn.Module):
    def __init__(self, model: nn.Module, reader: Reader, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.model = model
        self.reader = reader
        self.dtype = dtype

    def forward(
        self, origin: Tensor, batch: Batch | None, epoch: int, weight: float
    ) -> tuple[Tensor, Tensor]:
        """ZeRO-3 takes the backward pass to be over when `origin` gets its gradient."""
        anchor = _Anchor.apply(origin, *(p for p in self.model.parameters() if p.requires_grad))
        if batch is None:
            return anchor, anchor.new_zeros(len(self.reader.loss_names))
        with torch.autocast(anchor.device.type, self.dtype, enabled=self.dtype is not None):
            losses = self.reader.losses(self.model, batch, epoch)
        logged = torch.stack([losses[name].detach().float() for name in self.reader.loss_names])
        return anchor + weight * losses["loss"].float(), logged


class Engine:
    def __init__(self, model: nn.Module, reader: Reader, config: Config, ranks: Ranks) -> None:
        self.counters = Counters()
        self._model = model.to(ranks.device).train()
        self._ranks = ranks
        self._stage = config.resources.zero_stage
        self._accumulation = config.resources.accumulation
        self._clip = config.train.clip
        self._trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        dtype = _DTYPES[_precision(config, ranks.device)]
        self._scaled = dtype == torch.float16
        if self._scaled:  # unscaled as they arrive, so DeepSpeed clips true gradients
            for weight in self._trained.values():
                weight.register_hook(lambda gradient: gradient / self.counters.loss_scale)
        self._adam = torch.optim.AdamW(
            self._trained.values(), weight_decay=config.train.weight_decay, fused=True
        )
        objective = _Objective(model, reader, dtype)
        # ZeRO-3 gathers the model once a pass: ranks call its layers in different orders.
        set_z3_leaf_module(objective, True)
        self._engine, *_ = deepspeed.initialize(
            model=objective, optimizer=self._adam, config=self._deepspeed_config()
        )
        # Adam's state exists only after a step, so take one that changes nothing.
        self._step(Share([None] * self._accumulation, [0] * self._accumulation, 0, 1), lr=0.0)
        self._set_updates(0)

    def _deepspeed_config(self) -> dict[str, Any]:
        bucket = min(sum(weight.numel() for weight in self._trained.values()) + 4096, 50_000_000)
        return {
            # DeepSpeed only counts with this. The true batches come from the plan.
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": self._accumulation,
            "gradient_clipping": (self._clip or 0.0) if self._stage else 0.0,
            "zero_optimization": {
                "stage": self._stage,
                "reduce_bucket_size": bucket,
                "overlap_comm": False,
            },
        }

    def step(self, share: Share, lr: float) -> tuple[Tensor, float]:
        """This rank's summed losses, and the norm of the whole batch's gradient before clipping."""
        losses, norm = self._step(share, lr)
        counters, applied = self.counters, math.isfinite(norm)
        counters.updates += applied
        if self._scaled:
            counters.steps_since_overflow = counters.steps_since_overflow + 1 if applied else 0
            if not applied:
                counters.loss_scale /= 2
            elif counters.steps_since_overflow % _SCALE_GROWS_AFTER == 0:
                counters.loss_scale *= 2
        return losses, norm

    @property
    def may_overflow(self) -> bool:
        """Whether a gradient that is not finite may be due to the loss scale alone."""
        return self._scaled and self.counters.loss_scale >= 2.0**-10

    def _step(self, share: Share, lr: float) -> tuple[Tensor, float]:
        for group in self._adam.param_groups:
            group["lr"] = lr
        # DeepSpeed averages over ranks and accumulations; the mean wanted is over examples.
        weight = self._ranks.size * self._accumulation / share.examples
        weight *= self.counters.loss_scale if self._scaled else 1
        logged, norm = [], math.nan
        for batch, seed in zip(share.batches, share.seeds, strict=True):
            torch.manual_seed(seed)
            batch = batch and to_device(batch, self._ranks.device)
            origin = torch.zeros((), device=self._ranks.device, requires_grad=True)
            loss, losses = self._engine(origin, batch, share.epoch, weight)
            logged.append(losses)
            self._engine.backward(loss)
            if self._stage == 0 and self._engine.is_gradient_accumulation_boundary():
                norm = self._clip_without_zero()
            self._engine.step()
        if self._stage and not self._engine.optimizer.overflow:
            norm = float(self._engine.get_global_grad_norm())
        return torch.stack(logged).sum(0), norm

    def _clip_without_zero(self) -> float:
        """At stage 0 DeepSpeed neither measures the gradient nor skips one that is not finite."""
        weights = list(self._trained.values())
        norm = nn.utils.get_total_norm([p.grad for p in weights if p.grad is not None])
        if not norm.isfinite():
            self._adam.zero_grad()
        elif self._clip:
            nn.utils.clip_grads_with_norm_(weights, self._clip, norm)
        return float(norm)

    def weights(self) -> Weights:
        """Whole weights on every rank. All ranks must call this together."""
        weights = list(self._model.parameters())
        with deepspeed.zero.GatheredParameters(weights, enabled=self._stage == 3):
            return copy_weights(self._model)

    def moments(self) -> Weights:
        """Adam's whole state on the leader. All ranks must call this together."""
        moments = {}
        for key, weight, moment in self._moment_keys():
            if self._stage:
                value = zero.safe_get_full_optimizer_state(weight, moment)
            else:
                value = self._adam.state[weight][moment]
            if self._ranks.leader:
                moments[key] = on_host(value)
        return moments

    def restore(self, moments: Weights, counters: Counters) -> None:
        for key, weight, moment in self._moment_keys():
            value = moments[key].to(self._ranks.device)
            if self._stage == 3:  # the "full" setter fails unless the ranks divide the size
                each = weight.ds_tensor.numel()  # type: ignore[attr-defined]
                padding = each * self._ranks.size - value.numel()
                part = nn.functional.pad(value.flatten(), (0, padding)).split(each)
                zero.safe_set_local_optimizer_state(weight, part[self._ranks.rank], moment)
            elif self._stage:
                zero.safe_set_full_optimizer_state(weight, value, moment)
            else:
                self._adam.state[weight][moment].copy_(value)
        self.counters = counters
        self._set_updates(counters.updates)

    def _moment_keys(self) -> Iterator[tuple[str, nn.Parameter, str]]:
        for name, weight in self._trained.items():
            for moment in _MOMENTS:
                yield f"{name}/{moment}", weight, moment

    def _set_updates(self, updates: int) -> None:
        for state in self._adam.state.values():
            state["step"].fill_(updates)

    def close(self) -> None:
        self._engine.destroy()


def _precision(config: Config, device: torch.device) -> str:
    asked = config.resources.precision
    on_gpu = device.type == "cuda"
    native_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    if asked == "bf16" and on_gpu and not native_bf16:
        raise RunError("This GPU has no bf16. Set resources.precision to fp16 or fp32.")
    return asked if asked != "auto" else "bf16" if native_bf16 else "fp32"

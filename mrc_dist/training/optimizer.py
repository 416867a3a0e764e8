"""AdamW that clips, unscales and skips an overflow on the device, at every ZeRO stage alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from unittest import mock

import torch
import torch.distributed as dist
from torch import Tensor, nn

from mrc_dist.settings import TrainSettings
from mrc_dist.training.sparse_embeddings import Table

MOMENTS = ("exp_avg", "exp_avg_sq")
_SCALE_GROWS_AFTER = 1000
_NORM_BLOCK = 1 << 20  # a CPU's fp32 norm of more elements than this loses digits


@dataclass
class Counters:
    """The optimizer's state besides its tensors. fp16 skips a step whose gradient overflows."""

    updates: int = 0
    loss_scale: float = 2.0**12
    steps_since_overflow: int = 0


class Adam:
    """`weights` are updated through DeepSpeed, and `tables` just before them."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        tables: Iterable[Table],
        settings: TrainSettings,
        scaled: bool,
    ) -> None:
        self.optimizer = torch.optim.AdamW(weights, weight_decay=settings.weight_decay, fused=True)
        self.counters = Counters()
        self.norm = torch.zeros(())  # of the last gradient, before clipping; still on the device
        self._tables = list(tables)
        self._clip = settings.clip
        self._scaled = scaled

    def start(self, optimized: Iterable[Tensor], split: bool) -> None:
        """`optimized` are the tensors that ZeRO gave Adam. If `split`, each rank has a part."""
        for tensor in optimized:
            state = {moment: torch.zeros_like(tensor) for moment in MOMENTS}
            self.optimizer.state[tensor] = state | {"step": torch.zeros((), device=tensor.device)}
        self.optimizer.register_step_pre_hook(lambda *_: self._before_step(split))
        if all(tensor.is_cpu for tensor in self.optimizer.state):
            # torch's step starts CUDA if it sees a GPU, wherever the weights are. Hiding the GPU
            # with CUDA_VISIBLE_DEVICES would take it from an inline run's caller for good.
            without_gpu = mock.patch.object(torch.cuda, "is_available", lambda: False)
            self.optimizer.step = without_gpu(self.optimizer.step)  # type: ignore[method-assign]

    def _before_step(self, split: bool) -> None:
        (group,) = self.optimizer.param_groups
        squared = self._squared_norm(t.grad for t in group["params"] if t.grad is not None)
        if split:
            dist.all_reduce(squared)
        by_table = {table: table.take_gradient() for table in self._tables}
        for _, gradient in by_table.values():
            squared += self._squared_norm([gradient])
        self.norm = squared.sqrt()
        excess = torch.ones_like(self.norm)
        if self._clip:
            excess = ((self.norm + 1e-6) / self._clip).clamp(min=1)
        scale = excess * self.loss_scale
        # The fused kernel reads these two, as it does from torch's GradScaler.
        self.optimizer.grad_scale = scale  # type: ignore[attr-defined]
        self.optimizer.found_inf = (~self.norm.isfinite()).float()  # type: ignore[attr-defined]
        for table, (rows, gradient) in by_table.items():
            if self.norm.isfinite():  # tables are on a CPU, so this waits for nothing
                table.update(rows, gradient / scale, self.counters.updates, group)

    def _squared_norm(self, gradients: Iterable[Tensor]) -> Tensor:
        blocks = [block for grad in gradients for block in grad.flatten().split(_NORM_BLOCK)]
        return (nn.utils.get_total_norm(blocks) / self.loss_scale).square()

    @property
    def loss_scale(self) -> float:
        return self.counters.loss_scale if self._scaled else 1.0

    @property
    def may_overflow(self) -> bool:
        """Whether a gradient that is not finite may be due to the loss scale alone."""
        return self._scaled and self.counters.loss_scale >= 2.0**-10

    def set_lr(self, lr: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = lr

    def record_step(self, applied: bool) -> None:
        """Call this after each step, once the host knows whether its gradient was finite."""
        counters = self.counters
        counters.updates += int(applied)
        if self._scaled:
            counters.steps_since_overflow = counters.steps_since_overflow + 1 if applied else 0
            if not applied:
                counters.loss_scale /= 2
            elif counters.steps_since_overflow % _SCALE_GROWS_AFTER == 0:
                counters.loss_scale *= 2

    def restore(self, counters: Counters) -> None:
        self.counters = counters
        for state in self.optimizer.state.values():
            state["step"].fill_(counters.updates)

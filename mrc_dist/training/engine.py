"""One optimizer step through DeepSpeed, and its state in a form independent of the ZeRO stage.

DeepSpeed holds fp32 weights in every precision. Lower precision is autocast inside the
forward pass, so that a checkpoint means the same thing everywhere.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from mrc_dist.errors import RunError
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.encoder import Encoder, Unloaded
from mrc_dist.nn.tensor_files import ChunkedTensor, open_tensors
from mrc_dist.nn.weights import weights_of
from mrc_dist.settings import Config
from mrc_dist.tasks.network import Network
from mrc_dist.tasks.schema import Batch
from mrc_dist.training import fragments, zero
from mrc_dist.training.fragments import Fragment
from mrc_dist.training.objective import Objective
from mrc_dist.training.optimizer import MOMENTS, Adam, Counters
from mrc_dist.training.ranks import Ranks
from mrc_dist.training.sparse_embeddings import Moment, take_tables

T = TypeVar("T")

_DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


class MicroBatch(NamedTuple):
    batch: Batch
    seed: int  # for dropout
    filler: bool = False  # it has no weight, and only keeps this rank in step with the others


@dataclass(frozen=True)
class RankBatches:
    """A rank's part of one step: one micro-batch for each accumulation step."""

    micro_batches: Sequence[MicroBatch]
    epoch: int
    examples: int  # on all ranks
    on_launched: Callable[[], None] = lambda: None  # called just before the host waits


class Step(NamedTuple):
    """A step's results, which are the same on all ranks."""

    losses: dict[str, float]  # means over the examples
    norm: float  # of the gradient, before clipping
    flags: list[bool]  # whether any rank had set each


class Engine:
    """All ranks must call the same methods in the same order.

    `model` arrives on the CPU, but for weights on the meta device, which are loaded here.
    """

    def __init__(self, model: nn.Module, network: Network, config: Config, ranks: Ranks) -> None:
        self.model = model.train()
        self.network = network
        self._ranks = ranks
        self._dtype = _DTYPES[_precision(config, ranks.device)]
        stage = config.resources.stage_on(ranks.size)
        self._encoder = _layered_encoder(model, stage)
        for tensor in weights_of(model).values():
            if not tensor.is_contiguous():
                tensor.data = tensor.data.contiguous()
        # Stages 2 and 3 split a table's state over the ranks instead.
        self._tables = take_tables(model, ranks) if ranks.device.type == "cpu" and stage < 2 else {}
        self._trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        scaled = self._dtype == torch.float16
        self.adam = Adam(self._trained.values(), self._tables.values(), config.train, scaled)
        self._zero = zero.STAGES[stage](
            Objective(model, self._encoder), self.adam.optimizer, config.resources, ranks
        )
        _move_buffers(model, ranks.device)
        for module in model.modules():
            if isinstance(module, Encoder) and module.unloaded:
                self._load(module.unloaded)
        optimized = {self._zero.partition(weight).parameter for weight in self._trained.values()}
        self.adam.start(optimized, split=stage > 0 and ranks.size > 1)

    def _load(self, unloaded: Unloaded) -> None:
        """The leader reads the file a chunk at a time, and each rank keeps its own part."""
        parts = {name: self._zero.fragment(weight) for name, weight in unloaded.weights.items()}
        with unloaded.file.open("rb") as file:
            fragments.fill(parts, open_tensors(file) if self._ranks.leader else None)
        self._zero.weights_changed()

    @property
    def splits_layers(self) -> bool:
        return self._encoder is not None and self._zero.stage > 1

    def step(self, batches: RankBatches, lr: float, flags: Sequence[bool] = ()) -> Step:
        """Waits for the device once: losses, norm and flags go in one all-reduce at the end."""
        engine, device = self._zero.engine, self._ranks.device
        self.adam.set_lr(lr)
        # DeepSpeed averages over ranks and accumulations; we want the mean over examples.
        micro_batches = self._ranks.size * len(batches.micro_batches)
        weight = micro_batches / batches.examples * self.adam.loss_scale
        totals = torch.zeros((), device=device)
        for batch, seed, filler in batches.micro_batches:
            torch.manual_seed(seed)
            origin = torch.zeros((), device=device, requires_grad=True)
            logged: dict[str, Tensor] = {}
            work = partial(self._loss, to_device(batch, device), batches.epoch, logged)
            engine.backward(engine(origin, work) * (0.0 if filler else weight))
            engine.step()
            own = torch.stack(list(logged.values()))
            totals = totals + (torch.zeros_like(own) if filler else own)
        local_flags = torch.tensor(flags, dtype=torch.float32).to(device, non_blocking=True)
        # Only the leader's norm is summed, so that all ranks get the very same number.
        local_norm = self.adam.norm[None].to(device) if self._ranks.leader else totals.new_zeros(1)
        local = torch.cat([local_norm, local_flags, totals])
        batches.on_launched()
        norm, *sums = self._ranks.sum(local)
        self.adam.record_step(applied=math.isfinite(norm))
        means = [total / batches.examples for total in sums[len(flags) :]]
        losses = dict(zip(logged, means, strict=True))
        return Step(losses, norm, [bool(count) for count in sums[: len(flags)]])

    def _loss(self, batch: Batch, epoch: int, logged: dict[str, Tensor]) -> Tensor:
        """The batch's summed loss. All the losses to log are put into `logged`."""
        with torch.autocast(
            self._ranks.device.type,
            self._dtype,
            enabled=self._dtype is not None,
            cache_enabled=self._zero.stage < 3,  # the cache holds a copy of every weight
        ):
            losses = self.network.losses(self.model, batch, epoch)
        logged |= {name: loss.detach().float() for name, loss in losses.items()}
        return losses["loss"].float()

    @torch.no_grad()
    def infer(self, work: Callable[[], T]) -> T:
        """Run `work`, which may call the model any number of times, in fp32 and without dropout."""
        results, origin = [], torch.zeros((), device=self._ranks.device)

        def run() -> Tensor:
            self._zero.stop_prefetching()
            with self._in_lockstep():
                results.append(work())
            return origin

        self.model.eval()
        self._zero.engine(origin, run)
        self.model.train()
        return results[0]

    @contextmanager
    def _in_lockstep(self) -> Iterator[None]:
        """At stage 3 each pass of the encoder needs all ranks. Idle ranks run dummy passes."""
        encoder, ranks = self._encoder, self._ranks
        if encoder is None or self._zero.stage < 3 or ranks.size == 1:
            yield
            return

        def any_rank_busy(busy: bool) -> bool:
            return ranks.sum(torch.full((1,), float(busy), device=ranks.device))[0] > 0

        def announce(module: nn.Module, inputs: object) -> None:
            any_rank_busy(True)

        encoder.any_rank_busy = any_rank_busy
        with encoder.register_forward_pre_hook(announce):
            yield
        while any_rank_busy(False):
            encoder.idle()
        encoder.any_rank_busy = bool

    def weights(self) -> dict[str, Fragment]:
        return {name: self._zero.fragment(t) for name, t in weights_of(self.model).items()}

    def moments(self) -> dict[str, Fragment | Moment]:
        moments: dict[str, Fragment | Moment] = {
            f"{name}/{moment}": Moment(table, number)
            for name, table in self._tables.items()
            for number, moment in enumerate(MOMENTS)
        }
        for name, weight in self._trained.items():
            parameter, span, offset = self._zero.partition(weight)
            shape = self._zero.fragment(weight).shape
            for moment in MOMENTS:
                values = self.adam.optimizer.state[parameter][moment].view(-1)[span]
                moments[f"{name}/{moment}"] = Fragment(values, shape, self._ranks, offset)
        return moments

    def set_weights(self, weights: Mapping[str, ChunkedTensor]) -> None:
        """`weights` is read on the leader only."""
        fragments.fill(self.weights(), weights if self._ranks.leader else None)
        self._zero.weights_changed()

    def set_optimizer(self, moments: Mapping[str, ChunkedTensor], counters: Counters) -> None:
        """`moments` is read on the leader only."""
        fragments.fill(self.moments(), moments if self._ranks.leader else None)
        self.adam.restore(counters)

    def close(self) -> None:
        self._zero.engine.destroy()


def _layered_encoder(model: nn.Module, stage: int) -> Encoder | None:
    """The encoder whose gradients need not wait for the end of the backward pass."""
    encoders = [module for module in model.modules() if isinstance(module, Encoder)]
    if len(encoders) != 1 or not encoders[0].keeps_order:
        return None
    if stage == 1:  # it needs every gradient on every rank, which only `Objective`'s anchor gives
        return None
    (encoder,) = encoders
    others = set(model.modules()) - set(encoder.modules())
    outside = {weight for module in others for weight in module.parameters(recurse=False)}
    if not outside.isdisjoint(encoder.parameters()):
        return None  # a weight that is tied to the encoder's is needed outside its layer
    encoder.one_pass = stage > 1
    return encoder


def _move_buffers(model: nn.Module, device: torch.device) -> None:
    """`model.to` would also let torch's RNNs move their weights out of ZeRO's buffer."""
    for buffer in model.buffers():
        buffer.data = buffer.data.to(device)


def _precision(config: Config, device: torch.device) -> str:
    precision = config.resources.precision
    on_gpu = device.type == "cuda"
    native_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    if precision == "bf16" and on_gpu and not native_bf16:
        raise RunError("This GPU has no bf16. Set resources.precision to fp16 or fp32.")
    if precision == "auto":
        return "bf16" if native_bf16 else "fp32"
    return precision

"""Large embeddings on a CPU, trained without touching the rows that no example has held.

Such a row has zero gradient and zero moments, so all that AdamW does to it is the decay. In a
multilingual encoder these rows are most of the weights. The others are updated at every step, as
in a dense table. A GPU keeps dense tables: finding a batch's rows would make the host wait for it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim.adamw import adamw

from mrc_dist.training.fragments import Fragment
from mrc_dist.training.ranks import Ranks

MIN_SIZE = 1 << 20  # elements; a smaller table costs next to nothing
# Adam's kernel may round its last few elements differently. With whole blocks of rows it has none
# left over, so the rows' order, which a checkpoint does not keep, changes nothing.
_BLOCK = 16


def take_tables(model: nn.Module, ranks: Ranks) -> dict[str, "Table"]:
    """By the weight's name. Each becomes a buffer, which DeepSpeed leaves alone."""
    uses = Counter[Tensor](weight for _, weight in model.named_parameters(remove_duplicate=False))
    chosen = {
        f"{name}.weight": module
        for name, module in model.named_modules()
        if type(module) is nn.Embedding
        and module.weight.requires_grad
        and not module.weight.is_meta  # the engine has yet to load it
        and module.weight.numel() >= MIN_SIZE
        and uses[module.weight] == 1
        and not module.scale_grad_by_freq  # it has no sparse gradient
        and not module.weight._backward_hooks  # they expect this tensor, and a dense gradient
        and not module.weight._post_accumulate_grad_hooks
    }
    if len(chosen) == sum(weight.requires_grad for weight in uses):
        return {}  # DeepSpeed needs something to train
    return {name: Table(module, ranks) for name, module in chosen.items()}


class Table:
    """Every rank holds all of it. Adam's moments are kept in the order in which rows were met."""

    def __init__(self, embedding: nn.Embedding, ranks: Ranks) -> None:
        self.weight = embedding.weight.detach().requires_grad_()
        del embedding.weight
        embedding.register_buffer("weight", self.weight)
        embedding.sparse = True
        self.ranks = ranks
        rows, width = self.weight.shape
        self._met = 0
        self._slots = torch.full((rows,), -1)  # of each row, if it has been met
        self._rows = torch.zeros(rows + _BLOCK, dtype=torch.int64)  # in each slot
        self._moments = torch.empty(2, rows + _BLOCK, width)  # takes memory only where written

    def take_gradient(self) -> tuple[Tensor, Tensor]:
        """The rows that have one on any rank, and their mean gradient over the ranks."""
        local, self.weight.grad = self.weight.grad, None
        if local is None:
            rows, values = self._rows[:0], self.weight.detach()[:0]
        elif local.is_sparse:
            rows, values = local._indices()[0], local._values()
        else:  # the model also uses the weight as a matrix
            rows, values = torch.arange(len(local)), local
        used = torch.zeros(len(self.weight), dtype=torch.uint8).index_fill_(0, rows, 1)
        if self.ranks.size > 1:
            dist.all_reduce(used, dist.ReduceOp.MAX)
        every = used.nonzero()[:, 0]
        gradient = values.new_zeros(len(every), values.shape[1])
        gradient.index_add_(0, torch.searchsorted(every, rows), values)
        if self.ranks.size > 1:
            dist.all_reduce(gradient.div_(self.ranks.size))
        return every, gradient

    @torch.no_grad()
    def update(
        self, rows: Tensor, gradient: Tensor, updates: int, group: Mapping[str, Any]
    ) -> None:
        """One step of AdamW after `updates` others, with the settings of a parameter `group`."""
        slots = self._slots_of(rows)
        size = self._met + -self._met % _BLOCK
        if group["weight_decay"]:
            self.weight.mul_(1 - group["lr"] * group["weight_decay"])
        met = self.weight.index_select(0, self._rows[:size])
        adamw(
            [met],
            [torch.zeros_like(met).index_copy_(0, slots, gradient)],
            [self._moments[0, :size]],
            [self._moments[1, :size]],
            [],
            [torch.tensor(float(updates))],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0.0,
            eps=group["eps"],
            maximize=False,
        )
        self.weight.index_copy_(0, self._rows[: self._met], met[: self._met])

    def moment(self, number: int) -> Tensor:
        """As for a dense table."""
        rows, values = self._rows[: self._met], self._moments[number, : self._met]
        return torch.zeros(self.weight.shape).index_copy_(0, rows, values)

    def set_moment(self, number: int, whole: Tensor) -> None:
        self._slots_of(whole.any(1).nonzero()[:, 0])
        self._moments[number, : self._met] = whole[self._rows[: self._met]]

    def _slots_of(self, rows: Tensor) -> Tensor:
        """`rows` are distinct. Those that are new get the next slots."""
        new = rows[self._slots[rows] < 0]
        start, self._met = self._met, self._met + len(new)
        self._slots[new] = torch.arange(start, self._met)
        self._rows[start : self._met] = new
        self._moments[:, start : self._met] = 0
        return self._slots[rows]


@dataclass(frozen=True)
class Moment:
    """One of a table's moments, which is read and filled like a `Fragment` of the dense one."""

    table: Table
    number: int
    dtype = torch.float32

    @property
    def shape(self) -> torch.Size:
        return self.table.weight.shape

    def chunks(self) -> Iterator[Tensor]:
        if self.table.ranks.leader:
            yield from Fragment.whole(self.table.moment(self.number)).chunks()

    def fill(self, chunks: Iterator[Tensor]) -> None:
        whole = torch.empty(self.shape)
        Fragment.whole(whole, self.table.ranks).fill(chunks)
        self.table.set_moment(self.number, whole)

"""Wraps a transformers model so that, like the other layers, it reads sequences end to end."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mrc_dist.errors import UserError
from mrc_dist.nn import packing
from mrc_dist.nn.dropout import replace_dropouts
from mrc_dist.nn.padding import GROUP_COST, Padding, Sequences

MAX_PADDED = 1.15  # times the real tokens, where a GPU reads groups of like length
# Without gradients a CPU reads about so many tokens at a time. More take memory and are no faster.
_TOKENS_AT_ONCE = 1536
# These cannot be packed, but are known to call the same layers for any input.
PADDED_FAMILIES = ("deberta", "deberta-v2", "megatron-bert", "mpnet", "roformer")


class Tokens(TypedDict):
    tokens: Tensor  # (tokens, 3): id, segment, and whether it is attended to
    token_lengths: np.ndarray


class Unloaded(NamedTuple):
    file: Path
    weights: dict[str, Tensor]  # by their names in the file


class Encoder(nn.Module):
    """It reads a batch in one packed pass if the network can, or else in groups of like length.

    ZeRO sets `one_pass` where all ranks must call the same layers in the same order, and
    `any_rank_busy` while ranks that have nothing to read must keep calling them.
    """

    def __init__(self, network: Any, gradient_checkpointing: bool = False) -> None:
        super().__init__()
        self.network = network
        self.width: int = network.config.hidden_size
        self.one_pass = False
        self.any_rank_busy: Callable[[bool], bool] = bool
        self.frozen: dict[str, Tensor] = {}  # beneath adapters, by their names in their own file
        self.unloaded: Unloaded | None = None  # the weights that it was built without
        self._default_attention = network.config._attn_implementation
        replace_dropouts(network)
        for module in network.modules():
            if isinstance(module, nn.LayerNorm):
                module.register_forward_pre_hook(in_fp32)
        if gradient_checkpointing:
            self._recompute_layers()

    def _recompute_layers(self) -> None:
        if self.keeps_order:  # transformers' own switch does not support MPNet and ALBERT
            for layer in _layers(self.network):
                layer.forward = partial(_recomputed, layer.forward)
        elif self.network.supports_gradient_checkpointing:
            self.network.gradient_checkpointing_enable({"use_reentrant": False})
        else:
            kind = self.network.config.model_type
            raise UserError(f"model.gradient_checkpointing: an encoder of type {kind} lacks it.")

    @property
    def keeps_order(self) -> bool:
        """Whether it always calls the same layers. Some skip layers at random, or by length."""
        return self.network.config.model_type in packing.FAMILIES + PADDED_FAMILIES

    def forward(self, batch: Tokens) -> Tensor:
        """Returns (tokens of the whole batch, width)."""
        tokens = batch["tokens"]
        sequences = Sequences(batch["token_lengths"], tokens.device)
        if self._packs:
            return self._read_packed(tokens, sequences, "last_hidden_state").squeeze(1)
        padding, outputs = self._read_groups(tokens, sequences)
        return padding.flatten([output.last_hidden_state for output in outputs])

    def idle(self) -> None:
        """A pass that only keeps this rank in step with the others."""
        tokens = torch.tensor([[0, 0, 1]] * 8, device=next(self.parameters()).device)
        self.forward({"tokens": tokens, "token_lengths": np.array([len(tokens)])})

    @property
    def _packs(self) -> bool:
        return packing.can_pack(self.network.config)

    def _read_packed(self, tokens: Tensor, sequences: Sequences, output: str) -> Tensor:
        """The network's `output` for each token."""
        if self.one_pass or torch.is_grad_enabled() or tokens.device.type != "cpu":
            return self._packed_pass(tokens, sequences)[output]
        cuts = np.flatnonzero(np.diff(sequences.firsts // _TOKENS_AT_ONCE)) + 1
        parts = [Sequences(lengths, tokens.device) for lengths in np.split(sequences.lengths, cuts)]
        by_part = tokens.tensor_split(sequences.firsts[cuts].tolist())
        return torch.cat([passed[output] for passed in map(self._packed_pass, by_part, parts)])

    def _packed_pass(self, tokens: Tensor, sequences: Sequences) -> Any:
        ids, segments, attended = tokens.unbind(-1)
        inputs = packing.packed_inputs(self.network.config, sequences, attended)
        return self.read(ids[:, None], segments[:, None], **inputs)

    def _groups(self, sequences: Sequences) -> Padding:
        if self.one_pass:
            return sequences.whole
        if sequences.device.type == "cpu":
            return sequences.grouped
        return sequences.in_groups(GROUP_COST["cuda"], MAX_PADDED)

    def _read_groups(self, tokens: Tensor, sequences: Sequences) -> tuple[Padding, list[Any]]:
        padding = self._groups(sequences)
        self.network.config._attn_implementation = self._default_attention
        outputs = []
        for group, padded in zip(padding.groups, padding.pad(tokens), strict=True):
            ids, segments, attended = padded.unbind(-1)
            outputs.append(self.read(ids, segments, attention_mask=attended * group.mask))
        return padding, outputs

    def read(self, ids: Tensor, segments: Tensor, **inputs: Any) -> Any:
        config = self.network.config
        if getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = segments
        # The first DeBERTa masks its scores with fp32's lowest number, which 16 bits cannot hold.
        needs_fp32 = config.model_type == "deberta"
        with torch.autocast(ids.device.type, enabled=False) if needs_fp32 else nullcontext():
            return self.network(input_ids=ids, **inputs)


class Classifier(Encoder):
    def forward(self, batch: Tokens) -> Tensor:
        """Returns (sequences, classes)."""
        tokens = batch["tokens"]
        sequences = Sequences(batch["token_lengths"], tokens.device)
        if self._packs:  # the head scores every token; keep each sequence's first
            logits = self._read_packed(tokens, sequences, "logits")
            return logits.index_select(0, sequences.tensor(sequences.firsts))
        padding, outputs = self._read_groups(tokens, sequences)
        order = torch.cat([group.indices for group in padding.groups])
        return torch.cat([output.logits for output in outputs]).index_select(0, order.argsort())

    @property
    def _packs(self) -> bool:
        pools_first = getattr(self.network.config, "classifier_pooling", "cls") == "cls"
        return pools_first and super()._packs


def in_fp32(norm: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """As a GPU's autocast does. A CPU would sum the norm's gradient over the tokens in 16 bits."""
    return (inputs[0].float(), *inputs[1:]) if torch.is_autocast_enabled("cpu") else inputs


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The modules in the outermost ModuleLists."""
    for child in module.children():
        yield from child if isinstance(child, nn.ModuleList) else _layers(child)


def _recomputed(forward: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*arguments, **keywords)

    def layer(*arguments: Any) -> Any:
        """The product starts the recomputation, before ZeRO-3 has gathered the last weight for its
        gradient. Recomputing later would release that weight again."""
        output = forward(*arguments, **keywords)
        states, *rest = [output] if isinstance(output, Tensor) else output
        states = states * states.new_ones(())
        return states if isinstance(output, Tensor) else (states, *rest)

    # A frozen weight that ZeRO-3 has released would look changed, though it is gathered for use.
    return checkpoint(layer, *arguments, use_reentrant=False, determinism_check="none")

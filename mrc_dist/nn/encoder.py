"""A transformers model behind the layout of the other layers: sequences end to end."""

from typing import Any

import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Sequences


class Encoder(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.width: int = network.config.hidden_size

    def forward(self, batch: dict[str, Any]) -> Tensor:
        """(pieces of the whole batch, width)."""
        sequences, outputs = self._read(batch)
        return sequences.grouped.flatten([output.last_hidden_state for output in outputs])

    def _read(self, batch: dict[str, Any]) -> tuple[Sequences, list[Any]]:
        """Groups of like length are read apart."""
        sequences = Sequences(batch["piece_lengths"], batch["pieces"].device)
        padding, outputs = sequences.grouped, []
        segmented = getattr(self.network.config, "type_vocab_size", 0) > 1
        for group, padded in zip(padding.groups, padding.pad(batch["pieces"]), strict=True):
            ids, segments, seen = padded.unbind(-1)
            inputs = {"token_type_ids": segments} if segmented else {}
            outputs.append(self.network(input_ids=ids, attention_mask=seen * group.mask, **inputs))
        return sequences, outputs


class Classifier(Encoder):
    def forward(self, batch: dict[str, Any]) -> Tensor:
        """(sequences, classes)."""
        sequences, outputs = self._read(batch)
        order = torch.cat([group.members for group in sequences.grouped.groups])
        return torch.cat([output.logits for output in outputs])[order.argsort()]

"""LSTMs that are exact on padded input and keep the fused kernels.

Packed sequences miss oneDNN's fused kernel, and a padded bidirectional LSTM reads the padding
first on its way back. Two one-way LSTMs, the second over each sequence reversed within its own
length, have neither fault.
"""

import warnings

import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Group

warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class LSTM(nn.Module):
    """One layer, one direction, with the weights and initial values of `torch.nn.LSTM`.

    On a GPU that class moves its weights into a buffer of cuDNN's, and so out of the buffer
    that ZeRO updates. These weights stay where they are, at the price of one copy a call.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.weight_ih = nn.Parameter(torch.empty(4 * hidden, inputs))
        self.weight_hh = nn.Parameter(torch.empty(4 * hidden, hidden))
        self.bias_ih = nn.Parameter(torch.empty(4 * hidden))
        self.bias_hh = nn.Parameter(torch.empty(4 * hidden))
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def forward(self, padded: Tensor) -> Tensor:
        """(sequences, width, inputs) to (sequences, width, hidden)."""
        device = padded.device.type
        if torch.is_autocast_enabled(device):  # autocast's own rule for LSTMs varies by device
            padded = padded.to(torch.get_autocast_dtype(device))
        weights = [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]
        zeros = padded.new_zeros(1, len(padded), self.hidden)
        with torch.autocast(device, enabled=False):
            states, _, _ = torch.lstm(
                padded,
                (zeros, zeros),
                [weight.to(padded.dtype) for weight in weights],
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=False,
                batch_first=True,
            )
        return states


class BiLSTM(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.rightward = LSTM(inputs, hidden)
        self.leftward = LSTM(inputs, hidden)

    def forward(self, padded: Tensor, group: Group) -> Tensor:
        """(sequences, width, inputs) to (sequences, width, 2 × hidden). Padding gets any value."""
        leftward = group.reverse(self.leftward(group.reverse(padded)))
        return torch.cat([self.rightward(padded), leftward], dim=-1)

"""An LSTM over sequences that lie end to end, so that padding can change no result."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.devices import has_kernels
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.recurrent import Recurrent, for_kernels

warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class LSTM(Recurrent):
    """One layer, with the initial values of `torch.nn.LSTM`. Weights are stacked by direction.

    On a GPU that class moves its weights into a buffer of cuDNN's, and so out of the buffer
    that ZeRO updates. These weights stay where they are, at the price of one copy a call.
    """

    def __init__(self, inputs: int, hidden: int, directions: int = 2) -> None:
        super().__init__()
        self.hidden = hidden
        self.weight_ih = nn.Parameter(torch.empty(directions, 4 * hidden, inputs))
        self.weight_hh = nn.Parameter(torch.empty(directions, 4 * hidden, hidden))
        self.bias = nn.Parameter(torch.empty(directions, 4 * hidden))
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def forward(self, words: Tensor, sequences: Sequences, ids: Tensor | None = None) -> Tensor:
        """(words, inputs) to (words, directions × hidden).

        Give `ids` if the words are just an embedding's rows. A CPU then projects each only once.
        """
        if not (self.uses_triton or has_kernels(words.device)):
            return self.packed(words, sequences)
        rows = None
        if ids is not None and not self.uses_triton:
            _, firsts, inverse = np.unique(ids.numpy(), return_index=True, return_inverse=True)
            words, rows = words.index_select(0, torch.from_numpy(firsts)), torch.from_numpy(inverse)
        inputs = nn.functional.linear(words, self.weight_ih.flatten(0, 1), self.bias.flatten())
        return self.recur(inputs, sequences, rows)

    def recur(self, inputs: Tensor, sequences: Sequences, rows: Tensor | None = None) -> Tensor:
        """The rest of `forward` in our own kernels, from inputs that are already projected."""
        inputs = for_kernels(inputs).unflatten(1, self.bias.shape)
        if self.uses_triton:
            from mrc_dist.nn.gpu_kernels import recurrence

            return recurrence.Recurrence.apply(inputs, self.weight_hh, sequences).flatten(1)
        from mrc_dist.nn.kernels.recurrence import Recurrence

        return Recurrence.apply(inputs, rows, self.weight_hh, sequences.lengths).flatten(1)

    def packed(self, words: Tensor, sequences: Sequences) -> Tensor:
        """The same through torch's kernel for packed input, which on a GPU is cuDNN's.

        It is always fp32. Before cuDNN 9.13, torch takes bf16 word by word, and rounds each sum.
        """
        words = words.float()
        directions, _, hidden = self.weight_hh.shape
        stacked = (self.weight_ih, self.weight_hh, self.bias, torch.zeros_like(self.bias))
        zeros = words.new_zeros(directions, len(sequences.lengths), hidden)
        order, inverse, batch_sizes = sequences.by_step
        with torch.autocast(words.device.type, enabled=False):
            states, _, _ = torch.lstm(
                words.index_select(0, order),
                batch_sizes,
                (zeros, zeros),
                [weight[d] for d in range(directions) for weight in stacked],
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=torch.is_grad_enabled(),
                bidirectional=directions == 2,
            )
        return states.index_select(0, inverse)

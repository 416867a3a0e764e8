"""Match-LSTM's layer (Wang and Jiang): an LSTM that attends to the question at every word."""

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.devices import has_kernels
from mrc_dist.nn.padding import Sequences
from mrc_dist.nn.recurrent import Recurrent, for_kernels

_SHRINK_EVERY = 16  # steps; the passages that have ended then leave the batch


class Matcher(Recurrent):
    """Both directions at once. The loop holds only what depends on the last state."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        # Each gives, for both directions, a term of the attention and then of the four gates.
        self.of_passage = nn.Linear(hidden, 2 * 5 * hidden)
        self.of_question = nn.Linear(hidden, 2 * 5 * hidden, bias=False)
        self.of_state = nn.Parameter(torch.empty(2, hidden, 5 * hidden))
        self.salience = nn.Parameter(torch.empty(2, hidden, 1))
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def forward(self, words: Tensor, passages: Sequences, question: Tensor, mask: Tensor) -> Tensor:
        """`question` is (passages, question_len, hidden). Returns (words, 2 × hidden)."""
        if not (self.uses_triton or has_kernels(words.device)):
            # In 16 bits, the gradient's sums over the words would round after each of them.
            with torch.autocast(words.device.type, enabled=False):
                return self.stepwise(words.float(), passages, question.float(), mask)
        inputs = for_kernels(self.of_passage(words)).unflatten(-1, (2, -1))
        questions = for_kernels(self.of_question(question)).unflatten(-1, (2, -1))
        fixed = self.of_state, self.salience.squeeze(-1), questions, mask.sum(1)
        if self.uses_triton:
            from mrc_dist.nn.gpu_kernels import matching

            return matching.Matching.apply(inputs, passages, *fixed).flatten(1)
        from mrc_dist.nn.kernels.matching import Matching

        return Matching.apply(inputs, passages.lengths, *fixed).flatten(1)

    def stepwise(
        self, words: Tensor, passages: Sequences, question: Tensor, mask: Tensor
    ) -> Tensor:
        """The same in torch's operators, with dozens of them for each word."""
        hidden = self.hidden
        order, active, sources, slots = _schedule(passages)
        projected = self.of_passage(words).view(-1, 5 * hidden).index_select(0, sources)
        questions = self.of_question(question[order]).unflatten(-1, (2, -1)).movedim(2, 0)
        keys, values = questions.split([hidden, 4 * hidden], dim=-1)
        padding = mask_scores(keys.new_zeros(mask.shape), mask[order])
        state = cell = projected.new_zeros(2, len(order), hidden)
        states, size = [], 0
        for count, inputs in zip(active, projected.split([2 * n for n in active]), strict=True):
            if count != size:
                size, padding = count, padding[:count]
                state, cell = state[:, :count], cell[:, :count]
                keys, values = keys[:, :count].contiguous(), values[:, :count].contiguous()
            sums = torch.baddbmm(inputs.view(2, count, -1), state, self.of_state)
            query, gates = sums.split([hidden, 4 * hidden], dim=-1)
            affinity = (keys + query[:, :, None]).tanh().flatten(1, 2) @ self.salience
            attention = (affinity.view(2, count, -1) + padding).softmax(-1)
            i, f, g, o = (gates + (attention[:, :, None] @ values)[:, :, 0]).chunk(4, dim=-1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            state = o.sigmoid() * cell.tanh()
            states.append(state.flatten(0, 1))
        return torch.cat(states).index_select(0, slots).view(len(words), -1)


def _schedule(passages: Sequences) -> tuple[Tensor, list[int], Tensor, Tensor]:
    """Passages from the longest; how many each step reads; and two maps between rows.

    Rows of (word, direction) are read in the order `sources`, by step, direction and passage.
    `slots` is where each was read. A passage that has ended repeats its last row.
    """
    order = np.argsort(-passages.lengths, kind="stable")
    lengths, firsts = passages.lengths[order], passages.firsts[order]
    steps = np.arange(lengths[0])[:, None, None]
    read = np.broadcast_to(steps - steps % _SHRINK_EVERY < lengths, (len(steps), 2, len(order)))
    place = np.minimum(steps, lengths - 1)
    rows = 2 * (firsts + np.concatenate([place, lengths - 1 - place], axis=1)) + [[0], [1]]
    sources, real = rows[read], np.flatnonzero((read & (steps < lengths))[read])
    slots = np.empty_like(real)
    slots[sources[real]] = real
    active = read[:, 0].sum(-1).tolist()
    return passages.tensor(order), active, passages.tensor(sources), passages.tensor(slots)

"""`model.type=generative`, which several tasks share: a generative model that can only quote."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.generator import Generator
from mrc_dist.tasks.inputs.prompts import QuoteBatch
from mrc_dist.tasks.schema import Batch
from mrc_dist.text.quoting import NOT_HERE, Beam


class Quoter(nn.Module):
    def __init__(self, generator: Generator, beams: int) -> None:
        super().__init__()
        self.encoder, self.beams = generator, beams

    def loss(self, batch: Batch) -> Tensor:
        """Of an `AnswerBatch`."""
        return self.encoder(batch)

    def scores(self, batch: QuoteBatch) -> Tensor:
        """(tokens of all pairs, 2), as starts and as ends, like an encoder's head.

        A pair's first token stands for no answer.
        """
        lengths, parts = batch["token_lengths"], self.encoder.together(batch["prompts"], self.beams)
        beams = {
            n: beam
            for part in parts
            for n, beam in zip(part, self._searched(batch, part), strict=True)
        }
        found = (beams[number].scores for number in range(len(lengths)))
        scores = np.zeros((lengths.sum(), 2), np.float32)
        for stop, length, rows in zip(lengths.cumsum(), lengths, found, strict=True):
            scores[stop - length], scores[stop - len(rows) + 1 : stop] = rows[0], rows[1:]
        return torch.as_tensor(scores, device=self.encoder.device)

    def _searched(self, batch: QuoteBatch, part: list[int]) -> list[Beam]:
        prompts, quotes = [batch["prompts"][n] for n in part], [batch["quotes"][n] for n in part]
        stop = batch["stop"]
        # BART numbers its decoder's positions itself, so the rows there cannot be padded.
        read = min(len(one.begun) for one in prompts) if prompts[0].read else None
        beams = [
            Beam(own, stop, self.beams, prompt.begun[read:] if read else ())
            for own, prompt in zip(quotes, prompts, strict=True)
        ]
        written = np.concatenate([[stop], *(np.unique(own.tokens) for own in quotes)])
        tokens = np.setdiff1d(written, [NOT_HERE])

        def follow(log_p: np.ndarray) -> tuple[list[int], list[int]]:
            bounds = [0, *accumulate(len(beam.partials) for beam in beams)]
            moves = [
                (first + parent, token)
                for beam, first, end in zip(beams, bounds, bounds[1:], strict=False)
                for parent, token in beam.step(log_p[first:end], tokens)
            ]
            return [parent for parent, _ in moves], [token for _, token in moves]

        self.encoder.decode([(one.read, one.begun[:read]) for one in prompts], tokens, follow)
        return beams

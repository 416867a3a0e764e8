import zlib
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from mrc_dist.errors import RunError
from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.encoder import Encoder
from mrc_dist.nn.padding import Sequences
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.custom import model_class
from mrc_dist.tasks.extractive.heads import HEADS, Asked
from mrc_dist.tasks.extractive.recurring import cloze
from mrc_dist.tasks.extractive.settings import TaskConfig
from mrc_dist.tasks.extractive.windows import Window, question_mark, windows
from mrc_dist.tasks.protocol import Batch, Probabilities, Reader
from mrc_dist.text.tokenizer import Tokenizer


class Extractor(nn.Module):
    def __init__(self, encoder: Encoder, head: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, batch: Batch) -> Tensor:
        """(inputs, questions, longest, 2). Only [CLS] and the context can be pointed at."""
        states = self.encoder(batch)
        asked = Asked(Sequences(batch["token_lengths"], states.device), batch["marks"])
        return mask_scores(
            self.head.scores(states, asked).float(), batch["allowed"][:, None, :, None]
        )


class TaskReader(Reader):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.config = config
        self.assets = assets
        self.pieces = Tokenizer(assets)
        self.kl = config.model.kl if config.model.type == "calibrated" else "none"
        self.loss_names = ("loss",) if self.kl == "none" else ("loss", "kl")

    def build(self, pretrained: bool) -> nn.Module:
        settings = self.config.model
        encoder = encoders.encoder(self.assets, pretrained, settings)
        kind = model_class(settings, self.assets) if settings.custom else HEADS[settings.type]
        head = kind(settings, encoder.width)
        untrained = settings.own_head == "auto" and self.config.train.max_steps == 0
        if pretrained and (settings.own_head is True or untrained):
            own = encoders.own_head(self.assets)
            if own.keys() & head.state_dict().keys():
                head.load_state_dict(own, strict=False)  # new gates keep their initial values
            elif settings.own_head is True and not own:  # another kind's head is simply not used
                raise RunError(f"model.own_head: {settings.encoder} has no head for QA.")
        return Extractor(encoder, head)

    def collate(self, examples: list[Example], seed: int) -> Batch:
        """Training examples. Each is one window."""
        found, spans = [], []
        for example in examples:
            if "clusters" in example:
                own = [seed, zlib.crc32(example["ids"].tobytes())]
                made = cloze(example["ids"], example["clusters"], question_mark(self.pieces), own)
                window, answers = self._alone(made.ids, made.marks), np.array(made.spans)
            else:
                (window,) = self._windows(example)
                answers = np.array([example["span"] or [-window.input.start] * 2])
            found.append(window)
            spans.append(answers + window.input.start)
        most = max(map(len, spans))
        return self._batch(found) | {
            "spans": torch.from_numpy(np.stack([np.resize(some, (most, 2)) for some in spans])),
            "shares": torch.tensor([[(n < len(s)) / len(s) for n in range(most)] for s in spans]),
        }

    def _alone(self, ids: np.ndarray, marks: list[int]) -> Window:
        single = self.pieces.single(ids)
        return Window(single, [single.start + mark for mark in marks], 0, len(ids))

    def _windows(self, example: Example) -> list[Window]:
        if "mark" in example:
            return [self._alone(example["ids"], [example["mark"]])]
        return windows(self.config, self.pieces, example["question"], example["ids"])

    def _batch(self, found: Sequence[Window]) -> Batch:
        batch = encoders.collate([window.input for window in found])
        if self.config.model.marks_question:  # as Splinter: no segments, and no attention to [SEP]
            batch["tokens"][:, 1] = 0
            batch["tokens"][:, 2] = batch["tokens"][:, 0] != int(found[0].input.ids[-1])
        lengths, most = batch["token_lengths"], max(len(window.marks) for window in found)
        places, starts = np.arange(lengths.max()), np.array([[w.input.start] for w in found])
        allowed = (places == 0) | ((places >= starts) & (places < lengths[:, None] - 1))
        marks = (
            np.stack([np.resize(w.marks, most) for w in found])
            + (lengths.cumsum() - lengths)[:, None]
        )
        return batch | {"allowed": torch.from_numpy(allowed), "marks": torch.from_numpy(marks)}

    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> dict[str, Tensor]:
        settings, spans = self.config.model, batch["spans"][:, :, None]
        allowed = batch["allowed"][:, None, :, None]

        def total(terms: Tensor) -> Tensor:
            """Over places, the mean of start and end, and the mean of an input's questions."""
            return (terms.sum(2).mean(-1) * batch["shares"]).sum()

        if self.kl == "dropout":
            scores, other_scores = model(_twice(batch)).chunk(2)
        else:
            scores = model(batch)
        found = scores.log_softmax(2).masked_fill(~allowed, 0)
        loss = -total(found.gather(2, spans))
        if self.kl == "none":
            return {"loss": loss}
        if self.kl == "smoothed":
            gold = (settings.smoothing * allowed / allowed.sum(2, keepdim=True)).expand_as(found)
            gold = gold.scatter_add(2, spans, found.new_full(spans.shape, 1 - settings.smoothing))
            kl = total(gold.xlogy(gold) - gold * found)
        else:
            again = other_scores.log_softmax(2).masked_fill(~allowed, 0)
            loss = (loss - total(again.gather(2, spans))) / 2
            kl = total((found.exp() - again.exp()) * (found - again)) / 2
        return {"loss": loss + settings.kl_weight * kl, "kl": kl}

    def predictor(
        self, model: nn.Module, device: torch.device
    ) -> Callable[[list[Example]], list[Probabilities]]:
        def predict(examples: list[Example]) -> list[Probabilities]:
            each = [self._windows(example) for example in examples]
            every, rows = (window for some in each for window in some), []
            while part := list(islice(every, self.config.train.eval_batch_size)):
                rows += list(model(to_device(self._batch(part), device))[:, 0].cpu().numpy())
            scores = iter(rows)
            return [
                _joined(some, list(islice(scores, len(some)))) | {"offsets": example["offsets"]}
                for example, some in zip(examples, each, strict=True)
            ]

        return predict


def _twice(batch: Batch) -> Batch:
    """Each input twice in one pass. Two passes would keep every gradient until both are done."""
    return {
        "tokens": batch["tokens"].repeat(2, 1),
        "token_lengths": np.tile(batch["token_lengths"], 2),
        "allowed": batch["allowed"].repeat(2, 1),
        "marks": torch.cat([batch["marks"], batch["marks"] + len(batch["tokens"])]),
    }


def _joined(found: Sequence[Window], scores: Sequence[np.ndarray]) -> Probabilities:
    """One softmax over the context and "none".

    A piece's scores come from the window that surrounds it best, and those of "none" from the
    window that is surest of an answer.
    """
    joined, margins = np.empty((found[-1].stop + 1, 2), np.float32), np.full(found[-1].stop, -1)
    for window, rows in zip(found, scores, strict=True):
        places = np.arange(window.first, window.stop)
        margin = np.minimum(places - window.first, window.stop - 1 - places)
        better = margin > margins[places]
        margins[places[better]] = margin[better]
        joined[places[better]] = rows[places[better] - window.first + window.input.start]
    joined[-1] = min((rows[0] for rows in scores), key=np.sum)
    shares = softmax(joined, axis=0)
    return {"start": shares[:-1, 0], "end": shares[:-1, 1], "none": shares[-1]}

"""The textbook's models and plain transformers, tuned: they read groups of like length.

`arrange` pads a batch on the host, before the clock starts. So no forward pass of these models
indexes with a mask or copies to the device.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.text import hub
from scripts.benchmarks import textbook
from scripts.benchmarks.textbook import padded, span_loss


class Group(NamedTuple):
    members: Tensor
    ids: Tensor  # (sequences, longest, ...)
    mask: Tensor
    lengths: np.ndarray


def _grouped(ids, lengths, count):
    """`count` groups, and where each word lies among all their padded words."""
    order, words = np.argsort(-lengths, kind="stable"), torch.arange(len(ids))
    firsts, groups, sources = lengths.cumsum() - lengths, [], []
    for members in np.array_split(order, min(count, len(order))):
        own = torch.cat([words[firsts[n] : firsts[n] + lengths[n]] for n in members])
        groups.append(
            Group(torch.tensor(members), *padded(ids[own], lengths[members]), lengths[members])
        )
        sources.append(own)
    real = torch.cat([group.mask.flatten() for group in groups]).nonzero()[:, 0]
    return groups, real[torch.cat(sources).argsort()]


def _joined(outputs, slots):
    """The groups' outputs as (questions, words of all a question's passages, ...)."""
    words = torch.cat([output.flatten(0, 1) for output in outputs])
    return words.index_select(0, slots.flatten()).unflatten(0, slots.shape)


class _WordReader:
    def arrange(self, batch, count):
        groups, slots = _grouped(batch["passage_words"], batch["passage_lengths"], count)
        return {
            "questions": padded(batch["question_words"], batch["question_lengths"]),
            "question_lengths": batch["question_lengths"],
            "groups": [g._replace(members=batch["passage_owners"][g.members]) for g in groups],
            "joined": padded(slots, batch["lengths"]),
            "span": batch["span"],
        }

    def forward(self, batch):
        (ids, asked), (slots, real) = batch["questions"], batch["joined"]
        u, outputs = self.question(self.embedding(ids), batch["question_lengths"]), []
        for owners, ids, mask, lengths in batch["groups"]:
            h = self.passage(self.embedding(ids), lengths)
            outputs.append(self.read(u[owners], asked[owners], h, mask, lengths))
        return span_loss(self.point(_joined(outputs, slots), real), real, batch["span"])


class Mixed(_WordReader, textbook.Mixed):
    def point(self, scores, mask):
        return scores


class MatchLSTM(_WordReader, textbook.MatchLSTM):
    def attended(self, layer, x, mask):
        query = layer(x)[:, None]
        keys = x[:, None].to(query.dtype)
        found = nn.functional.scaled_dot_product_attention(query, keys, keys, mask[:, None, None])
        return torch.cat([x, found[:, 0]], dim=-1)


class Stacked(textbook.Stacked):
    def arrange(self, batch, count):
        stated, lengths = batch["lengths"]
        statements, passages = batch["tokens"].split([stated.sum(), lengths.sum()])
        ids, _ = padded(statements, stated)
        return {
            "statements": ids,
            "stated": stated,
            "lasts": torch.tensor(np.arange(len(ids)) * ids.shape[1] + stated - 1),
            "groups": _grouped(passages, lengths, count)[0],
            "labels": batch["labels"],
        }

    def forward(self, batch):
        u, labels = (
            self.statement(self.embedding(batch["statements"]), batch["stated"]),
            batch["labels"],
        )
        right, left = u.chunk(2, dim=-1)
        query = torch.cat([right.flatten(0, 1)[batch["lasts"]], left[:, 0]], dim=-1)
        losses = (
            len(members) * self.loss(query[members], ids, mask, lengths, labels[members])
            for members, ids, mask, lengths in batch["groups"]
        )
        return sum(losses) / len(labels)


def _encode(network, group):
    ids, segments, _ = group.ids.unbind(-1)
    return network(input_ids=ids, token_type_ids=segments, attention_mask=group.mask)


class EncoderReader(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.network = hub.transformers().AutoModel.from_pretrained(encoder)
        self.network.pooler = None
        self.scores = nn.Linear(self.network.config.hidden_size, 2)

    def arrange(self, batch, count):
        groups, slots = _grouped(batch["tokens"], batch["token_lengths"], count)
        joined = padded(slots[batch["in_passage"]], batch["lengths"])
        return {"groups": groups, "joined": joined, "span": batch["span"]}

    def forward(self, batch):
        slots, real = batch["joined"]
        outputs = [self.scores(_encode(self.network, g).last_hidden_state) for g in batch["groups"]]
        return span_loss(_joined(outputs, slots), real, batch["span"])


class EncoderClassifier(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        kind = hub.transformers().AutoModelForSequenceClassification
        self.network = kind.from_pretrained(encoder, num_labels=3)

    def arrange(self, batch, count):
        groups, _ = _grouped(batch["tokens"], batch["token_lengths"], count)
        return {"groups": groups, "labels": batch["labels"][torch.cat([g.members for g in groups])]}

    def forward(self, batch):
        logits = torch.cat([_encode(self.network, group).logits for group in batch["groups"]])
        return nn.functional.cross_entropy(logits, batch["labels"])

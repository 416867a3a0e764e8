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


def _embedded(embedding, first, groups):
    """In one look-up, because each makes a gradient as large as the whole table."""
    ids = [first, *(group.ids for group in groups)]
    parts = embedding(torch.cat([i.flatten() for i in ids])).split([i.numel() for i in ids])
    return [part.unflatten(0, i.shape) for part, i in zip(parts, ids, strict=True)]


class _WordReader:
    alone = False

    def arrange(self, batch, count):
        groups, slots = _grouped(batch["passage_words"], batch["passage_lengths"], count)
        # What follows the passages' own layers reads a question's words. A CPU takes each alone.
        lengths, spans = batch["lengths"], batch["targets"].argmax(1)
        joined = [(*padded(slots, lengths), spans)]
        if self.alone and not torch.cuda.is_available():
            parts = enumerate(slots.split(lengths.tolist()))
            joined = [(*padded(own, lengths[[n]]), spans[[n]]) for n, own in parts]
        return {
            "questions": padded(batch["question_words"], batch["question_lengths"]),
            "question_lengths": batch["question_lengths"],
            "groups": [g._replace(members=batch["passage_owners"][g.members]) for g in groups],
            "joined": joined,
        }

    def forward(self, batch):
        (ids, asked), groups, joined = batch["questions"], batch["groups"], batch["joined"]
        question, *passages = _embedded(self.embedding, ids, groups)
        u, outputs = self.question(question, batch["question_lengths"]), []
        for words, (owners, _, mask, lengths) in zip(passages, groups, strict=True):
            h = self.passage(words, lengths)
            outputs.append(self.read(u[owners], asked[owners], h, mask, lengths))
        slots = torch.cat([own.flatten() for own, _, _ in joined])
        parts = _joined(outputs, slots).split([own.numel() for own, _, _ in joined])
        losses = (
            span_loss(self.point(part.unflatten(0, real.shape), real), real, spans)
            for part, (_, real, spans) in zip(parts, joined, strict=True)
        )
        return sum(losses) / len(joined)


class Mixed(_WordReader, textbook.Mixed):
    def point(self, scores, mask):
        return scores


class MatchLSTM(_WordReader, textbook.MatchLSTM):
    alone = True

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
        groups, labels = batch["groups"], batch["labels"]
        statements, *passages = _embedded(self.embedding, batch["statements"], groups)
        right, left = self.statement(statements, batch["stated"]).chunk(2, dim=-1)
        query = torch.cat([right.flatten(0, 1)[batch["lasts"]], left[:, 0]], dim=-1)
        losses = (
            len(members) * self.loss(query[members], words, mask, lengths, labels[members])
            for words, (members, _, mask, lengths) in zip(passages, groups, strict=True)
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
        return {"groups": groups, "joined": joined, "span": batch["targets"].argmax(1)}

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

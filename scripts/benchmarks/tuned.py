"""Our models in plain PyTorch and transformers, tuned: they read groups of like length.

`arrange` pads a batch on the host, before the clock starts. So no forward pass of these models
indexes with a mask or copies to the device.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils._pytree import tree_map_only

from mrc_dist.tasks.inputs.words import WordInputs
from mrc_dist.tasks.multidoc import schema as multidoc
from mrc_dist.tasks.opinion import schema as opinion
from mrc_dist.tasks.schema import Batch, Example, TextBatch
from mrc_dist.text import hub
from scripts.reader import Reader

Arranged = TypeVar("Arranged")


class Group(NamedTuple):
    members: Tensor
    ids: Tensor  # (sequences, longest, ...)
    mask: Tensor
    lengths: np.ndarray


class Joined(NamedTuple):
    """All the passages of each of some questions, end to end."""

    slots: Tensor  # (questions, words): where each lies among the groups' padded words
    mask: Tensor
    spans: Tensor


def padded(flat: Tensor, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    ids = pad_sequence(list(flat.split(lengths.tolist())), batch_first=True)
    return ids, (torch.arange(ids.shape[1]) < torch.tensor(lengths)[:, None]).to(ids.device)


def softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(~mask, -1e4).softmax(-1)


def span_loss(scores: Tensor, mask: Tensor, span: Tensor) -> Tensor:
    """`scores` is (questions, words of all a question's passages, 2)."""
    shares = scores.float().masked_fill(~mask[..., None], -1e4).log_softmax(1)
    return -shares.gather(1, span[:, None]).mean()


def _grouped(ids: Tensor, lengths: np.ndarray, count: int) -> tuple[list[Group], Tensor]:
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


def _gathered(outputs: list[Tensor], slots: Tensor) -> Tensor:
    """The groups' outputs for those words."""
    words = torch.cat([output.flatten(0, 1) for output in outputs])
    return words.index_select(0, slots.flatten()).unflatten(0, slots.shape)


def _embedded(embedding: nn.Embedding, first: Tensor, groups: list[Group]) -> list[Tensor]:
    """In one look-up, because each makes a gradient as large as the whole table."""
    ids = [first, *(group.ids for group in groups)]
    parts = embedding(torch.cat([i.flatten() for i in ids])).split([i.numel() for i in ids])
    return [part.unflatten(0, i.shape) for part, i in zip(parts, ids, strict=True)]


class LSTM(nn.Module):
    packs = False  # so it reads padding on its way back: wrong, but the usual quick way

    def __init__(self, inputs: int, hidden: int, both: bool = True) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True, bidirectional=both)

    def forward(self, words: Tensor, lengths: np.ndarray) -> Tensor:
        if not self.packs:
            return self.lstm(words)[0]
        packed = pack_padded_sequence(words, lengths.tolist(), True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class Baseline(nn.Module, Generic[Arranged]):
    """`forward` takes what `arrange` returns, and gives the loss."""

    def arrange(self, collated: Batch, count: int) -> Arranged:
        raise NotImplementedError

    def batch_of(self, reader: Reader, examples: Sequence[Example], groups: int) -> Arranged:
        """Padded, and on the model's device."""
        batch, weight = self.arrange(reader.collate(examples, 0), groups), next(self.parameters())
        return tree_map_only(Tensor, lambda tensor: tensor.to(weight.device), batch)


_Passages = tuple[Group, list[Group], list[Joined]]  # the first group is the questions


class _WordReader(Baseline[_Passages]):
    """`u` is the question's states, and `h` the passage's. `asked` and `mask` mark real words."""

    alone = False  # whether a CPU points into each question's words by themselves

    def __init__(self, settings: multidoc.MultidocModel, words: int, both: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, settings.embedding)
        self.question = LSTM(settings.embedding, settings.hidden, both)
        self.passage = LSTM(settings.embedding, settings.hidden, both)

    def arrange(self, collated: Batch, count: int) -> _Passages:
        batch = cast(multidoc.WordBatch[Tensor], collated)
        groups, slots = _grouped(batch["passage_words"], batch["passage_lengths"], count)
        groups = [g._replace(members=batch["passage_owners"][g.members]) for g in groups]
        lengths, spans = batch["lengths"], batch["targets"].argmax(1)
        joined = [Joined(*padded(slots, lengths), spans)]
        if self.alone and not torch.cuda.is_available():
            parts = enumerate(slots.split(lengths.tolist()))
            joined = [Joined(*padded(own, lengths[[n]]), spans[[n]]) for n, own in parts]
        asked = batch["question_lengths"]
        questions = Group(torch.arange(len(asked)), *padded(batch["question_words"], asked), asked)
        return questions, groups, joined

    def forward(self, batch: _Passages) -> Tensor:
        questions, groups, joined = batch
        question, *passages = _embedded(self.embedding, questions.ids, groups)
        u, outputs = self.question(question, questions.lengths), []
        for words, group in zip(passages, groups, strict=True):
            h, owners = self.passage(words, group.lengths), group.members
            outputs.append(self.read(u[owners], questions.mask[owners], h, group))
        slots = torch.cat([own.slots.flatten() for own in joined])
        parts = _gathered(outputs, slots).split([own.slots.numel() for own in joined])
        losses = [
            span_loss(self.point(part.unflatten(0, mask.shape), mask), mask, spans)
            for part, (_, mask, spans) in zip(parts, joined, strict=True)
        ]
        return torch.stack(losses).mean()

    def read(self, u: Tensor, asked: Tensor, h: Tensor, passages: Group) -> Tensor:
        raise NotImplementedError

    def point(self, x: Tensor, mask: Tensor) -> Tensor:
        return x


class Mixed(_WordReader):
    def __init__(self, settings: multidoc.MultidocModel, words: int) -> None:
        super().__init__(settings, words, both=True)
        self.d = d = settings.hidden
        self.query, self.key = nn.Linear(8 * d, d, bias=False), nn.Linear(8 * d, d, bias=False)
        self.starts, self.ends = LSTM(16 * d, d), LSTM(2 * d, d)
        self.start, self.end = nn.Linear(2 * d, 1), nn.Linear(2 * d, 1)

    def read(self, u: Tensor, asked: Tensor, h: Tensor, passages: Group) -> Tensor:
        _, _, mask, lengths = passages
        s = (h @ u.mT).masked_fill(~asked[:, None], -1e4)
        a = s.softmax(-1) @ u
        g = torch.cat([h, a, h * a, h * (softmax(s.amax(-1), mask)[:, None] @ h)], dim=-1)
        c = softmax(self.query(g) @ self.key(g).mT / self.d**0.5, mask[:, None]) @ g
        m = self.starts(torch.cat([g, c], dim=-1), lengths)
        return torch.cat([self.start(m), self.end(self.ends(m, lengths))], dim=-1)


class _Match(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.of_question, self.of_word, self.of_state = (nn.Linear(d, d) for _ in range(3))
        self.salience, self.cell = nn.Linear(d, 1), nn.LSTMCell(2 * d, d)

    def forward(self, words: Sequence[Tensor], u: Tensor, asked: Tensor) -> list[Tensor]:
        state = cell = torch.zeros_like(words[0])
        keys, states = self.of_question(u), []
        for word in words:
            g = (keys + (self.of_word(word) + self.of_state(state))[:, None]).tanh()
            attended = (softmax(self.salience(g)[..., 0], asked)[:, None] @ u)[:, 0]
            state, cell = self.cell(torch.cat([word, attended], dim=-1), (state, cell))
            states.append(state)
        return states


class MatchLSTM(_WordReader):
    alone = True

    def __init__(self, settings: multidoc.MultidocModel, words: int) -> None:
        super().__init__(settings, words, both=False)
        d = settings.hidden
        self.rightward, self.leftward = _Match(d), _Match(d)
        self.within, self.across = nn.Linear(2 * d, 2 * d), nn.Linear(4 * d, 4 * d)
        self.of_word, self.of_state = nn.Linear(8 * d, d), nn.Linear(d, d)
        self.score, self.cell = nn.Linear(d, 1), nn.LSTMCell(8 * d, d)

    def attended(self, layer: nn.Linear, x: Tensor, mask: Tensor) -> Tensor:
        query = layer(x)[:, None]
        keys = x[:, None].to(query.dtype)
        found = nn.functional.scaled_dot_product_attention(query, keys, keys, mask[:, None, None])
        return torch.cat([x, found[:, 0]], dim=-1)

    def read(self, u: Tensor, asked: Tensor, h: Tensor, passages: Group) -> Tensor:
        words = h.unbind(1)
        ways = self.rightward(words, u, asked), self.leftward(words[::-1], u, asked)[::-1]
        x = torch.cat([torch.stack(states, dim=1) for states in ways], dim=-1)
        return self.attended(self.within, x, passages.mask)

    def point(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attended(self.across, x, mask)
        keys = self.of_word(x)
        start = self.score(keys.tanh())
        state, _ = self.cell((softmax(start[..., 0], mask)[:, None] @ x)[:, 0])
        end = self.score((keys + self.of_state(state)[:, None]).tanh())
        return torch.cat([start, end], dim=-1)


class _Pairs(NamedTuple):
    statements: Tensor
    stated: np.ndarray  # their lengths
    lasts: Tensor  # where each ends, among all their padded words
    groups: list[Group]
    labels: Tensor


class Stacked(Baseline[_Pairs]):
    def __init__(self, settings: opinion.OpinionModel, words: int) -> None:
        super().__init__()
        d, widths = settings.hidden, [settings.embedding] + [2 * settings.hidden] * settings.layers
        self.embedding, self.dropout = nn.Embedding(words, widths[0]), nn.Dropout(settings.dropout)
        self.statement = LSTM(widths[0], d)
        self.layers = nn.ModuleList(LSTM(width, d) for width in widths[:-1])
        self.heads = nn.ModuleList(nn.Linear(2 * d, 3) for _ in self.layers)

    def arrange(self, collated: Batch, count: int) -> _Pairs:
        batch = cast(opinion.WordBatch[Tensor], collated)
        stated, lengths = batch["lengths"]
        statements, passages = batch["tokens"].split([stated.sum(), lengths.sum()])
        ids, _ = padded(statements, stated)
        lasts = torch.tensor(np.arange(len(ids)) * ids.shape[1] + stated - 1)
        return _Pairs(ids, stated, lasts, _grouped(passages, lengths, count)[0], _labels(collated))

    def forward(self, batch: _Pairs) -> Tensor:
        statements, *passages = _embedded(self.embedding, batch.statements, batch.groups)
        right, left = self.statement(statements, batch.stated).chunk(2, dim=-1)
        query = torch.cat([right.flatten(0, 1)[batch.lasts], left[:, 0]], dim=-1)
        losses = [
            self.loss(query[group.members], words, group, batch.labels[group.members])
            for words, group in zip(passages, batch.groups, strict=True)
        ]
        return torch.stack(losses).sum() / len(batch.labels)

    def loss(self, query: Tensor, x: Tensor, passages: Group, labels: Tensor) -> Tensor:
        """Summed over the layers and the examples."""
        losses = []
        for layer, head in zip(self.layers, self.heads, strict=True):
            x = layer(x, passages.lengths)
            gist = (softmax((x @ query[..., None])[..., 0], passages.mask)[:, None] @ x)[:, 0]
            logits = head(self.dropout(gist))
            losses.append(nn.functional.cross_entropy(logits, labels, reduction="sum"))
        return torch.stack(losses).sum()


def _labels(collated: Batch) -> Tensor:
    return cast(opinion.LabelledBatch[Tensor], collated)["labels"]


def _inputs(group: Group) -> dict[str, Tensor]:
    ids, segments, _ = group.ids.unbind(-1)
    return {"input_ids": ids, "token_type_ids": segments, "attention_mask": group.mask}


class EncoderReader(Baseline[tuple[list[Group], Joined]]):
    def __init__(self, encoder: str) -> None:
        super().__init__()
        self.network = hub.transformers().AutoModel.from_pretrained(encoder)
        self.network.pooler = None
        self.scores = nn.Linear(self.network.config.hidden_size, 2)

    def arrange(self, collated: Batch, count: int) -> tuple[list[Group], Joined]:
        batch = cast(multidoc.TokenBatch[Tensor], collated)
        groups, slots = _grouped(batch["tokens"], batch["token_lengths"], count)
        slots, mask = padded(slots[batch["in_passage"]], batch["lengths"])
        return groups, Joined(slots, mask, batch["targets"].argmax(1))

    def forward(self, batch: tuple[list[Group], Joined]) -> Tensor:
        groups, (slots, mask, spans) = batch
        outputs = [self.scores(self.network(**_inputs(g)).last_hidden_state) for g in groups]
        return span_loss(_gathered(outputs, slots), mask, spans)


class EncoderClassifier(Baseline[tuple[list[Group], Tensor]]):
    def __init__(self, encoder: str) -> None:
        super().__init__()
        kind = hub.transformers().AutoModelForSequenceClassification
        self.network = kind.from_pretrained(encoder, num_labels=3)

    def arrange(self, collated: Batch, count: int) -> tuple[list[Group], Tensor]:
        batch = cast(TextBatch[Tensor], collated)
        groups, _ = _grouped(batch["tokens"], batch["token_lengths"], count)
        return groups, _labels(collated)[torch.cat([group.members for group in groups])]

    def forward(self, batch: tuple[list[Group], Tensor]) -> Tensor:
        groups, labels = batch
        logits = torch.cat([self.network(**_inputs(group)).logits for group in groups])
        return nn.functional.cross_entropy(logits, labels)


def build(reader: Reader) -> Baseline:
    """The baseline of that reader's model."""
    settings, inputs = reader.config.model, reader.collator.inputs
    words = len(inputs.vocabulary) if isinstance(inputs, WordInputs) else 0
    match settings:
        case multidoc.MultidocModel(type="transformer", encoder=str(encoder)):
            return EncoderReader(encoder)
        case multidoc.MultidocModel(type="mixed"):
            return Mixed(settings, words)
        case multidoc.MultidocModel(type="match_lstm"):
            return MatchLSTM(settings, words)
        case opinion.OpinionModel(type="transformer", encoder=str(encoder)):
            return EncoderClassifier(encoder)
        case opinion.OpinionModel(type="stacked"):
            return Stacked(settings, words)
    raise ValueError(f"model.type={settings.type} has no baseline")

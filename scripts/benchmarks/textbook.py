"""The same models as one would first write them: torch.nn.LSTM on one padded batch."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def padded(flat, lengths):
    ids = pad_sequence(flat.split(lengths.tolist()), batch_first=True)
    return ids, (torch.arange(ids.shape[1]) < torch.tensor(lengths)[:, None]).to(ids.device)


def softmax(scores, mask):
    return scores.masked_fill(~mask, -1e4).softmax(-1)


class LSTM(nn.LSTM):
    """Unpacked it reads padding on its way back: wrong, but the usual quick way."""

    def __init__(self, inputs, hidden, packs, both=True):
        super().__init__(inputs, hidden, batch_first=True, bidirectional=both)
        self.packs = packs

    def forward(self, words, lengths):
        if not self.packs:
            return super().forward(words)[0]
        packed = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(super().forward(packed)[0], batch_first=True)[0]


def span_loss(scores, mask, span):
    """`scores` is (questions, words of all a question's passages, 2)."""
    shares = scores.float().masked_fill(~mask[..., None], -1e4).log_softmax(1)
    return -shares.gather(1, span[:, None]).mean()


class Reader(nn.Module):
    def __init__(self, settings, words, packs, both):
        super().__init__()
        self.embedding = nn.Embedding(words, settings.embedding)
        self.question = LSTM(settings.embedding, settings.hidden, packs, both)
        self.passage = LSTM(settings.embedding, settings.hidden, packs, both)

    def encode(self, batch):
        question, asked = padded(batch["question_words"], batch["question_lengths"])
        passage, mask = padded(batch["passage_words"], batch["passage_lengths"])
        u = self.question(self.embedding(question), batch["question_lengths"])
        h = self.passage(self.embedding(passage), batch["passage_lengths"])
        return u[batch["passage_owners"]], asked[batch["passage_owners"]], h, mask


class Mixed(Reader):
    def __init__(self, settings, words, packs):
        super().__init__(settings, words, packs, both=True)
        self.d = d = settings.hidden
        self.query, self.key = nn.Linear(8 * d, d, bias=False), nn.Linear(8 * d, d, bias=False)
        self.starts, self.ends = LSTM(16 * d, d, packs), LSTM(2 * d, d, packs)
        self.start, self.end = nn.Linear(2 * d, 1), nn.Linear(2 * d, 1)

    def forward(self, batch):
        u, asked, h, mask = self.encode(batch)
        scores = self.read(u, asked, h, mask, batch["passage_lengths"])
        return span_loss(*padded(scores[mask], batch["lengths"]), batch["targets"].argmax(1))

    def read(self, u, asked, h, mask, lengths):
        s = (h @ u.mT).masked_fill(~asked[:, None], -1e4)
        a = s.softmax(-1) @ u
        g = torch.cat([h, a, h * a, h * (softmax(s.amax(-1), mask)[:, None] @ h)], dim=-1)
        c = softmax(self.query(g) @ self.key(g).mT / self.d**0.5, mask[:, None]) @ g
        m = self.starts(torch.cat([g, c], dim=-1), lengths)
        return torch.cat([self.start(m), self.end(self.ends(m, lengths))], dim=-1)


class Match(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.of_question, self.of_word, self.of_state = (nn.Linear(d, d) for _ in range(3))
        self.salience, self.cell = nn.Linear(d, 1), nn.LSTMCell(2 * d, d)

    def forward(self, words, u, asked):
        state = cell = torch.zeros_like(words[0])
        keys, states = self.of_question(u), []
        for word in words:
            g = (keys + (self.of_word(word) + self.of_state(state))[:, None]).tanh()
            attended = (softmax(self.salience(g)[..., 0], asked)[:, None] @ u)[:, 0]
            state, cell = self.cell(torch.cat([word, attended], dim=-1), (state, cell))
            states.append(state)
        return states


class MatchLSTM(Reader):
    def __init__(self, settings, words, packs):
        super().__init__(settings, words, packs, both=False)
        d = settings.hidden
        self.rightward, self.leftward = Match(d), Match(d)
        self.within, self.across = nn.Linear(2 * d, 2 * d), nn.Linear(4 * d, 4 * d)
        self.of_word, self.of_state = nn.Linear(8 * d, d), nn.Linear(d, d)
        self.score, self.cell = nn.Linear(d, 1), nn.LSTMCell(8 * d, d)

    def forward(self, batch):
        u, asked, h, mask = self.encode(batch)
        x = self.read(u, asked, h, mask, batch["passage_lengths"])
        x, mask = padded(x[mask], batch["lengths"])
        return span_loss(self.point(x, mask), mask, batch["targets"].argmax(1))

    def attended(self, layer, x, mask):
        found = softmax(layer(x) @ x.mT / x.shape[-1] ** 0.5, mask[:, None]) @ x
        return torch.cat([x, found], dim=-1)

    def read(self, u, asked, h, mask, lengths):
        words = h.unbind(1)
        ways = self.rightward(words, u, asked), self.leftward(words[::-1], u, asked)[::-1]
        x = torch.cat([torch.stack(states, dim=1) for states in ways], dim=-1)
        return self.attended(self.within, x, mask)

    def point(self, x, mask):
        x = self.attended(self.across, x, mask)
        keys = self.of_word(x)
        start = self.score(keys.tanh())
        state, _ = self.cell((softmax(start[..., 0], mask)[:, None] @ x)[:, 0])
        end = self.score((keys + self.of_state(state)[:, None]).tanh())
        return torch.cat([start, end], dim=-1)


class Stacked(nn.Module):
    def __init__(self, settings, words, packs):
        super().__init__()
        d, widths = settings.hidden, [settings.embedding] + [2 * settings.hidden] * settings.layers
        self.embedding, self.dropout = nn.Embedding(words, widths[0]), nn.Dropout(settings.dropout)
        self.statement = LSTM(widths[0], d, packs)
        self.layers = nn.ModuleList(LSTM(width, d, packs) for width in widths[:-1])
        self.heads = nn.ModuleList(nn.Linear(2 * d, 3) for _ in self.layers)

    def forward(self, batch):
        stated, lengths = batch["lengths"]
        first, second = batch["tokens"].split([stated.sum(), lengths.sum()])
        u = self.statement(self.embedding(padded(first, stated)[0]), stated)
        right, left = u.chunk(2, dim=-1)
        query = torch.cat([right[range(len(u)), stated - 1], left[:, 0]], dim=-1)
        ids, mask = padded(second, lengths)
        return self.loss(query, self.embedding(ids), mask, lengths, batch["labels"])

    def loss(self, query, x, mask, lengths, labels):
        loss = 0
        for layer, head in zip(self.layers, self.heads, strict=True):
            x = layer(x, lengths)
            gist = (softmax((x @ query[..., None])[..., 0], mask)[:, None] @ x)[:, 0]
            loss += nn.functional.cross_entropy(head(self.dropout(gist)), labels)
        return loss

"""Search by meaning, and its fusion with the search by words."""

import threading
from collections.abc import Collection
from contextlib import nullcontext
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mrc_dist.documents.passages import Passage
from mrc_dist.retrieval.corpus import Corpus, Doing, silently
from mrc_dist.retrieval.reading import Cluster
from mrc_dist.retrieval.vectors import Vectors, similarities
from mrc_dist.retrieval.view import Hits, View, Weights

BY_WORDS = 100  # passages of the search by words that count in the fusion, at least
TO_LOGITS = 10  # turns a fused score into the scale of a reranker's
_BATCH = 256  # passages that are embedded and stored together


class Embedder(Protocol):
    """Its vectors have length 1. It is small when pickled."""

    name: str
    identity: str  # of its weights, which an export shares with the model that it was made from
    version: str  # of all that its vectors depend on
    word_weight: float  # the share of a fused score that BM25 gives
    model: Any  # what a cluster's workers load

    def of_passages(self, texts: list[str]) -> np.ndarray: ...

    def of_question(self, text: str) -> np.ndarray | None:
        """None if it cannot read it."""


def words_for_fusion(
    view: View, question: str, count: int = 0, without: Collection[str] = ()
) -> tuple[Weights, Hits]:
    weights = view.weights(question, by_characters=True)
    return weights, view.search(weights, max(BY_WORDS, count), without)


def fused(
    entries: np.ndarray, similar: np.ndarray, bm25: dict[int, float], word_weight: float, count: int
) -> dict[int, float]:
    """The scores of the best `count` entries, the best first.

    `entries` ascend, and have the cosines `similar`. Each kind of score counts as a share of its
    best, and a cosine by how far it lies above the mean. What has none is taken to be at the mean.
    """
    top = max(bm25.values(), default=1.0)
    scores = {entry: word_weight * score / top for entry, score in bm25.items()}
    if len(entries):
        mean, nearest = float(similar.mean()), min(count + len(bm25), len(entries))
        scale = (1 - word_weight) / max(float(similar.max()) - mean, 1e-6)
        asked = np.array([*bm25], np.int64)
        places = entries.searchsorted(asked).clip(max=len(entries) - 1)
        places = np.union1d(
            places[entries[places] == asked], similar.argpartition(-nearest)[-nearest:]
        )
        for entry, cosine in zip(entries[places].tolist(), similar[places].tolist(), strict=True):
            scores[entry] = scores.get(entry, 0.0) + scale * (cosine - mean)
    return dict(sorted(scores.items(), key=lambda one: (-one[1], one[0]))[:count])


class _Embedded(NamedTuple):
    """The vectors of a view's entries. A later view uses them until it has its own."""

    files: frozenset[int]
    entries: np.ndarray  # ascending
    values: np.ndarray
    scales: np.ndarray


class FusedSearch:
    def __init__(self, corpus: Corpus, embedder: Embedder) -> None:
        self.corpus, self.embedder = corpus, embedder
        self._stored = Vectors(corpus.index.folder, embedder.version)
        self._embedded: _Embedded | None = None
        self._updating = threading.Lock()

    @property
    def is_behind(self) -> bool:
        return not self._embedded or self._embedded.files != self.corpus.view.ids

    def within(self, part: Corpus) -> Self:
        """For a part of its corpus, with the same vectors."""
        narrowed = copy(self)
        narrowed.corpus = part
        return narrowed

    def update(self, doing: Doing = silently, cluster: Cluster | None = None) -> None:
        """Embed those passages of the corpus that this embedder has never seen."""
        with self._updating:
            while self.is_behind:  # again, if files changed meanwhile, or an erasure took vectors
                view = self.corpus.view
                values, scales = self._stored.of(view.rows["vector"])
                if not scales.all():
                    del values
                    self._embed(view, view.rows[scales == 0], doing, cluster)
                    values, scales = self._stored.of(view.rows["vector"])
                    self.corpus.index.erase_later_unless_it_has(view.ids)
                if scales.all():
                    self._embedded = _Embedded(view.ids, view.rows["entry"].copy(), values, scales)

    def _embed(self, view: View, rows: np.ndarray, doing: Doing, cluster: Cluster | None) -> None:
        batches, done = np.split(rows, range(_BATCH, len(rows), _BATCH)), 0
        found = (view.fetch(batch["entry"].tolist()).values() for batch in batches)
        texts = ([passage.titled for passage in passages] for passages in found)
        doing(f"embedding passages: 0 of {len(rows):,}")
        cluster = cluster if len(batches) > 1 else None
        with cluster.workers(self.embedder.model) if cluster else nullcontext(map) as spread:
            embedded = spread(self.embedder.of_passages, texts)
            for batch, vectors in zip(batches, embedded, strict=True):
                self._stored.add(batch["vector"], vectors)
                doing(f"embedding passages: {(done := done + len(batch)):,} of {len(rows):,}")

    def search(self, question: str, count: int, without: Collection[str] = ()) -> list[Passage]:
        view, embedded = self.corpus.view, self._embedded
        vector = self.embedder.of_question(question) if question.strip() else None
        if vector is None or not (embedded and len(embedded.entries)):
            return self.corpus.search(question, count, without)
        weights, by_words = words_for_fusion(view, question, count, without)
        entries, similar = embedded.entries, similarities(embedded.values, embedded.scales, vector)
        if without or embedded.files != view.ids:
            is_kept = np.isin(entries, view.rows["entry"]) & ~np.isin(
                entries, view.entries_of(without)
            )
            entries, similar = entries[is_kept], similar[is_kept]
        bm25 = {entry: passage.score for entry, passage in by_words.items()}
        scores = fused(entries, similar, bm25, self.embedder.word_weight, count)
        found = by_words | view.fetch(scores.keys() - by_words.keys(), weights)
        return [found[id]._replace(fused=score) for id, score in scores.items() if id in found]

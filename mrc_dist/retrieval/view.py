"""The part of the index that a corpus has, as it was at one moment, and its search by words.

tantivy finds the candidates. Their BM25 is computed here, from this part's counts alone, so that no
result depends on what else the index holds or has held.
"""

import math
import re
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice

import numpy as np
import tantivy
from tantivy import DocAddress, Occur, Query, Searcher

from mrc_dist.documents.passages import Passage
from mrc_dist.retrieval.engine import matching
from mrc_dist.retrieval.index import (
    MOST_TITLES,
    ROW,
    SCHEMA,
    Copy,
    File,
    Snapshot,
    folders_of,
    title_terms,
    with_id,
)
from mrc_dist.retrieval.terms import characters_of, is_chinese, misspelt_as, sought_by, stems

_K1, _B = 1.2, 0.75
_COMMON = 1e-6  # the weight of a term that half of the passages have
_CHARACTER = 0.6  # the share of its weight that a character within a question's word has
_SAMPLED = 500
_SPARE, _MOST_SPARE = 20, 2000  # candidates beyond those asked for: at first, and at most
_ROUNDING = 1.0001

Weights = Mapping[str, float]  # of a question's terms
Hits = dict[int, Passage]  # by entry, the best first


class View:
    def __init__(self, snapshot: Snapshot, files: Iterable[File]) -> None:
        self.snapshot, self._searcher = snapshot, snapshot.searcher
        self.files = {file.url: file for file in sorted(files, key=lambda file: file.url)}
        self.ids = frozenset(file.id for file in self.files.values())
        self._holders: dict[str, int] = {}  # how many entries have each term that was asked for
        self._stretch = 0.0  # our mean length over tantivy's, once it is known

    @cached_property
    def rows(self) -> np.ndarray:
        """That of each entry's first copy, in the order of their ids."""
        rows = self._rows_of(self.files)
        return rows[np.unique(rows["entry"], return_index=True)[1]]

    def entries_of(self, urls: Iterable[str]) -> np.ndarray:
        return self._rows_of(urls)["entry"]

    def weights(self, question: str, by_characters: bool = False) -> Weights:
        """A long word that no passage has is taken for a typing error."""
        words, shares = sought_by(question), defaultdict[str, float](float)
        for word, term in zip(words, stems(words), strict=True):
            if not self._count(term):
                known = (one for one in misspelt_as(word) if self._count(one))
                term = max(known, key=self._count, default=term)
            shares[term] += 1
        for character in characters_of(words) if by_characters else ():
            shares.setdefault(character, _CHARACTER)
        size, counts = len(self.rows), {term: self._count(term) for term in shares}
        return {
            term: shares[term] * max(math.log((size - count + 0.5) / (count + 0.5)), _COMMON)
            for term, count in counts.items()
            if count
        }

    def search(self, weights: Weights, count: int, without: Collection[str] = ()) -> Hits:
        """Common terms are slow to look for, and matter only if the others find too little."""
        telling = {term: weight for term, weight in weights.items() if weight > 100 * _COMMON}
        found = self._with_any(telling, weights, count, without)
        if len(found) < count and telling != weights:
            found = self._with_any(weights, weights, count, without)
        return dict(sorted(found.items(), key=lambda one: (-one[1].score, one[1][:2]))[:count])

    def fetch(self, entries: Iterable[int], weights: Mapping[str, float] = {}) -> Hits:
        """Those that it has, each as its first copy."""
        return self._scored(filter(None, (with_id(self._searcher, id) for id in entries)), weights)

    def copies(self, passage: Passage, most: int) -> tuple[list[Passage], int]:
        """The first `most` places that have this passage, and how many do in all."""
        entry = with_id(self._searcher, passage.entry)
        copies = [copy.passage for copy in self._copies(entry)] if entry else []
        return copies[:most] or [passage], len(copies) or 1  # none, once it has left the index

    def passages(self) -> list[Passage]:
        """All, with their copies, in the order of their files."""
        query = self._filter or Query.all_query()
        entries = map(self._searcher.doc, matching(self._searcher, query))
        passages = (copy.passage for entry in entries for copy in self._copies(entry))
        return sorted(passages, key=lambda passage: passage[:2])

    def sample(self, count: int) -> list[str]:
        return [one.text for one in self.fetch(self.rows["entry"][:count].tolist()).values()]

    @cached_property
    def chinese_share(self) -> float:
        """Of a sample of its passages."""
        texts = self.sample(_SAMPLED)
        return sum(map(is_chinese, texts)) / max(len(texts), 1)

    def _rows_of(self, urls: Iterable[str]) -> np.ndarray:
        return np.frombuffer(b"".join(self.files[u].rows for u in urls if u in self.files), ROW)

    def _copies(self, entry: tantivy.Document) -> Iterator[Copy]:
        return (copy for copy in Copy.all_of(entry) if copy.file in self.ids)

    @cached_property
    def _mean_length(self) -> float:
        return max(float(self.rows["length"].mean()), 1.0) if len(self.rows) else 1.0

    @cached_property
    def _filter(self) -> Query | None:
        """None if it has all files. A folder stands for its files if it has no others."""
        others = [file for id, file in self.snapshot.files.items() if id not in self.ids]
        if not others:
            return None
        mixed = {folder for file in others for folder in folders_of(file.url)}
        return _within(
            next((folder for folder in folders_of(url) if folder not in mixed), str(file.id))
            for url, file in self.files.items()
        )

    def _filtered(self, query: Query, without: Collection[str] = ()) -> Query:
        if self._filter:
            query = query.and_must_match(self._filter)
        if left_out := [str(self.files[url].id) for url in without if url in self.files]:
            query = query.and_must_not_match(_within(left_out))
        return query

    @cached_property
    def _retitled(self) -> dict[str, dict[int, int]]:
        """By term, the entries that have it (1) or lack it (-1), unlike what tantivy has.

        The index has the titles of an entry's first copies, which may lie in other folders.
        """
        others = (file.rows for id, file in self.snapshot.files.items() if id not in self.ids)
        theirs, changes = (
            np.frombuffer(b"".join(others), ROW),
            defaultdict[str, dict[int, int]](dict),
        )
        if not (len(theirs) and len(self.rows)):
            return {}
        ours = self.rows[
            self.rows["entry"].searchsorted(theirs["entry"]).clip(max=len(self.rows) - 1)
        ]
        differ = (ours["entry"] == theirs["entry"]) & (ours["titles"] != theirs["titles"])
        for id in set(theirs["entry"][differ].tolist()):
            entry = with_id(self._searcher, id)
            assert entry
            own, indexed = ({*terms.split()} for terms in entry["terms"])
            titles = {*title_terms(islice(self._copies(entry), MOST_TITLES)).split()}
            for term in (titles ^ indexed) - own:
                changes[term][id] = 1 if term in titles else -1
        return dict(changes)

    def _count(self, term: str) -> int:
        change = sum(self._retitled.get(term, {}).values())
        if term not in self._holders:
            if not self._searcher.doc_freq("terms", term):
                return change
            found = self._searcher.search(self._filtered(_having(term)), 1)
            self._holders[term] = found.count  # type: ignore[attr-defined]
        return self._holders[term] + change

    def _with_any(
        self, terms: Weights, weights: Weights, count: int, without: Collection[str]
    ) -> Hits:
        """Entries with any of the terms, among which are the best `count` by all the `weights`."""
        retitled = {id for term in terms for id in self._retitled.get(term, {})}
        found = self.fetch(retitled - {*self.entries_of(without).tolist()}, weights)
        best = sorted(passage.score for passage in found.values())
        of_others = (_K1 + 1) * sum(weights[term] for term in weights.keys() - terms.keys())
        for most, address in self._candidates(terms, count, without):
            if len(best) >= count and most + of_others < best[-count]:
                break
            for id, passage in self._scored([self._searcher.doc(address)], weights).items():
                if found.setdefault(id, passage) is passage:
                    insort(best, passage.score)
        return {id: passage for id, passage in found.items() if passage.score}

    def _candidates(
        self, weights: Weights, count: int, without: Collection[str]
    ) -> Iterator[tuple[float, DocAddress]]:
        """In tantivy's order, each with the most that it or a later one can score here."""
        searcher, clauses = self._searcher, []
        for term, weight in weights.items():
            if holders := min(searcher.doc_freq("terms", term), searcher.num_docs):
                rarity = math.log((searcher.num_docs + 1) / (holders + 0.5))  # tantivy's own
                clauses.append((Occur.Should, Query.boost_query(_having(term), weight / rarity)))
                self._stretch = self._stretch or self._mean_length / _mean_length_in(searcher, term)
        query = self._filtered(Query.boolean_query(clauses), without)
        for limit in (2 * count + _SPARE, count + _MOST_SPARE) if clauses else ():
            hits = searcher.search(query, limit, False).hits
            yield from ((score * max(self._stretch, 1) * _ROUNDING, at) for score, at in hits)
            if len(hits) < limit:
                return

    def _scored(self, entries: Iterable[tantivy.Document], weights: Weights) -> Hits:
        scored = {}
        for entry in entries:
            if copies := list(islice(self._copies(entry), MOST_TITLES)):
                terms = f"{entry['terms'][0]} {title_terms(copies)}".split()
                damping = _K1 * (1 - _B + _B * len(terms) / self._mean_length)
                times = Counter(filter(weights.__contains__, terms))
                score = math.fsum(
                    weights[t] * n * (_K1 + 1) / (n + damping) for t, n in times.items()
                )
                scored[entry["id"][0]] = copies[0].passage._replace(score=score)
        return scored


def _having(term: str) -> Query:
    return Query.term_query(SCHEMA, "terms", term, "freq")


def _mean_length_in(searcher: Searcher, term: str) -> float:
    """tantivy tells it only in explaining a score. A term of deleted entries has none."""
    for _, address in searcher.search(_having(term), 1, False).hits:
        explained = _having(term).explain(searcher, address).to_json()
        return float(re.findall(r'"value": *([^,]+),\s*"description": *"avgdl', explained)[0])
    return math.inf


def _within(places: Iterable[str]) -> Query:
    first, *others = sorted(set(places)) or [""]
    if others:
        return Query.const_score_query(Query.term_set_query(SCHEMA, "within", [first, *others]), 0)
    return Query.const_score_query(Query.term_query(SCHEMA, "within", first, "basic"), 0)

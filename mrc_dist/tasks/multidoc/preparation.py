from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrc_dist.formats import squad
from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.multidoc import formats, yesno
from mrc_dist.tasks.multidoc.features import word_features
from mrc_dist.tasks.multidoc.labels import Label, best_label
from mrc_dist.tasks.multidoc.passages import (
    Page,
    Passage,
    best_recall,
    choose,
    joined,
    reconstructed,
)
from mrc_dist.tasks.multidoc.settings import TaskConfig
from mrc_dist.tasks.protocol import Map, Preparer
from mrc_dist.tasks.spans import CUT_OFF, NOT_CHOSEN
from mrc_dist.tasks.words import (
    SEGMENTER_KEYS,
    VECTOR_KEYS,
    make_word_assets,
    segmenter_for,
)
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.tokenizer import TokenSegmenter

_ENOUGH, _FOUND = 0.8, 0.5  # word F1


def segmenter_of(config: TaskConfig, assets: Path | None) -> Segmenter | TokenSegmenter:
    if config.model.uses_encoder:
        return TokenSegmenter(encoders.pieces_for(config.model, assets), config.data.clean)
    return segmenter_for(config.data, assets)


class TaskPreparer(Preparer):
    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        self.data = config.data
        self.model = config.model
        self.retrieves = config.data.max_documents
        self.segmenter = segmenter_of(config, assets)

    def records(self, url: str, encoding: str) -> Iterator[Record]:
        return squad.records(url, encoding, self.data.columns)

    def passage_fields(self, texts: list[str]) -> dict[str, Any]:
        return {"documents": texts}

    def origin(self, url: str) -> str:
        return formats.source_of(url)

    def example_keys(self, training: bool) -> list[str]:
        limits = ["data.max_documents", "data.passage_words", "data.question_words"]
        way = "data.train_passages" if training else "data.dev_passages"
        if self.model.uses_encoder:
            return ["model.encoder", "data.clean", *limits, way]
        return [*SEGMENTER_KEYS, *limits, way, "model.features"]

    def asset_keys(self) -> list[str]:
        return ["data.train", *(["model.encoder"] if self.model.uses_encoder else VECTOR_KEYS)]

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        question, marked = formats.read_question(record, counts if training else Counter())
        if len(question.documents) > self.data.max_documents:
            counts["cut: more documents than data.max_documents"] += 1
        documents = question.documents[: self.data.max_documents]
        pages = [Page(number, page, self.segmenter) for number, page in enumerate(documents)]
        asked = self.segmenter(question.question).words[: self.data.question_words]
        if training:
            return self._training_examples(question, asked, pages, marked, counts)

        passages = self._choose(self.data.dev_passages, pages, asked, question.source)
        self._count_cut(passages, counts)
        positions = joined(passages).positions
        if not len(positions):
            counts["answered with nothing: no text to read"] += 1
        texts = {
            f"{document} {paragraph}": pages[document].text(paragraph)
            for document, paragraph in np.unique(positions[:, :2], axis=0).tolist()
        }
        return [
            self._example(question, asked, passages)
            | {"type": question.question_type}
            | self._within_reach(question, pages, passages)
            | {"positions": positions, "texts": texts, "reference": question.reference()}
        ]

    def _within_reach(
        self, question: formats.Question, pages: list[Page], passages: list[Passage]
    ) -> Example:
        """For the audit and the report alone: the best span of the passages, and what they lost."""
        answers = [self.segmenter(answer).words for answer in question.answers]
        if not any(answers):
            return {}
        oracle, size, lost = "", 0, None
        if reached := best_label([passage.words for passage in passages], answers):
            rows = passages[reached.passage].positions[reached.start : reached.end + 1].tolist()
            oracle, size = "".join(pages[d].text(p)[a:b] for d, p, a, b, _ in rows), len(rows)
        if not reached or reached.f1 < _ENOUGH:
            paragraphs = [best_recall(page, answers) for page in pages]
            gold = best_label([paragraph.words for paragraph in paragraphs], answers)
            if not gold or gold.f1 < _FOUND:
                lost = "no span of any document is near the answer"
            elif not reached or reached.f1 < _ENOUGH * gold.f1:
                read = passages[gold.passage].positions[:, 1]
                lost = CUT_OFF if paragraphs[gold.passage].positions[0, 1] in read else NOT_CHOSEN
        return {"oracle": {"answer": oracle}, "oracle_words": size, "lost": lost}

    def _training_examples(
        self,
        question: formats.Question,
        asked: list[str],
        pages: list[Page],
        marked: tuple[int, int] | None,
        counts: Counter[str],
    ) -> list[Example]:
        answers = [self.segmenter(answer).words for answer in question.answers]
        if not any(answers):
            counts["dropped: no answer"] += 1
            return []
        if self.data.train_passages == "gold":
            passages = [best_recall(page, answers) for page in pages]
        elif self.data.train_passages == "sorted_by_answer":
            passages = [reconstructed(p, answers).cut(0, self.data.passage_words) for p in pages]
        else:
            passages = self._choose(self.data.train_passages, pages, asked, question.source)
        self._count_cut(passages, counts)
        label = _marked_label(passages[0], marked) if marked else _label(pages, passages, answers)
        if label is None:
            counts["dropped: the chosen passages do not hold the answer"] += 1
            return []

        limit = self.data.passage_words
        if label.end - label.start >= limit:
            counts["cut: answer longer than data.passage_words"] += 1
            label = label._replace(end=label.start + limit - 1)
        # A gold paragraph may be longer than a passage; it is then cut around its answer.
        first = 0 if label.end < limit else (label.start + label.end + 2 - limit) // 2
        passages = [
            passage.cut(first, first + limit) if number == label.passage else passage.cut(0, limit)
            for number, passage in enumerate(passages)
        ]
        shift = sum(len(passage.words) for passage in passages[: label.passage]) - first
        counts["mean: word F1 of the span label, in %"] += round(100 * label.f1)
        if len(pages) > 1:
            counts[f"label: in document {label.passage + 1}"] += 1
        opinions = [
            (" ".join(words), opinion)
            for words, opinion in zip(answers, question.yesno_answers, strict=False)
            if words and opinion in yesno.LABELS
        ]
        span = [label.start + shift, label.end + shift]
        return [self._example(question, asked, passages) | {"span": span, "opinions": opinions}]

    def _count_cut(self, passages: list[Passage], counts: Counter[str]) -> None:
        if any(len(passage.words) >= self.data.passage_words for passage in passages):
            counts["cut: a passage reaches data.passage_words"] += 1

    def _choose(self, way: str, pages: list[Page], asked: list[str], source: str) -> list[Passage]:
        return [choose(way, page, asked, source, self.data.passage_words) for page in pages]

    def _example(
        self, question: formats.Question, asked: list[str], passages: list[Passage]
    ) -> Example:
        read = [passage.words for passage in passages if passage.words]
        example: Example = {
            "id": question.question_id,
            "question_text": question.question,
            "length": sum(map(len, read)),
            "question": " ".join(asked),
            "passages": [" ".join(words) for words in read],
        }
        if self.model.features and not self.model.uses_encoder:
            example["features"] = word_features(self.model.features, read, asked)
        return example

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        if self.model.uses_encoder:
            notes = encoders.make_assets(self.model, folder)
        else:
            sentences = partial(_sentences, train)
            notes = make_word_assets(sentences, self.data, self.model.embedding, folder, map)
        opinions = [opinion for example in train for opinion in example["opinions"]]
        yesno.fit_classifier(opinions, folder)
        return notes | {"yes/no classifier": f"{len(opinions):,} labelled answers"}


def _sentences(examples: Iterable[Example]) -> Iterator[str]:
    for example in examples:
        yield from (example["question"], *example["passages"])


def _label(pages: list[Page], passages: list[Passage], answers: list[list[str]]) -> Label | None:
    selected = [page.document.is_selected for page in pages]
    searched = [
        passage.words if chosen or not any(selected) else []
        for passage, chosen in zip(passages, selected, strict=True)
    ]
    return best_label(searched, answers)


def _marked_label(passage: Passage, marked: tuple[int, int]) -> Label | None:
    """None too if sorting has torn the answer apart."""
    starts, ends = passage.positions[:, 2:4].T
    inside = np.flatnonzero((ends > marked[0]) & (starts < marked[1]))
    if not len(inside) or inside[-1] - inside[0] >= len(inside):
        return None
    return Label(0, int(inside[0]), int(inside[-1]), 1.0)

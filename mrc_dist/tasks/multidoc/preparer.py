import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.locating import MOST_ANSWERS, locate_answer
from mrc_dist.formats.records import Record
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.multidoc import yesno
from mrc_dist.tasks.multidoc.assets import LabelAssets, inherit
from mrc_dist.tasks.multidoc.auditing import add_ceilings
from mrc_dist.tasks.multidoc.features import Segmented, word_features
from mrc_dist.tasks.multidoc.formats import Marked, Question, read_question
from mrc_dist.tasks.multidoc.labels import SpanLabel, best_label, good_labels
from mrc_dist.tasks.multidoc.passages import (
    Excerpt,
    Page,
    best_recall,
    choose,
    joined,
    reconstructed,
)
from mrc_dist.tasks.multidoc.positions import DOCUMENT, END, PARAGRAPH, START, word_offsets
from mrc_dist.tasks.multidoc.schema import (
    MultidocEval,
    MultidocReference,
    MultidocTrain,
    Passages,
    TaskConfig,
)
from mrc_dist.tasks.multidoc.scorer import by_rule
from mrc_dist.tasks.schema import Compute, Probabilities
from mrc_dist.tasks.soft_labels import NOTHING_TAUGHT, TEACHER_ALONE, on_tokens

_NOT_HELD = "dropped: the chosen passages do not hold the answer"
_NEEDS_HEAD = "dropped: the answer is only a yes or a no, which model.yesno_head=true learns"
_LABEL_F1 = "mean: word F1 of the label, in %"
_LEAST_TAUGHT = 0.5  # of the teacher's probability, in the passages of an unlabelled question


@final
class MultidocPreparer(Preparer[TaskConfig, MultidocTrain, MultidocEval]):
    vocabulary_keys = ()  # examples hold their words
    teachers = ("multidoc", "extractive")

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        super().__init__(config, assets)
        self.segmenter = self.inputs.segmenter
        self.has_features = "features" in config.model.declared_keys
        self._audits = assets is None  # a loaded model only answers

    def example_keys(self, training: bool) -> list[str]:
        keys = ["data.max_documents", "data.passage_words", "data.question_words"]
        if training:
            keys += ["data.train_passages", "data.labels"]
        if not training or self.config.distils or self.config.model.yesno_head:
            keys.append("data.dev_passages")
        if self.has_features:
            keys.append("model.features")
        return [*keys, "model.yesno_head", *self.inputs.segmenter_keys]

    def train_examples(self, record: Record, counts: Counter[str]) -> list[MultidocTrain]:
        question, marked = read_question(record, counts)
        documents = _Documents(self, question, counts, is_cut=True)
        answers = documents.answers()
        if record.teacher and (record.unlabelled or not any(answers)):
            return documents.taught(record.teacher)
        if not ((reference := question.reference()) and any(answers)):
            counts["dropped: no answer"] += 1
            return []
        data, has_head, pages = self.config.data, self.config.model.yesno_head, documents.pages
        if has_head and yesno.is_bare(reference):
            return documents.without_span(reference)
        if data.train_passages == "gold":
            passages = best_recall(pages, answers)
        elif data.train_passages == "sorted_by_answer":
            passages = [reconstructed(page, answers).cut(0, data.passage_words) for page in pages]
        else:
            passages = documents.choose(data.train_passages)
        searched = _searched(pages, passages)
        label = _marked_label(passages[0], marked) if marked else best_label(searched, answers)
        if label is None and has_head and yesno.labels_of(reference):
            return documents.without_span(reference)
        documents.count_cut(passages)
        if label is None:
            counts[_NEEDS_HEAD if yesno.is_bare(reference) else _NOT_HELD] += 1
            return []

        passages, label = _cut_around(passages, label, data.passage_words, counts)
        counts[_LABEL_F1] += round(100 * label.f1)
        if len(pages) > 1:
            counts[f"label: in document {label.passage + 1}"] += 1
        firsts = [0, *accumulate(len(passage.words) for passage in passages)]
        example = documents.train_example(passages, yesno.head_targets(reference))
        example["span"] = [firsts[label.passage] + label.start, firsts[label.passage] + label.end]
        example["opinions"] = [
            (" ".join(answer), opinion)
            for answer, opinion in zip(answers, question.yesno_answers, strict=False)
            if answer and opinion in yesno.LABELS
        ]
        if data.labels == "all" and not (marked and marked.is_stated):
            good = good_labels(_searched(pages, passages), answers, label.f1)
            example["spans"] = [(firsts[n] + a, firsts[n] + b, f1) for n, a, b, f1 in good]
            if len(good) > 1:
                counts["label: several spans match an answer well"] += 1
        if record.teacher:
            example["teacher"] = on_tokens(record.teacher, word_offsets(joined(passages).positions))
        return [example]

    def eval_example(self, record: Record, counts: Counter[str]) -> MultidocEval:
        question, marked = read_question(record, Counter())
        documents = _Documents(self, question, counts, question.is_cut)
        passages = documents.as_tested()
        positions = joined(passages).positions
        if not len(positions):
            counts["answered with nothing: no text to read"] += 1
        read = np.unique(positions[:, [DOCUMENT, PARAGRAPH]], axis=0).tolist()
        example: MultidocEval = {
            **documents.example(passages),
            "type": question.question_type,
            "positions": positions,
            "texts": {f"{page} {n}": documents.pages[page].text(n) for page, n in read},
            "reference": (reference := question.reference()),
        }
        if reference and self._audits:
            example["rule"] = by_rule(question)
            add_ceilings(example, reference, documents.every_page, passages, marked)
            if self.config.model.yesno_head and yesno.is_bare(reference):
                example["oracle"]["answer"] = max(reference["answers"], key=len)
        return example

    def passages(self, example: MultidocEval) -> list[str]:
        return list(example["texts"].values())

    def sentences(self, train: Iterable[MultidocTrain]) -> Iterator[str]:
        for example in train:
            yield from (example["question"], *example["passages"])

    def asset_keys(self) -> list[str]:
        """Every model has a yes/no classifier, which the examples decide."""
        return ["data.train", "model.rank_prior", *super().asset_keys()]

    def make_assets(
        self, train: Iterable[MultidocTrain], folder: Path, compute: Compute
    ) -> dict[str, str]:
        labels = LabelAssets(self.config.model)
        one_pass = map(labels.add, train)
        notes = super().make_assets(one_pass, folder, compute)
        deque(one_pass, maxlen=0)  # an encoder's assets read none of it
        return notes | labels.save(folder)

    def inherit_assets(self, model: Path, folder: Path) -> None:
        inherit(model, folder)


class _Documents:
    """One question's documents as a model reads them: to their ends, unless `is_cut`."""

    def __init__(
        self, preparer: MultidocPreparer, question: Question, counts: Counter[str], is_cut: bool
    ) -> None:
        self._preparer, self._question, self._counts = preparer, question, counts
        self._data = data = preparer.config.data
        self._asked = preparer.segmenter(question.question)
        self._kept = self._asked.asking(question.question, data.question_words)
        # Sorting puts the best sentences first, so the others may always be cut off.
        self._limit = data.passage_words if is_cut or data.dev_passages == "sorted" else sys.maxsize
        documents = enumerate(question.documents)
        self.every_page = [Page(number, one, preparer.segmenter) for number, one in documents]
        self.pages = self.every_page[: data.max_documents if is_cut else None]
        if len(self.pages) < len(self.every_page):
            counts["cut: more documents than data.max_documents"] += 1

    def answers(self) -> list[list[str]]:
        text = "\n".join(paragraph for page in self.pages for paragraph in page.document.paragraphs)
        answers = self._question.answers[:MOST_ANSWERS]
        return [self._preparer.segmenter(_as_written(answer, text)).words for answer in answers]

    def choose(self, strategy: str) -> list[Excerpt]:
        words, source = self._asked.at(self._kept), self._question.source
        return [choose(strategy, page, words, source, self._limit) for page in self.pages]

    def as_tested(self) -> list[Excerpt]:
        passages = self.choose(self._data.dev_passages)
        self.count_cut(passages)
        return passages

    def count_cut(self, passages: list[Excerpt]) -> None:
        if any(len(passage.words) >= self._limit for passage in passages):
            self._counts["cut: a passage reaches data.passage_words"] += 1

    def example(self, passages: list[Excerpt]) -> Passages:
        question, settings = self._question, self._preparer.config.model
        read = [
            (page, piece)
            for page, passage in zip(self.pages, passages, strict=True)
            for piece in page.pieces(passage, self._data.passage_words)
            if piece.words
        ]
        words, pieces = self._asked.at(self._kept), [piece for _, piece in read]
        example: Passages = {
            "id": question.question_id,
            "question_text": question.question,
            "length": sum(len(passage.words) for passage in passages),
            "question": " ".join(words),
            "passages": [" ".join(piece.words) for piece in pieces],
            "ranks": [page.number for page, _ in read],
        }
        if self._preparer.has_features and settings.features:
            if settings.uses_encoder:  # its words are ids, and features compare characters
                offsets = self._asked.offsets[self._kept].tolist()
                words = [question.question[start:end].strip().lower() for start, end in offsets]
                pieces = [page.in_letters(piece) for page, piece in read]
            titles = [page.document.title for page, _ in read]
            asked = Segmented(words, question.question_type, pieces, titles)
            example["features"] = word_features(settings.features, asked)
        return example

    def train_example(self, passages: list[Excerpt], targets: list[float]) -> MultidocTrain:
        """As yet without a span."""
        read = self.example(passages)
        selected = [self.pages[rank].document.is_selected for rank in read["ranks"]]
        return {**read, "span": [], "opinions": [], "selected": selected, "yesno": targets}

    def without_span(self, reference: MultidocReference) -> list[MultidocTrain]:
        """Only the yes/no head learns from it."""
        example = self.train_example(self.as_tested(), yesno.head_targets(reference))
        if not example["length"]:
            self._counts["dropped: no text to read"] += 1
            return []
        self._counts["label: yes or no, without a span"] += 1
        if yesno.is_bare(reference):
            self._counts[_LABEL_F1] += 100
            example["bare"] = next(filter(None, map(str.strip, reference["answers"])))
        return [example]

    def taught(self, teacher: Probabilities) -> list[MultidocTrain]:
        """Labelled by the teacher alone."""
        passages = self.as_tested()
        soft = on_tokens(teacher, word_offsets(joined(passages).positions))
        if soft.sum(0).min() < _LEAST_TAUGHT:
            self._counts[NOTHING_TAUGHT] += 1
            return []
        self._counts[TEACHER_ALONE] += 1
        targets = teacher["yesno"].tolist() if "yesno" in teacher else yesno.NO_TARGETS
        example = self.train_example(passages, targets)
        return [{**example, "span": soft.argmax(0).tolist(), "teacher": soft, "unlabelled": True}]


def _as_written(answer: str, text: str) -> str:
    """The answer as `text` spells it, since other spacing, width or form would give other words."""
    span = None if answer in text else locate_answer(text, [(answer, None)], Counter())
    return text[span[0] : span[1]] if span else answer


def _searched(pages: list[Page], passages: list[Excerpt]) -> list[list[str]]:
    """Where the file marks documents as selected, only those are searched for labels."""
    selected = [page.document.is_selected for page in pages]
    return [
        passage.words if chosen or not any(selected) else []
        for passage, chosen in zip(passages, selected, strict=True)
    ]


def _cut_around(
    passages: list[Excerpt], label: SpanLabel, limit: int, counts: Counter[str]
) -> tuple[list[Excerpt], SpanLabel]:
    """A gold paragraph may be longer than a passage; it is then cut around its answer."""
    if label.end - label.start >= limit:
        counts["cut: answer longer than data.passage_words"] += 1
        label = label._replace(end=label.start + limit - 1)
    first = 0 if label.end < limit else (label.start + label.end + 2 - limit) // 2
    passages = [
        passage.cut(first, first + limit) if number == label.passage else passage.cut(0, limit)
        for number, passage in enumerate(passages)
    ]
    return passages, label._replace(start=label.start - first, end=label.end - first)


def _marked_label(passage: Excerpt, marked: Marked) -> SpanLabel | None:
    """None too if sorting the sentences has split the answer."""
    starts, ends = passage.positions[:, [START, END]].T
    inside = np.flatnonzero((ends > marked.start) & (starts < marked.end))
    if not len(inside) or inside[-1] - inside[0] >= len(inside):
        return None
    return SpanLabel(0, int(inside[0]), int(inside[-1]), 1.0)

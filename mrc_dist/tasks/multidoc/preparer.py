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
from mrc_dist.tasks.multidoc.features import Asked, word_features
from mrc_dist.tasks.multidoc.formats import Marked, Question, read_question
from mrc_dist.tasks.multidoc.labels import Label, best_label, good_labels
from mrc_dist.tasks.multidoc.passages import (
    Page,
    Passage,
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

Words = list[str]


@final
class MultidocPreparer(Preparer[TaskConfig, MultidocTrain, MultidocEval]):
    vocabulary_keys = ()  # examples hold their words
    teachers = ("multidoc", "extractive")

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        super().__init__(config, assets)
        self.data = config.data
        self.segmenter = self.inputs.segmenter
        self.has_features = "features" in config.model.declared_keys
        self.has_head = config.model.yesno_head
        self._audits = assets is None  # a loaded model only answers

    def example_keys(self, training: bool) -> list[str]:
        keys = ["data.max_documents", "data.passage_words", "data.question_words"]
        if training:
            keys += ["data.train_passages", "data.labels"]
        if not training or self.config.distils or self.has_head:
            keys.append("data.dev_passages")
        if self.has_features:
            keys.append("model.features")
        return [*keys, "model.yesno_head", *self.inputs.segmenter_keys]

    def train_examples(self, record: Record, counts: Counter[str]) -> list[MultidocTrain]:
        question, marked = read_question(record, counts)
        pages, reference = self._pages(question, counts), question.reference()
        answers = self._answers(question, pages)
        if record.teacher and (record.unlabelled or not any(answers)):
            return self._unlabelled(question, pages, record.teacher, counts)
        if not (reference and any(answers)):
            counts["dropped: no answer"] += 1
            return []
        if self.has_head and yesno.is_bare(reference):
            return self._without_span(question, pages, reference, counts)
        limit = self.data.passage_words
        if self.data.train_passages == "gold":
            passages = best_recall(pages, answers)
        elif self.data.train_passages == "sorted_by_answer":
            passages = [reconstructed(page, answers).cut(0, limit) for page in pages]
        else:
            passages = self._choose(self.data.train_passages, question, pages)
        searched = _searched(pages, passages)
        label = _marked_label(passages[0], marked) if marked else best_label(searched, answers)
        if label is None and self.has_head and yesno.labels_of(reference):
            return self._without_span(question, pages, reference, counts)
        self._count_cut(passages, counts)
        if label is None:
            counts[_NEEDS_HEAD if yesno.is_bare(reference) else _NOT_HELD] += 1
            return []

        passages, label = _cut_around(passages, label, limit, counts)
        counts[_LABEL_F1] += round(100 * label.f1)
        if len(pages) > 1:
            counts[f"label: in document {label.passage + 1}"] += 1
        firsts = [0, *accumulate(len(passage.words) for passage in passages)]
        example = self._train_example(question, pages, passages, yesno.head_targets(reference))
        example["span"] = [firsts[label.passage] + label.start, firsts[label.passage] + label.end]
        example["opinions"] = [
            (" ".join(answer), opinion)
            for answer, opinion in zip(answers, question.yesno_answers, strict=False)
            if answer and opinion in yesno.LABELS
        ]
        if self.data.labels == "all" and not (marked and marked.is_stated):
            good = good_labels(_searched(pages, passages), answers, label.f1)
            example["spans"] = [(firsts[n] + a, firsts[n] + b, f1) for n, a, b, f1 in good]
            if len(good) > 1:
                counts["label: several spans match an answer well"] += 1
        if record.teacher:
            example["teacher"] = on_tokens(record.teacher, word_offsets(joined(passages).positions))
        return [example]

    def _without_span(
        self,
        question: Question,
        pages: list[Page],
        reference: MultidocReference,
        counts: Counter[str],
    ) -> list[MultidocTrain]:
        """Only the yes/no head learns from it."""
        passages = self._as_tested(question, pages, counts)
        example = self._train_example(question, pages, passages, yesno.head_targets(reference))
        if not example["length"]:
            counts["dropped: no text to read"] += 1
            return []
        counts["label: yes or no, without a span"] += 1
        if yesno.is_bare(reference):
            counts[_LABEL_F1] += 100
            example["bare"] = next(filter(None, map(str.strip, reference["answers"])))
        return [example]

    def _unlabelled(
        self, question: Question, pages: list[Page], teacher: Probabilities, counts: Counter[str]
    ) -> list[MultidocTrain]:
        passages = self._as_tested(question, pages, counts)
        soft = on_tokens(teacher, word_offsets(joined(passages).positions))
        if soft.sum(0).min() < _LEAST_TAUGHT:
            counts[NOTHING_TAUGHT] += 1
            return []
        counts[TEACHER_ALONE] += 1
        targets = teacher["yesno"].tolist() if "yesno" in teacher else yesno.NO_TARGETS
        example = self._train_example(question, pages, passages, targets)
        return [{**example, "span": soft.argmax(0).tolist(), "teacher": soft, "unlabelled": True}]

    def _train_example(
        self, question: Question, pages: list[Page], passages: list[Passage], targets: list[float]
    ) -> MultidocTrain:
        """As yet without a span."""
        read = self._example(question, pages, passages)
        selected = [pages[rank].document.is_selected for rank in read["ranks"]]
        return {**read, "span": [], "opinions": [], "selected": selected, "yesno": targets}

    def eval_example(self, record: Record, counts: Counter[str]) -> MultidocEval:
        question, marked = read_question(record, Counter())
        whole = not question.is_cut
        pages = self._pages(question, counts, whole)
        passages = self._as_tested(question, pages, counts, whole)
        positions = joined(passages).positions
        if not len(positions):
            counts["answered with nothing: no text to read"] += 1
        read = np.unique(positions[:, [DOCUMENT, PARAGRAPH]], axis=0).tolist()
        example: MultidocEval = {
            **self._example(question, pages, passages),
            "type": question.question_type,
            "positions": positions,
            "texts": {f"{page} {number}": pages[page].text(number) for page, number in read},
            "reference": (reference := question.reference()),
        }
        if reference and self._audits:
            example["rule"] = by_rule(question)
            every_page = [Page(n, one, self.segmenter) for n, one in enumerate(question.documents)]
            add_ceilings(example, reference, every_page, passages, marked)
            if self.has_head and yesno.is_bare(reference):
                example["oracle"]["answer"] = max(reference["answers"], key=len)
        return example

    def passages(self, example: MultidocEval) -> list[str]:
        return list(example["texts"].values())

    def _pages(self, question: Question, counts: Counter[str], whole: bool = False) -> list[Page]:
        documents = question.documents[: None if whole else self.data.max_documents]
        if len(documents) < len(question.documents):
            counts["cut: more documents than data.max_documents"] += 1
        return [Page(number, document, self.segmenter) for number, document in enumerate(documents)]

    def _question_words(self, question: Question) -> Words:
        words = self.segmenter(question.question)
        return words.at(words.asking(question.question, self.data.question_words))

    def _answers(self, question: Question, pages: list[Page]) -> list[Words]:
        text = "\n".join(paragraph for page in pages for paragraph in page.document.paragraphs)
        answers = question.answers[:MOST_ANSWERS]
        return [self.segmenter(_as_written(answer, text)).words for answer in answers]

    def _choose(
        self, method: str, question: Question, pages: list[Page], whole: bool = False
    ) -> list[Passage]:
        words, limit = self._question_words(question), self.data.passage_words
        return [choose(method, page, words, question.source, limit, whole) for page in pages]

    def _as_tested(
        self, question: Question, pages: list[Page], counts: Counter[str], whole: bool = False
    ) -> list[Passage]:
        passages = self._choose(self.data.dev_passages, question, pages, whole)
        if not whole or self.data.dev_passages == "sorted":
            self._count_cut(passages, counts)
        return passages

    def _count_cut(self, passages: list[Passage], counts: Counter[str]) -> None:
        if any(len(passage.words) >= self.data.passage_words for passage in passages):
            counts["cut: a passage reaches data.passage_words"] += 1

    def _example(self, question: Question, pages: list[Page], passages: list[Passage]) -> Passages:
        words = self._question_words(question)
        read = [
            (page, piece)
            for page, passage in zip(pages, passages, strict=True)
            for piece in page.pieces(passage, self.data.passage_words)
            if piece.words
        ]
        example: Passages = {
            "id": question.question_id,
            "question_text": question.question,
            "length": sum(len(passage.words) for passage in passages),
            "question": " ".join(words),
            "passages": [" ".join(piece.words) for _, piece in read],
            "ranks": [page.number for page, _ in read],
        }
        if self.has_features and (names := self.config.model.features):
            example["features"] = word_features(names, self._asked(question, words, read))
        return example

    def _asked(self, question: Question, words: Words, read: list[tuple[Page, Passage]]) -> Asked:
        passages = [passage for _, passage in read]
        if self.config.model.uses_encoder:  # its words are ids, and features compare characters
            asked = self.segmenter(question.question)
            offsets = asked.offsets[asked.asking(question.question, len(words))].tolist()
            words = [question.question[start:end].strip().lower() for start, end in offsets]
            passages = [page.in_letters(passage) for page, passage in read]
        titles = [page.document.title for page, _ in read]
        return Asked(words, question.question_type, passages, titles)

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


def _as_written(answer: str, text: str) -> str:
    """The answer as `text` spells it, since other spacing, width or form would give other words."""
    span = None if answer in text else locate_answer(text, [(answer, None)], Counter())
    return text[span[0] : span[1]] if span else answer


def _searched(pages: list[Page], passages: list[Passage]) -> list[Words]:
    """Where the file marks documents as selected, only those are searched for labels."""
    selected = [page.document.is_selected for page in pages]
    return [
        passage.words if chosen or not any(selected) else []
        for passage, chosen in zip(passages, selected, strict=True)
    ]


def _cut_around(
    passages: list[Passage], label: Label, limit: int, counts: Counter[str]
) -> tuple[list[Passage], Label]:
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


def _marked_label(passage: Passage, marked: Marked) -> Label | None:
    """None too if sorting the sentences has split the answer."""
    starts, ends = passage.positions[:, [START, END]].T
    inside = np.flatnonzero((ends > marked.start) & (starts < marked.end))
    if not len(inside) or inside[-1] - inside[0] >= len(inside):
        return None
    return Label(0, int(inside[0]), int(inside[-1]), 1.0)

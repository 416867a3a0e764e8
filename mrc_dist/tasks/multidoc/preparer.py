import json
import shutil
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.locating import MOST_ANSWERS, locate_answer
from mrc_dist.formats.records import Record
from mrc_dist.tasks.explaining import CUT_OFF, NO_NEAR_SPAN, NOT_CHOSEN
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.multidoc import yesno
from mrc_dist.tasks.multidoc.features import word_features
from mrc_dist.tasks.multidoc.formats import Question, read_question
from mrc_dist.tasks.multidoc.labels import Label, best_label
from mrc_dist.tasks.multidoc.passages import (
    Page,
    Passage,
    best_recall,
    choose,
    joined,
    reconstructed,
)
from mrc_dist.tasks.multidoc.positions import DOCUMENT, END, PARAGRAPH, START, runs, word_offsets
from mrc_dist.tasks.multidoc.schema import MultidocEval, MultidocTrain, Passages, TaskConfig
from mrc_dist.tasks.schema import Compute, Probabilities
from mrc_dist.tasks.soft_labels import NOTHING_TAUGHT, TEACHER_ALONE, on_tokens

_GOOD_F1, _NEAR_F1 = 0.8, 0.5  # by words, between a span and the answer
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

    def example_keys(self, training: bool) -> list[str]:
        keys = ["data.max_documents", "data.passage_words", "data.question_words"]
        keys.append("data.train_passages" if training else "data.dev_passages")
        if training and self.config.distils:
            keys.append("data.dev_passages")
        if self.has_features:
            keys.append("model.features")
        return [*keys, *self.inputs.segmenter_keys]

    def train_examples(self, record: Record, counts: Counter[str]) -> list[MultidocTrain]:
        question, marked = read_question(record, counts)
        pages = self._pages(question, counts)
        answers = self._answers(question, pages)
        if record.teacher and (record.unlabelled or not any(answers)):
            return self._unlabelled(question, pages, record.teacher, counts)
        if not any(answers):
            counts["dropped: no answer"] += 1
            return []
        words, limit = self._question_words(question), self.data.passage_words
        if self.data.train_passages == "gold":
            passages = best_recall(pages, answers)
        elif self.data.train_passages == "sorted_by_answer":
            passages = [reconstructed(page, answers).cut(0, limit) for page in pages]
        else:
            passages = self._choose(self.data.train_passages, pages, words, question.source)
        self._count_cut(passages, counts)
        label = _marked_label(passages[0], marked) if marked else _label(pages, passages, answers)
        if label is None:
            counts["dropped: the chosen passages do not hold the answer"] += 1
            return []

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
            (" ".join(answer), opinion)
            for answer, opinion in zip(answers, question.yesno_answers, strict=False)
            if answer and opinion in yesno.LABELS
        ]
        span = [label.start + shift, label.end + shift]
        example = self._example(question, words, passages)
        if record.teacher:
            example["teacher"] = on_tokens(record.teacher, word_offsets(joined(passages).positions))
        return [{**example, "span": span, "opinions": opinions}]

    def _unlabelled(
        self, question: Question, pages: list[Page], teacher: Probabilities, counts: Counter[str]
    ) -> list[MultidocTrain]:
        """Its passages are chosen as they will be in prediction."""
        words = self._question_words(question)
        passages = self._choose(self.data.dev_passages, pages, words, question.source)
        self._count_cut(passages, counts)
        soft = on_tokens(teacher, word_offsets(joined(passages).positions))
        if soft.sum(0).min() < _LEAST_TAUGHT:
            counts[NOTHING_TAUGHT] += 1
            return []
        counts[TEACHER_ALONE] += 1
        example = self._example(question, words, passages)
        span = soft.argmax(0).tolist()
        return [{**example, "span": span, "opinions": [], "teacher": soft, "unlabelled": True}]

    def eval_example(self, record: Record, counts: Counter[str]) -> MultidocEval:
        question, _ = read_question(record, Counter())
        pages = self._pages(question, counts)
        words = self._question_words(question)
        passages = self._choose(self.data.dev_passages, pages, words, question.source)
        self._count_cut(passages, counts)
        positions = joined(passages).positions
        if not len(positions):
            counts["answered with nothing: no text to read"] += 1
        read = np.unique(positions[:, [DOCUMENT, PARAGRAPH]], axis=0).tolist()
        example: MultidocEval = {
            **self._example(question, words, passages),
            "type": question.question_type,
            "positions": positions,
            "texts": {f"{page} {number}": pages[page].text(number) for page, number in read},
            "reference": question.reference(),
        }
        if any(answers := self._answers(question, pages)):
            _add_oracle(example, pages, passages, answers)
        return example

    def _pages(self, question: Question, counts: Counter[str]) -> list[Page]:
        if len(question.documents) > self.data.max_documents:
            counts["cut: more documents than data.max_documents"] += 1
        documents = question.documents[: self.data.max_documents]
        return [Page(number, document, self.segmenter) for number, document in enumerate(documents)]

    def _question_words(self, question: Question) -> Words:
        return self.segmenter(question.question).words[: self.data.question_words]

    def _answers(self, question: Question, pages: list[Page]) -> list[Words]:
        text = "\n".join(paragraph for page in pages for paragraph in page.document.paragraphs)
        answers = question.answers[:MOST_ANSWERS]
        return [self.segmenter(_as_written(answer, text)).words for answer in answers]

    def _choose(self, method: str, pages: list[Page], words: Words, source: str) -> list[Passage]:
        return [choose(method, page, words, source, self.data.passage_words) for page in pages]

    def _count_cut(self, passages: list[Passage], counts: Counter[str]) -> None:
        if any(len(passage.words) >= self.data.passage_words for passage in passages):
            counts["cut: a passage reaches data.passage_words"] += 1

    def _example(
        self, question: Question, question_words: Words, passages: list[Passage]
    ) -> Passages:
        passage_words = [passage.words for passage in passages if passage.words]
        example: Passages = {
            "id": question.question_id,
            "question_text": question.question,
            "length": sum(map(len, passage_words)),
            "question": " ".join(question_words),
            "passages": [" ".join(words) for words in passage_words],
        }
        if self.has_features and (names := self.config.model.features):
            example["features"] = word_features(names, passage_words, question_words)
        return example

    def sentences(self, train: Iterable[MultidocTrain]) -> Iterator[str]:
        for example in train:
            yield from (example["question"], *example["passages"])

    def asset_keys(self) -> list[str]:
        return ["data.train", *super().asset_keys()]  # every model has a yes/no classifier

    def make_assets(
        self, train: Iterable[MultidocTrain], folder: Path, compute: Compute
    ) -> dict[str, str]:
        opinions: list[tuple[str, str]] = []

        def noting_opinions() -> Iterator[MultidocTrain]:
            for example in train:
                opinions.extend(example["opinions"])
                yield example

        one_pass = noting_opinions()
        notes = super().make_assets(one_pass, folder, compute)
        deque(one_pass, maxlen=0)  # an encoder's assets read none of it
        yesno.fit_classifier(opinions, folder)
        return notes | {"yes/no classifier": f"{len(opinions):,} labelled answers"}

    def inherit_assets(self, model: Path, folder: Path) -> None:
        if not json.loads((folder / yesno.FILE).read_bytes())["weights"]:
            shutil.copyfile(model / yesno.FILE, folder / yesno.FILE)


def _as_written(answer: str, text: str) -> str:
    """The answer as `text` spells it, since other spacing, width or form would give other words."""
    span = None if answer in text else locate_answer(text, [(answer, None)], Counter())
    return text[span[0] : span[1]] if span else answer


def _add_oracle(
    example: MultidocEval, pages: list[Page], passages: list[Passage], answers: list[Words]
) -> None:
    """For the audit and the report alone: the best span of the passages, and why it is poor."""
    best = best_label([passage.words for passage in passages], answers)
    rows = passages[best.passage].positions[best.start : best.end + 1].tolist() if best else []
    text = "".join(pages[page].text(number)[start:end] for page, number, start, end, _ in rows)
    example["oracle"] = {"id": example["id"], "answer": text}
    example["oracle_words"], example["lost"] = len(rows), None
    example["nearest"] = _runs_of(passages, best) if best else []
    if best and best.f1 >= _GOOD_F1:
        return
    paragraphs = best_recall(pages, answers)
    gold = best_label([paragraph.words for paragraph in paragraphs], answers)
    if not gold or gold.f1 < _NEAR_F1:
        example["lost"] = NO_NEAR_SPAN
    elif not best or best.f1 < _GOOD_F1 * gold.f1:
        read = passages[gold.passage].positions[:, PARAGRAPH]
        was_read = paragraphs[gold.passage].positions[0, PARAGRAPH] in read
        example["lost"] = CUT_OFF if was_read else NOT_CHOSEN
        example["nearest"] = _runs_of(paragraphs, gold)
        for page, number, _, _ in example["nearest"]:
            example["texts"][f"{page} {number}"] = pages[page].text(number)


def _runs_of(passages: list[Passage], label: Label) -> list[list[int]]:
    return runs(passages[label.passage].positions[label.start : label.end + 1])


def _label(pages: list[Page], passages: list[Passage], answers: list[Words]) -> Label | None:
    """Where the file marks documents as selected, only those are searched."""
    selected = [page.document.is_selected for page in pages]
    searched = [
        passage.words if chosen or not any(selected) else []
        for passage, chosen in zip(passages, selected, strict=True)
    ]
    return best_label(searched, answers)


def _marked_label(passage: Passage, marked: tuple[int, int]) -> Label | None:
    """None too if sorting the sentences has split the answer."""
    starts, ends = passage.positions[:, [START, END]].T
    inside = np.flatnonzero((ends > marked[0]) & (starts < marked[1]))
    if not len(inside) or inside[-1] - inside[0] >= len(inside):
        return None
    return Label(0, int(inside[0]), int(inside[-1]), 1.0)

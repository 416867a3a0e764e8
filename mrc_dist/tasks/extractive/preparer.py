import json
import random
import re
import shutil
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.formats.characters import whole_graphemes
from mrc_dist.formats.fields import fields_of, generated_id
from mrc_dist.formats.locating import holds, locate_answer
from mrc_dist.formats.records import Record
from mrc_dist.formats.squad import SquadQuestion
from mrc_dist.store import storage
from mrc_dist.tasks.explaining import MOST_REPEATS, relevance
from mrc_dist.tasks.extractive.recurring import Cluster, cloze, recurring_spans
from mrc_dist.tasks.extractive.schema import ABSTAINS, ExtractiveEval, ExtractiveTrain, TaskConfig
from mrc_dist.tasks.extractive.scorer import is_chinese, reference_of
from mrc_dist.tasks.extractive.windows import (
    by_passage,
    covering,
    question_token,
    window_size,
    windows,
)
from mrc_dist.tasks.files import offsets_of, texts_of
from mrc_dist.tasks.inputs.tokens import TokenInputs
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.schema import Compute, Example
from mrc_dist.tasks.soft_labels import NOTHING_TAUGHT, TEACHER_ALONE, on_tokens
from mrc_dist.tasks.spans import best_span
from mrc_dist.text.segmenting import Segmenter

_NOT_HELD = "dropped: the context does not hold the answer"


class ExtractivePreparer(Preparer[TaskConfig, ExtractiveTrain, ExtractiveEval]):
    inputs: TokenInputs
    teachers = ("extractive", "multidoc")

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        super().__init__(config, assets)
        self.tokenizer = self.inputs.tokenizer
        self.learns_to_abstain = config.model.abstain == "auto"

    def example_keys(self, training: bool) -> list[str]:
        keys = [*self.inputs.tokenizer_keys, "data.passages", "data.question_pieces"]
        keys.append("data.recurring_spans")
        if training or self.config.data.recurring_spans:
            keys += ["data.window_pieces", "data.window_advance", "model.type"]
        if training:
            keys.append("data.empty_windows")
        return keys

    def train_examples(self, record: Record, counts: Counter[str]) -> list[ExtractiveTrain]:
        question = SquadQuestion.read(fields_of(record))
        question_ids = self._question_ids(question, counts)
        ids, offsets, breaks = self._context(question, record)
        teacher, unlabelled = record.teacher, False
        if teacher:
            soft = on_tokens(teacher, by_passage(offsets, record.retrieved))
            unlabelled = record.unlabelled or not (question.answer_texts or question.is_impossible)
        if teacher and unlabelled:
            unanswerable = bool(teacher.get("abstains"))
            if not len(ids) or not (unanswerable or soft.any()):
                counts[NOTHING_TAUGHT] += 1
                return []
            counts[TEACHER_ALONE] += 1
            longest = self.config.model.answer_pieces
            span = None if unanswerable else best_span(soft[:, 0], soft[:, 1], longest)[1:]
        else:
            place, unanswerable = question.locate(counts), question.is_impossible
            span = covering(offsets, *place) if place and not unanswerable else None
        if unanswerable:
            counts["kept: unanswerable"] += 1
        elif not span:
            counts[_NOT_HELD if question.answer_texts else "dropped: no answer"] += 1
            return []
        examples: list[ExtractiveTrain] = []
        every = windows(self.config, self.tokenizer, question_ids, ids, breaks)
        for encoded, _, first, stop in every:
            inside = span and first <= span[0] and span[1] < stop
            may_repeat = breaks and not inside and not unlabelled
            if may_repeat and _repeats_answer(question, offsets[first:stop]):
                counts["dropped: a further passage with the answer's words"] += 1
                continue
            example: ExtractiveTrain = {
                "id": question.id,
                "question_text": question.question,
                "question": question_ids,
                "length": len(encoded.ids),
                "ids": ids[first:stop],
                "span": [span[0] - first, span[1] - first] if span and inside else None,
                "unanswerable": unanswerable,
            }
            if teacher:
                example |= {"teacher": soft[first:stop], "unlabelled": unlabelled}
            examples.append(example)
        if span and not any(example["span"] for example in examples):
            counts["dropped: the answer fits no window"] += 1
            return []
        empty = self.config.data.empty_windows
        return examples if empty is None else _drawn(examples, empty, question.question)

    def eval_example(self, record: Record, counts: Counter[str]) -> ExtractiveEval | None:
        question = SquadQuestion.read(fields_of(record))
        ids, offsets, breaks = self._context(question, record)
        place = None if question.is_impossible else question.locate(Counter())
        span = covering(offsets, *place) if place else None
        if place and span and not question.states_offset:
            span = covering(offsets, *_most_relevant_repeat(question, place)) or span
        best = _text_of(question.context, offsets, *span) if span else ""
        return {
            "id": question.id,
            "question_text": question.question,
            "question": self._question_ids(question, counts),
            "length": len(ids),
            "ids": ids,
            "offsets": offsets,
            "breaks": breaks,
            "context": question.context,
            "reference": reference_of(question),
            "oracle": {"id": question.id, "answer": best},
            "gold": span,
        }

    def _context(
        self, question: SquadQuestion, record: Record
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Ids, offsets, and the breaks between retrieved passages, which are encoded apart."""
        passages = texts_of(record.retrieved) or [question.context]
        ids, offsets = [], []
        for start, passage in zip(offsets_of(passages), passages, strict=True):
            passage_ids, passage_offsets = self.tokenizer.encode(passage)
            ids.append(passage_ids)
            offsets.append(passage_offsets + start)
        return np.concatenate(ids), np.concatenate(offsets), [*accumulate(map(len, ids[:-1]))]

    def _question_ids(self, question: SquadQuestion, counts: Counter[str]) -> np.ndarray:
        limit = self.config.data.question_pieces
        ids = self.tokenizer.encode_question(question.question, limit)
        if len(ids) == limit < len(self.inputs.encode(question.question)):
            counts["cut: longer than data.question_pieces"] += 1
        return ids

    def passages(self, example: ExtractiveEval) -> list[str]:
        return [example["context"]]

    def asset_keys(self) -> list[str]:
        return super().asset_keys() + (["data.train"] if self.learns_to_abstain else [])

    def make_assets(
        self, train: Iterable[ExtractiveTrain], folder: Path, compute: Compute
    ) -> dict[str, str]:
        if self.learns_to_abstain:
            abstains = any(example.get("unanswerable") for example in train)
            (folder / ABSTAINS).write_bytes(storage.to_json(abstains))
        return super().make_assets(train, folder, compute)

    def inherit_assets(self, model: Path, folder: Path) -> None:
        both_learn = self.learns_to_abstain and (model / ABSTAINS).exists()
        if both_learn and not json.loads((folder / ABSTAINS).read_bytes()):
            shutil.copyfile(model / ABSTAINS, folder / ABSTAINS)


def _drawn(examples: list[ExtractiveTrain], empty: float, question: str) -> list[ExtractiveTrain]:
    """One window that holds the answer, and on average `empty` that do not. Never none at all."""
    draw = random.Random(question.encode(errors="replace"))
    shuffled = draw.sample(examples, len(examples))
    kept = [example for example in shuffled if example["span"]][:1]
    others = max(int(empty + draw.random()), 1 - len(kept))
    return kept + [example for example in shuffled if not example["span"]][:others]


def _repeats_answer(question: SquadQuestion, offsets: np.ndarray) -> bool:
    """Whether those tokens hold an answer. If so, they may be right too."""
    text = question.context[offsets[0, 0] : offsets[-1, 1]] if len(offsets) else ""
    answers = [(answer, None) for answer in question.answer_texts]
    return bool(locate_answer(text, answers, Counter()))


def _text_of(text: str, offsets: np.ndarray, first: int, last: int) -> str:
    """Those tokens, as the decoder would give them."""
    start, end = whole_graphemes(text, int(offsets[first, 0]), int(offsets[last, 1]))
    return text[start:end]


def _most_relevant_repeat(question: SquadQuestion, first: tuple[int, int]) -> tuple[int, int]:
    """Of the places that hold the same text as `first`, the one most about the question."""
    context, answer = question.context, question.context[slice(*first)]
    repeats = (one.span() for one in islice(re.finditer(re.escape(answer), context), MOST_REPEATS))
    whole = [(a, b) for a, b in repeats if holds(context[max(a - 1, 0) : b + 1], answer)]
    return max([first, *whole], key=lambda place: relevance(question.question, context, *place))


@final
class ClozePreparer(ExtractivePreparer):
    """For pre-training. A record is a passage, and the questions are its recurring spans."""

    def train_examples(self, record: Record, counts: Counter[str]) -> list[ExtractiveTrain]:
        text, examples = fields_of(record)["question"], list[ExtractiveTrain]()
        for ids, _, clusters in self._windows(text, counts):
            counts["mean: recurring spans"] += len(clusters)
            about = Example(id=generated_id(text), length=len(ids), question_text=text[:200])
            examples.append({**about, "ids": ids, "clusters": clusters})
        return examples

    def eval_example(self, record: Record, counts: Counter[str]) -> ExtractiveEval | None:
        """One question, from the first window that has any."""
        text = fields_of(record)["question"]
        for ids, offsets, clusters in self._windows(text, counts):
            masked = cloze(ids, clusters, question_token(self.tokenizer), seed=[0])
            offsets, mark, (first, last) = offsets[masked.kept], masked.marks[0], masked.spans[0]
            answer = _text_of(text, offsets, first, last)
            return {
                "id": generated_id(text),
                "length": len(offsets),
                "ids": masked.ids,
                "offsets": offsets,
                "mark": mark,
                "gold": (first, last),
                "question_text": text[: offsets[mark, 0]][-60:] + "[QUESTION]",
                "context": text,
                "reference": {"answers": [answer], "in_chinese": is_chinese(text[:200])},
            }
        return None

    def _windows(
        self, text: str, counts: Counter[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, list[Cluster]]]:
        """The ids, offsets and recurring spans of each window that has any."""
        ids, offsets = self.tokenizer.encode(text)
        segmented = Segmenter("rjieba", cleaning=False)(text)
        words, word_offsets = segmented.words, segmented.offsets
        # Each word's tokens. Where a token spans several words, as [UNK] may, they have none.
        starts = np.searchsorted(offsets[:, 0], word_offsets[:, 0]).tolist()
        stops = np.searchsorted(offsets[:, 1], word_offsets[:, 1], "right").tolist()
        room = window_size(self.config, self.tokenizer) - 2
        for first in range(0, len(ids), room):
            within = range(bisect_left(starts, first), bisect_right(stops, first + room))
            inside = [n for n in within if starts[n] < stops[n]]
            clusters = [
                [(starts[inside[a]] - first, stops[inside[b - 1]] - first) for a, b in cluster]
                for cluster in recurring_spans([words[n] for n in inside])
            ]
            if clusters:
                yield ids[first : first + room], offsets[first : first + room], clusters
            else:
                counts["dropped: a window in which no span recurs"] += 1


def preparer_for(config: TaskConfig, assets: Path | None) -> ExtractivePreparer:
    return (ClozePreparer if config.data.recurring_spans else ExtractivePreparer)(config, assets)

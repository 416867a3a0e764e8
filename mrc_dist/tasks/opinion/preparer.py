from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import final

from mrc_dist.formats.records import Record
from mrc_dist.tasks.inputs.words import SEGMENTER_KEYS, WordInputs, segmenter_for
from mrc_dist.tasks.interface import Preparer
from mrc_dist.tasks.opinion.augmentation import augmented
from mrc_dist.tasks.opinion.formats import Question, read_question
from mrc_dist.tasks.opinion.schema import (
    OpinionEval,
    OpinionTrain,
    TaggedText,
    TaskConfig,
    TextPair,
)
from mrc_dist.tasks.opinion.statements import CLASSES, NO_RULE
from mrc_dist.tasks.opinion.tokens import WordTokens
from mrc_dist.tasks.schema import Compute
from mrc_dist.tasks.soft_labels import TEACHER_ALONE
from mrc_dist.text.cleaning import clean_text
from mrc_dist.text.segmenting import Words
from mrc_dist.text.shortening import best_window
from mrc_dist.text.vocabulary import CHARACTERS, FREQUENT, TAGS, Vocabulary

_ASKS = tuple("?？吗嘛么呢吧")


@final
class OpinionPreparer(Preparer[TaskConfig, OpinionTrain, OpinionEval]):
    """Examples hold both the text and its words, so every model of a sweep shares them."""

    vocabulary_keys = ("model.tokens",)
    teachers = ("opinion",)
    augment = staticmethod(augmented)

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        super().__init__(config, assets)
        self.segmenter = replace(segmenter_for(config.data, assets), tagging=True)
        self.augments = config.data.augment

    def example_keys(self, training: bool) -> list[str]:
        return [*SEGMENTER_KEYS, "data.passage_words", "data.question_words"]

    def train_examples(self, record: Record, counts: Counter[str]) -> list[OpinionTrain]:
        question = read_question(record)
        pair, options = self._pair(question, counts), question.statement.options
        if record.teacher:
            pair["teacher"] = record.teacher["classes"]
            if record.unlabelled or not question.answer:
                counts[TEACHER_ALONE] += 1
                return [{**pair, "label": int(pair["teacher"].argmax()), "unlabelled": True}]
        if question.answer not in options:
            reason = "its option has no class" if question.answer else "no answer"
            counts[f"dropped: {reason}"] += 1
            return []
        label = options.index(question.answer)
        counts[f"label: {CLASSES[label]}"] += 1
        return [{**pair, "label": label}]

    def eval_example(self, record: Record, counts: Counter[str]) -> OpinionEval:
        question = read_question(record)
        pair = self._pair(question, counts)
        return {**pair, "options": question.statement.options, "reference": question.reference()}

    def _pair(self, question: Question, counts: Counter[str]) -> TextPair:
        data, (statement, _, rule) = self.config.data, question.statement
        if rule:
            how = NO_RULE if rule == NO_RULE else f"the rule: {rule}"
            counts[f"options mapped by {how}"] += 1
            counts["mean: options mapped by a rule, in %"] += 0 if rule == NO_RULE else 100
        if question.place:
            counts[f"label: the right option stands at place {question.place} in the file"] += 1
        passage, asked = self.segmenter(question.passage), self.segmenter(statement)
        mark = "?" * question.question.rstrip().endswith(_ASKS)  # which a statement has lost
        kept = asked.asking(statement + mark, data.question_words)
        window = best_window(passage.words, asked.at(kept), data.passage_words)
        read = range(len(passage.words))[window]
        return {
            "id": question.id,
            "question_text": question.question,
            "length": len(read),
            "statement": self._tagged(statement, asked, kept, "question", counts),
            "passage": self._tagged(question.passage, passage, read, "passage", counts),
        }

    def _tagged(
        self, text: str, words: Words, kept: Sequence[int], kind: str, counts: Counter[str]
    ) -> TaggedText:
        if len(kept) < len(words.words):
            counts[f"cut: longer than data.{kind}_words"] += 1
            ends = [0, *words.offsets[:, 1].tolist()]
            text = "".join(text[ends[number] : ends[number + 1]] for number in kept)
        return {
            "text": clean_text(text) if self.config.data.clean else text,
            "words": " ".join(words.at(kept)),
            "tags": " ".join(words.tags[number] for number in kept),
        }

    def passages(self, example: OpinionEval) -> list[str]:
        return [example["passage"]["text"]]

    def make_assets(
        self, train: Iterable[OpinionTrain], folder: Path, compute: Compute
    ) -> dict[str, str]:
        """For words, there are also vocabularies of frequent words, tags and characters."""
        if not isinstance(self.inputs, WordInputs):
            return super().make_assets(train, folder, compute)
        kind, min_count = self.config.model.tokens, self.config.data.min_count
        to_tokens, segmenter = WordTokens.fit(kind, _texts(train), min_count), self.segmenter
        to_tokens.frequent.save(folder, FREQUENT)
        tag_counts, character_counts = Counter[str](), Counter[str]()
        for words, tags in _texts(train):
            tag_counts.update(tags)
            character_counts.update("".join(words))
        Vocabulary.from_counts(tag_counts, 1).save(folder, TAGS)
        Vocabulary.from_counts(character_counts, min_count).save(folder, CHARACTERS)

        def sentences() -> Iterator[str]:
            return (" ".join(to_tokens(words, tags)) for words, tags in _texts(train))

        def split(text: str) -> list[str]:
            segmented = segmenter(text)
            return to_tokens(segmented.words, segmented.tags)

        # Mixed tokens have already replaced the rare words.
        fewest = 1 if kind == "mixed" else min_count
        return self.inputs.make_assets(sentences, folder, compute, split, fewest)


def _texts(examples: Iterable[TextPair]) -> Iterator[tuple[list[str], list[str]]]:
    for example in examples:
        for text in (example["statement"], example["passage"]):
            yield text["words"].split(), text["tags"].split()

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.opinion.augmentation import augmented
from mrc_dist.tasks.opinion.formats import read_question
from mrc_dist.tasks.opinion.settings import TaskConfig
from mrc_dist.tasks.opinion.statements import CLASSES, NO_RULE
from mrc_dist.tasks.opinion.tokens import WordTokens
from mrc_dist.tasks.protocol import Map, Preparer
from mrc_dist.tasks.words import SEGMENTER_KEYS, VECTOR_KEYS, make_word_assets, segmenter_for
from mrc_dist.text.cleaning import clean
from mrc_dist.text.segmenting import Segmenter
from mrc_dist.text.vocabulary import CHARACTERS, TAGS, Vocabulary


class TaskPreparer(Preparer):
    retrieves = 1
    answers_are_text = False

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        self.data = config.data
        self.model = config.model
        self.segmenter = replace(segmenter_for(config.data, assets), tagging=True)
        self.refines = config.data.augment

    def passage_fields(self, texts: list[str]) -> dict[str, Any]:
        return {"passage": "".join(texts)}

    def example_keys(self, training: bool) -> list[str]:
        return [*SEGMENTER_KEYS, "data.passage_words", "data.question_words"]

    def asset_keys(self) -> list[str]:
        if self.model.uses_encoder:
            return ["model.encoder"]
        return ["data.train", *VECTOR_KEYS, "model.tokens"]

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        question = read_question(record)
        statement, options, rule = question.statement
        if rule:
            counts[f"options mapped by {'' if rule == NO_RULE else 'the rule: '}{rule}"] += 1
            counts["mean: options mapped by a rule, in %"] += 100 * (rule != NO_RULE)
        if question.place:
            counts[f"label: the right option stands at place {question.place} in the file"] += 1
        passage = self._text(question.passage, self.data.passage_words, "passage", counts)
        example = {
            "id": question.id,
            "question_text": question.question,
            "length": len(passage["words"].split()),
            "statement": self._text(statement, self.data.question_words, "question", counts),
            "passage": passage,
        }
        if not training:
            return [example | {"options": options, "reference": question.reference()}]
        if question.answer not in options:
            reason = "its option has no class" if question.answer else "no answer"
            counts[f"dropped: {reason}"] += 1
            return []
        label = options.index(question.answer)
        counts[f"label: {CLASSES[label]}"] += 1
        return [example | {"label": label}]

    def _text(self, text: str, limit: int, kind: str, counts: Counter[str]) -> dict[str, str]:
        words, offsets, tags = self.segmenter(text)
        if len(words) > limit:
            counts[f"cut: longer than data.{kind}_words"] += 1
            text = text[: offsets[limit - 1, 1]]
        return {
            "text": clean(text).text if self.data.clean else text,
            "words": " ".join(words[:limit]),
            "tags": " ".join(tags[:limit]),
        }

    def refine(self, train: Iterable[Example], counts: Counter[str]) -> Iterator[Example]:
        return augmented(train, counts)

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        if self.model.uses_encoder:
            return encoders.make_assets(self.model, folder)
        kind, data = self.model.tokens, self.data
        tokenizer = WordTokens.fit(kind, _texts(train), data.min_count)
        tokenizer.save(folder)
        tags, characters = Counter[str](), Counter[str]()
        for words, found in _texts(train):
            tags.update(found)
            characters.update("".join(words))
        Vocabulary.from_counts(tags, 1).save(folder, TAGS)
        Vocabulary.from_counts(characters, data.min_count).save(folder, CHARACTERS)
        return make_word_assets(
            lambda: (" ".join(tokenizer(*text)) for text in _texts(train)),
            data.model_copy(update={"min_count": 1}) if kind == "mixed" else data,
            self.model.embedding,
            folder,
            map,
            partial(_cut, self.segmenter, tokenizer),
        )


def _texts(examples: Iterable[Example]) -> Iterator[tuple[list[str], list[str]]]:
    for example in examples:
        for part in (example["statement"], example["passage"]):
            yield part["words"].split(), part["tags"].split()


def _cut(segmenter: Segmenter, tokenizer: WordTokens, text: str) -> list[str]:
    words, _, tags = segmenter(text)
    return tokenizer(words, tags)

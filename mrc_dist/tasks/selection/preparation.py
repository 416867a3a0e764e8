from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mrc_dist import storage
from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.protocol import Map, Preparer
from mrc_dist.tasks.selection import formats, insuranceqa
from mrc_dist.tasks.selection.settings import TaskConfig
from mrc_dist.tasks.words import SEGMENTER_KEYS, VECTOR_KEYS, make_word_assets, segmenter_for


class TaskPreparer(Preparer):
    """Examples hold plain text, so every model of a sweep shares them."""

    retrieves = 20

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        self.data = config.data
        self.model = config.model

    def records(self, url: str, encoding: str) -> Iterator[Record]:
        return formats.records(url, encoding, self.data.columns)

    def given(self, records: Iterable[Record]) -> Iterator[Record]:
        return formats.grouped(records)

    def passage_fields(self, texts: list[str]) -> dict[str, Any]:
        return {"candidates": texts}

    def origin(self, url: str) -> str:
        if not storage.exists(url) or not insuranceqa.is_coded(
            insuranceqa.first_line(url, self.data.encoding)
        ):
            return ""
        return " ".join([storage.name(url), *map(storage.digest, insuranceqa.companions(url))])

    def example_keys(self, training: bool) -> list[str]:
        return ["data.negatives"] * training

    def asset_keys(self) -> list[str]:
        if self.model.uses_encoder:
            return ["model.encoder"]
        return ["data.train", *SEGMENTER_KEYS, *VECTOR_KEYS]

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        question = formats.read_question(record)
        reference, example = (
            question.reference(),
            {"id": question.id, "question_text": question.question},
        )
        if reference and question.labels:
            place = "first" if question.labels[0] else "not first"
            counts[f"label: a right candidate stands {place} in the file"] += 1
        if not training:
            perfect = {"probabilities": [bool(label) for label in question.labels]}
            texts = {"candidates": question.candidates, "oracle": perfect}
            return [example | texts | {"length": len(question.candidates), "reference": reference}]
        if reference is None:
            counts["dropped: no right answer"] += 1
            return []
        right = sorted(set(reference["answers"]))
        others = (text for text in question.candidates if text not in right)
        wrong = formats.some(others, question.question, self.data.negatives)
        if not wrong:
            counts["dropped: no wrong candidate"] += 1
            return []
        return [example | {"length": len(text), "right": text, "wrong": wrong} for text in right]

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        if self.model.uses_encoder:
            return encoders.make_assets(self.model, folder)
        texts = {text for e in train for text in (e["question_text"], e["right"], *e["wrong"])}
        segmenter = segmenter_for(self.data, None)
        sentences = [
            " ".join(segmenter(text).words) for text in sorted(texts, key=storage.fingerprint)
        ]
        return make_word_assets(lambda: sentences, self.data, self.model.embedding, folder, map)

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from mrc_dist import storage
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.protocol import Map, Preparer
from mrc_dist.tasks.selection import formats, insuranceqa
from mrc_dist.tasks.selection.settings import TaskConfig
from mrc_dist.tasks.words import SEGMENTER_KEYS, VECTOR_KEYS, make_word_assets, segmenter_for
from mrc_dist.text.files import Record


class TaskPreparer(Preparer):
    """Examples hold plain text, so every model of a sweep shares them."""

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        self.data = config.data
        self.model = config.model

    def records(self, url: str, encoding: str) -> Iterator[Record]:
        return formats.records(url, encoding, self.data.columns)

    def given(self, records: Iterable[Record]) -> Iterator[Record]:
        return formats.grouped(records)

    def origin(self, url: str) -> str:
        if not storage.exists(url) or not insuranceqa.is_coded(
            insuranceqa.first_line(url, self.data.encoding)
        ):
            return ""
        return " ".join([storage.name(url), *map(storage.digest, insuranceqa.companions(url))])

    def example_keys(self, training: bool) -> list[str]:
        return ["data.negatives"] * training

    def asset_keys(self) -> list[str]:
        if self.model.pretrained:
            return ["model.encoder"]
        return ["data.train", *SEGMENTER_KEYS, *VECTOR_KEYS]

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        question = formats.read_question(record)
        reference, example = question.reference(), {"id": question.id}
        if not training:
            texts = {"question_text": question.question, "candidates": question.candidates}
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
        return [
            example
            | {"length": len(text), "question": question.question, "right": text, "wrong": wrong}
            for text in right
        ]

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        if self.model.pretrained:
            return encoders.make_assets(self.model, folder)
        texts = {text for e in train for text in (e["question"], e["right"], *e["wrong"])}
        segmenter = segmenter_for(self.data, None)
        sentences = [
            " ".join(segmenter(text).words) for text in sorted(texts, key=storage.fingerprint)
        ]
        return make_word_assets(lambda: sentences, self.data, self.model.embedding, folder, map)

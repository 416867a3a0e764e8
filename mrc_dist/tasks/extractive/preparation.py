from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mrc_dist import storage
from mrc_dist.formats import squad
from mrc_dist.formats.fields import fields_of, generated_id
from mrc_dist.formats.records import Record
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.extractive import recurring
from mrc_dist.tasks.extractive.metrics import reference_of
from mrc_dist.tasks.extractive.settings import TaskConfig
from mrc_dist.tasks.extractive.windows import covering, question_mark, window_size, windows
from mrc_dist.tasks.protocol import Map, Preparer
from mrc_dist.text.segmenting import Segmenter

ABSTAINS = "abstains.json"
BETWEEN = "\n\n"  # retrieved passages


class TaskPreparer(Preparer):
    """A training example is one window. Any other is a question with its whole context."""

    retrieves = 3

    def __init__(self, config: TaskConfig, assets: Path | None) -> None:
        self.config = config
        self.data = config.data
        self.pieces = encoders.pieces_for(config.model, assets)

    def records(self, url: str, encoding: str) -> Iterator[Record]:
        if self.config.data.recurring_spans:
            return recurring.text_records(url, encoding)
        return squad.records(url, encoding, self.data.columns)

    def passage_fields(self, texts: list[str]) -> dict[str, Any]:
        return {"context": BETWEEN.join(texts)}

    def example_keys(self, training: bool) -> list[str]:
        keys = ["model.encoder", "data.question_pieces", "data.recurring_spans"]
        windowed = training or self.config.data.recurring_spans
        return keys + ["data.window_pieces", "data.window_advance", "model.type"] * windowed

    def asset_keys(self) -> list[str]:
        learns = self.config.model.abstain == "auto"
        return ["model.encoder", *["data.train"] * learns]

    def make_assets(self, train: Iterable[Example], folder: Path, map: Map) -> dict[str, str]:
        if self.config.model.abstain == "auto":
            seen = any(example.get("unanswerable") for example in train)
            (folder / ABSTAINS).write_bytes(storage.to_json(seen))
        return encoders.make_assets(self.config.model, folder)

    def examples(self, record: Record, training: bool, counts: Counter[str]) -> list[Example]:
        if self.config.data.recurring_spans:
            return self._passages(fields_of(record)["question"], training, counts)
        question = squad.SquadQuestion.read(fields_of(record))
        asked, limit = self.pieces.cut(question.question)[0], self.config.data.question_pieces
        if len(asked) > limit:
            counts["cut: longer than data.question_pieces"] += 1
        ids, offsets = self.pieces.cut(question.context)
        example: Example = {"id": question.id, "question_text": question.question}
        example["question"] = asked[:limit]
        found = question.locate(counts if training else Counter())
        span = covering(offsets, *found) if found and not question.is_impossible else None
        if not training:
            best = question.context[offsets[span[0], 0] : offsets[span[1], 1]] if span else ""
            example |= {"length": len(ids), "ids": ids, "offsets": offsets}
            example |= {"context": question.context, "reference": reference_of(question)}
            return [example | {"oracle": {"answer": best}, "gold": span}]

        if question.is_impossible:
            counts["kept: unanswerable"] += 1
        elif not question.answer_texts:
            counts["dropped: no answer"] += 1
            return []
        elif not span:
            counts["dropped: the context does not hold the answer"] += 1
            return []
        examples = []
        for window in windows(self.config, self.pieces, example["question"], ids):
            inside = span and window.first <= span[0] and span[1] < window.stop
            examples.append(
                example
                | {"length": len(window.input.ids), "ids": ids[window.first : window.stop]}
                | {"span": [end - window.first for end in span] if span and inside else None}
                | {"unanswerable": question.is_impossible}
            )
        if span and not any(example["span"] for example in examples):
            counts["dropped: the answer fits no window"] += 1
            return []
        return examples

    def _passages(self, text: str, training: bool, counts: Counter[str]) -> list[Example]:
        """Any but a training passage becomes one question, of its first window that has any."""
        ids, offsets = self.pieces.cut(text)
        words, places, _ = Segmenter("rjieba", cleaning=False)(text)
        # A word's pieces. Where a piece spans several words, as [UNK] may, it has none.
        firsts = np.searchsorted(offsets[:, 0], places[:, 0]).tolist()
        stops = np.searchsorted(offsets[:, 1], places[:, 1], "right").tolist()
        room, examples = window_size(self.config, self.pieces) - 2, []
        for first in range(0, len(ids), room):
            inside = [n for n in range(len(words)) if first <= firsts[n] < stops[n] <= first + room]
            clusters = [
                [(firsts[inside[a]] - first, stops[inside[b - 1]] - first) for a, b in cluster]
                for cluster in recurring.recurring_spans([words[n] for n in inside])
            ]
            part = ids[first : first + room]
            example = {"id": generated_id(text), "length": len(part), "ids": part}
            if not clusters:
                counts["dropped: a window in which no span recurs"] += 1
            elif training:
                counts["mean: recurring spans"] += len(clusters)
                examples.append(example | {"clusters": clusters, "question_text": text[:200]})
            else:
                made = recurring.cloze(part, clusters, question_mark(self.pieces), [0])
                kept = offsets[first + made.kept]
                answer = text[kept[made.spans[0][0], 0] : kept[made.spans[0][1], 1]]
                asked = text[: kept[made.marks[0], 0]][-60:] + "[QUESTION]"
                return [
                    example
                    | {"length": len(kept), "ids": made.ids, "offsets": kept, "mark": made.marks[0]}
                    | {"gold": made.spans[0]}
                    | {"question_text": asked, "context": text}
                    | {"reference": {"answers": [answer], "question": text[:200]}}
                ]
        return examples

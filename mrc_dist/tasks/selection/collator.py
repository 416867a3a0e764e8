import functools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar, final

import numpy as np

from mrc_dist.numerics import softmax
from mrc_dist.retrieval.vectors import rounded
from mrc_dist.tasks import soft_labels
from mrc_dist.tasks.inputs.tokens import TokenInputs, collate_inputs
from mrc_dist.tasks.interface import Collator, Forward, Predict
from mrc_dist.tasks.schema import Map, Probabilities, TextBatch
from mrc_dist.tasks.selection.schema import (
    CompareBatch,
    ContrastBatch,
    PoolBatch,
    SelectionEval,
    SelectionTrain,
    TaskConfig,
)
from mrc_dist.tasks.selection.whole_corpus import WholeCorpus
from mrc_dist.text.embedding import Embedding
from mrc_dist.text.shortening import best_window

T = TypeVar("T")
Pairs = list[tuple[str, str]]  # of a question and an answer

_TEXTS_AT_ONCE = 128
_TINY = 1e-30  # keeps a pool's probabilities from all being 0


@final
class SelectionCollator(Collator[TaskConfig, SelectionTrain, SelectionEval]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        self._encode = functools.lru_cache(100_000)(self.inputs.encode)
        self._encode_question = functools.lru_cache(100_000)(self.inputs.encode_question)
        self._embedding = Embedding.load(assets) if config.model.is_embedder else Embedding()
        self._corpus = WholeCorpus(assets)

    def _texts(self, questions: Sequence[str], answers: Sequence[str]) -> TextBatch[np.ndarray]:
        settings = self.config.model
        longest = settings.answer_length
        asked = (self._embedding.prefixed(text, is_question=True) for text in questions)
        question_ids = [self._encode_question(text, settings.question_length) for text in asked]
        answer_ids = (self._encode(self._embedding.prefixed(text, False)) for text in answers)
        if not settings.reads_pairs:
            return self.inputs.collate(question_ids + [ids[:longest] for ids in answer_ids])
        assert isinstance(self.inputs, TokenInputs), "only an encoder reads pairs"
        pairs = (
            self.inputs.tokenizer.truncated_pair(asked, ids[best_window(ids, asked, longest)])
            for asked, ids in zip(question_ids, answer_ids, strict=True)
        )
        return collate_inputs(list(pairs))

    def collate(
        self, examples: Sequence[SelectionTrain], seed: int
    ) -> PoolBatch[np.ndarray] | ContrastBatch[np.ndarray]:
        settings = self.config.model
        pools = [_draw_pool(example, settings.negatives, seed) for example in examples]
        if self.config.contrasts:
            return self._contrasted(examples, pools)
        pool_lengths = np.array([len(pool) for pool in pools])
        owners = np.repeat(np.arange(len(pools)), pool_lengths)
        questions = [example["question_text"] for example in examples]
        if settings.reads_pairs:
            questions = [questions[owner] for owner in owners]
        answers = [
            [example["right"], *example["wrong"]][number]
            for example, pool in zip(examples, pools, strict=True)
            for number in pool
        ]
        texts = self._texts(questions, answers)
        batch: PoolBatch[np.ndarray] = {**texts, "owners": owners, "pool_lengths": pool_lengths}
        if self.config.distils:
            batch["targets"] = soft_labels.padded(list(map(self._targets, examples, pools)))
        return batch

    def _contrasted(
        self, examples: Sequence[SelectionTrain], pools: list[list[int]]
    ) -> ContrastBatch[np.ndarray]:
        passages = {
            example["keys"][number]: [example["right"], *example["wrong"]][number]
            for example, pool in zip(examples, pools, strict=True)
            for number in pool
        }
        most = max(len(example["right_keys"]) for example in examples)
        right = [
            np.pad(e["right_keys"], (0, most - len(e["right_keys"])), "edge") for e in examples
        ]
        return {
            **self._texts([example["question_text"] for example in examples], [*passages.values()]),
            "keys": np.array([*passages], np.int64),
            "own": np.array([example["keys"][0] for example in examples], np.int64),
            "right": np.array(right, np.int64),
        }

    def _targets(self, example: SelectionTrain, pool: list[int]) -> np.ndarray:
        """The teacher's probabilities, had it seen only this pool."""
        label = soft_labels.one_hot(len(pool), 0)
        teacher = example["teacher"][pool] + _TINY if "teacher" in example else label
        weight = self.config.train.teacher_weight
        return soft_labels.targets(example, teacher / teacher.sum(), label, weight)

    @property
    def way_of_embedding(self) -> object:
        settings = self.config.model
        has_vectors = settings.is_embedder or (
            settings.type == "siamese" and not settings.attention
        )
        return [self._embedding[:-1], settings.answer_length] if has_vectors else None

    def vectors(self, texts: list[str], are_questions: bool, forward: Forward) -> np.ndarray:
        if are_questions:
            vectors = forward({**self._texts(texts, []), "step": "questions"})
        else:
            vectors = forward({**self._texts([], texts), "step": "answers"})[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=_TINY)

    def _searcher(self, forward: Forward, shared: Map) -> Predict[SelectionEval]:
        chunks = _chunks([*self._corpus.texts.values()])
        parts = shared(lambda texts: rounded(self.vectors(texts, False, forward)), chunks)
        passages = [np.concatenate(part) for part in zip(*parts, strict=True)]

        def search(examples: Sequence[SelectionEval]) -> list[Probabilities]:
            vectors = self.vectors([one["question_text"] for one in examples], True, forward)
            pairs, weight = zip(examples, vectors, strict=True), self.config.model.word_weight
            return [self._corpus.searched(*pair, passages, weight) for pair in pairs]

        return search

    def predictor(self, forward: Forward, shared: Map | None = None) -> Predict[SelectionEval]:
        if shared and self._corpus.exists:
            return self._searcher(forward, shared)
        answers: dict[str, np.ndarray] = {}  # each is read once, however many pools hold it
        return functools.partial(self.predict, forward=forward, answers=answers)

    def predict(
        self,
        examples: Sequence[SelectionEval],
        forward: Forward,
        answers: dict[str, np.ndarray] | None = None,
    ) -> list[Probabilities]:
        pools_of = ((one["question_text"], one["candidates"]) for one in examples)
        by_pair = self._scores(pools_of, forward, {} if answers is None else answers)
        pools = (
            np.add(
                [by_pair[e["question_text"], text] for text in e["candidates"]], e.get("priors", 0)
            )
            for e in examples
        )
        return [
            {"candidates": softmax(pool.tolist()) if len(pool) else np.empty(0)} for pool in pools
        ]

    def logits(self, question: str, texts: Sequence[str], forward: Forward) -> np.ndarray:
        by_pair = self._scores([(question, texts)], forward, {})
        return np.array([by_pair[question, text] for text in texts])

    def _scores(
        self,
        pools: Iterable[tuple[str, Sequence[str]]],
        forward: Forward,
        answers: dict[str, np.ndarray],
    ) -> dict[tuple[str, str], float]:
        # Sorted and distinct, so that no rounding depends on the candidates' order.
        pairs = [(question, text) for question, texts in pools for text in sorted(set(texts))]
        if self.config.model.reads_pairs:
            return dict(zip(pairs, self._score_together(pairs, forward), strict=True))
        return dict(zip(pairs, self._score_apart(pairs, forward, answers), strict=True))

    def _score_together(self, pairs: Pairs, forward: Forward) -> Iterator[float]:
        for chunk in _chunks(pairs):
            questions, answers = zip(*chunk, strict=True)
            yield from forward({**self._texts(questions, answers), "step": "pairs"}).tolist()

    def _score_apart(
        self, pairs: Pairs, forward: Forward, answers: dict[str, np.ndarray]
    ) -> Iterator[float]:
        questions: dict[str, np.ndarray] = {}
        for texts in _chunks(_by_length({question for question, _ in pairs})):
            vectors = forward({**self._texts(texts, []), "step": "questions"})
            questions.update(zip(texts, vectors, strict=True))
        for texts in _chunks(_by_length({answer for _, answer in pairs} - answers.keys())):
            batch = self._texts([], texts)
            read = forward({**batch, "step": "answers"})
            # One row a text, or else one a token.
            cuts = len(texts) if len(read) == len(texts) else batch["token_lengths"].cumsum()[:-1]
            answers.update(zip(texts, np.split(read, cuts), strict=True))
        for chunk in _chunks(pairs):
            compared: CompareBatch[np.ndarray] = {
                "step": "compare",
                "questions": np.stack([questions[question] for question, _ in chunk]),
                "answers": np.concatenate([answers[answer] for _, answer in chunk]),
                "answer_lengths": np.array([len(answers[answer]) for _, answer in chunk]),
            }
            yield from forward(compared).tolist()


def _draw_pool(example: SelectionTrain, negatives: int, seed: int) -> list[int]:
    """Places among the right answer, which is 0, and the wrong ones."""
    text = example["question_text"] + example["right"]
    random = np.random.RandomState([seed, zlib.crc32(text.encode(errors="replace"))])
    drawn = random.permutation(len(example["wrong"]))[:negatives]
    return [0, *(drawn + 1).tolist()]


def _by_length(texts: set[str]) -> list[str]:
    return sorted(texts, key=lambda text: (len(text), text))


def _chunks(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + _TEXTS_AT_ONCE] for start in range(0, len(items), _TEXTS_AT_ONCE))

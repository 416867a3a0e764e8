import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.embedding import word_embedding
from mrc_dist.nn.padding import Sequences
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.custom import model_class
from mrc_dist.tasks.protocol import Batch, Probabilities, Reader
from mrc_dist.tasks.selection.settings import TaskConfig
from mrc_dist.tasks.selection.siamese import Siamese
from mrc_dist.tasks.words import initial_vectors, segmenter_for
from mrc_dist.text.tokenizer import Tokenizer
from mrc_dist.text.vocabulary import Vocabulary

T = TypeVar("T")

TEMPERATURE = 0.1  # turns cosines into probabilities; one model's ranking does not depend on it
_TEXTS_AT_ONCE = 128


class TaskReader(Reader):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.settings = config.model
        self.assets = assets
        self.crossed = config.model.type == "cross_encoder"
        if config.model.uses_encoder:
            self.pieces = Tokenizer(assets)
        else:
            self.segmenter = segmenter_for(config.data, assets)
            self.vocabulary = Vocabulary.load(assets)
        self._ids = functools.lru_cache(100_000)(self._cut)

    def build(self, pretrained: bool) -> nn.Module:
        settings = self.settings
        if self.crossed:
            return encoders.classifier(self.assets, pretrained, settings, classes=1)
        kind = model_class(settings, self.assets) if settings.custom else Siamese
        if settings.uses_encoder:
            gentler = settings.model_copy(update={"dropout": min(settings.dropout, 0.1)})
            encoder = encoders.encoder(self.assets, pretrained, gentler)
            return kind(settings, encoder, encoder.width)
        vectors = initial_vectors(self.assets) if pretrained else None
        embedding = word_embedding(
            len(self.vocabulary), settings.embedding, vectors, settings.freeze_embedding
        )
        return kind(settings, embedding, settings.embedding)

    def _cut(self, text: str) -> np.ndarray:
        if self.settings.uses_encoder:
            return self.pieces.cut(text)[0]
        return self.vocabulary.encode(self.segmenter(text).words or [""])

    def _texts(self, questions: Sequence[str], answers: Sequence[str]) -> Batch:
        """For a cross-encoder they are pairs; for any other model, one list after the other."""
        asked = [self._ids(text)[: self.settings.question_length] for text in questions]
        given = [self._ids(text)[: self.settings.answer_length] for text in answers]
        if self.crossed:
            return encoders.collate(list(map(self.pieces.fitted_pair, asked, given)))
        if self.settings.uses_encoder:
            return encoders.collate(list(map(self.pieces.single, asked + given)))
        lengths = np.array([len(ids) for ids in asked + given])
        return {"words": torch.from_numpy(np.concatenate(asked + given)), "token_lengths": lengths}

    def collate(self, examples: list[Example], seed: int) -> Batch:
        """Each example's right answer, then its wrong ones."""
        pools = []
        for example in examples:
            own = zlib.crc32((example["question_text"] + example["right"]).encode(errors="replace"))
            drawn = np.random.RandomState([seed, own]).permutation(len(example["wrong"]))
            pools.append(
                [example["right"], *(example["wrong"][n] for n in drawn[: self.settings.negatives])]
            )
        sizes = np.array([len(pool) for pool in pools])
        owners = np.repeat(np.arange(len(pools)), sizes)
        questions = [
            examples[n]["question_text"] for n in (owners if self.crossed else range(len(pools)))
        ]
        batch = self._texts(questions, [text for pool in pools for text in pool])
        return batch | {"questions": len(pools), "owners": torch.from_numpy(owners), "sizes": sizes}

    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> dict[str, Tensor]:
        scores = model(batch).float().flatten()
        scores, real = Sequences(batch["sizes"], scores.device).padded(scores)
        if self.crossed:
            return {"loss": -mask_scores(scores, real).log_softmax(1)[:, 0].sum()}
        hinges = (self.settings.margin - scores[:, :1] + scores[:, 1:]).relu() * real[:, 1:]
        each = hinges.amax(1) if self.settings.hardest else hinges.sum(1) / real[:, 1:].sum(1)
        return {"loss": each.sum()}

    def predictor(
        self, model: nn.Module, device: torch.device
    ) -> Callable[[list[Example]], list[Probabilities]]:
        score = (self._cross_scorer if self.crossed else self._siamese_scorer)(model, device)

        def predict(examples: list[Example]) -> list[Probabilities]:
            # Sorted and distinct, so that no rounding depends on the candidates' order.
            pools = [sorted(set(example["candidates"])) for example in examples]
            pairs = [
                (e["question_text"], text)
                for e, p in zip(examples, pools, strict=True)
                for text in p
            ]
            scores = dict(zip(pairs, score(pairs), strict=True))
            found = []
            for example, pool in zip(examples, pools, strict=True):
                own = [scores[example["question_text"], text] for text in example["candidates"]]
                found.append({"candidates": softmax(own) if pool else np.empty(0)})
            return found

        return predict

    def _cross_scorer(self, model: Any, device: torch.device) -> Callable[..., Iterator[float]]:
        def score(pairs: list[tuple[str, str]]) -> Iterator[float]:
            for part in _parts(pairs):
                batch = self._texts([pair[0] for pair in part], [pair[1] for pair in part])
                yield from model(to_device(batch, device))[:, 0].tolist()

        return score

    def _siamese_scorer(self, model: Any, device: torch.device) -> Callable[..., Iterator[float]]:
        answers: dict[str, Tensor] = {}  # each is read once a pass, however many pools hold it

        def read(texts: set[str], asked: bool) -> Iterator[tuple[str, Tensor]]:
            for part in _parts(sorted(texts, key=lambda text: (len(text), text))):
                batch = self._texts(part, []) if asked else self._texts([], part)
                states, sequences = model.read(to_device(batch, device))
                yield from zip(part, states.cpu().split(sequences.lengths.tolist()), strict=True)

        def score(pairs: list[tuple[str, str]]) -> Iterator[float]:
            questions = {q: s[:, 0].mean(0) for q, s in read({q for q, _ in pairs}, asked=True)}
            answers.update(read({text for _, text in pairs} - answers.keys(), asked=False))
            for part in _parts(pairs):
                states = [answers[text] for _, text in part]
                sequences = Sequences(np.array([len(one) for one in states]), device)
                asked = torch.stack([questions[question] for question, _ in part])
                cosines = model.compare(asked.to(device), torch.cat(states).to(device), sequences)
                yield from (cosines / TEMPERATURE).tolist()

        return score


def _parts(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + _TEXTS_AT_ONCE] for start in range(0, len(items), _TEXTS_AT_ONCE))

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.devices import to_device
from mrc_dist.nn.embedding import word_embedding
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.custom import model_class
from mrc_dist.tasks.opinion.settings import TaskConfig
from mrc_dist.tasks.opinion.stacked import Stacked
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.opinion.tokens import WordTokens
from mrc_dist.tasks.protocol import Batch, Probabilities, Reader
from mrc_dist.tasks.words import initial_vectors
from mrc_dist.text.tokenizer import Tokenizer
from mrc_dist.text.vocabulary import CHARACTERS, TAGS, Vocabulary

_PARTS = ("statement", "passage")


class TaskReader(Reader):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.settings = settings = config.model
        self.assets = assets
        if settings.uses_encoder:
            self.pieces = Tokenizer(assets)
            return
        self.tokenizer = WordTokens.load(settings.tokens, assets)
        self.vocabulary = Vocabulary.load(assets)
        self.tags, self.characters = (Vocabulary.load(assets, name) for name in (TAGS, CHARACTERS))
        if settings.joint and settings.layers > 1 and not settings.custom:
            layers = (f"loss_layer_{number}" for number in range(1, settings.layers + 1))
            self.loss_names = ("loss", *layers, "lambda")

    def build(self, pretrained: bool) -> nn.Module:
        settings = self.settings
        if settings.uses_encoder:
            return encoders.classifier(self.assets, pretrained, settings, len(CLASSES))
        vectors = initial_vectors(self.assets) if pretrained else None
        embedding = word_embedding(
            len(self.vocabulary), settings.embedding, vectors, settings.freeze_embedding
        )
        kind = model_class(settings, self.assets) if settings.custom else Stacked
        return kind(settings, embedding, len(self.tags), len(self.characters))

    def collate(self, examples: list[Example], seed: int) -> Batch:
        if self.settings.uses_encoder:
            ids = ([self.pieces.cut(e[part]["text"])[0] for e in examples] for part in _PARTS)
            batch = encoders.collate(list(map(self.pieces.fitted_pair, *ids)))
        else:
            batch = self._words([e[part] for part in _PARTS for e in examples])
        if "label" in examples[0]:
            batch["labels"] = torch.tensor([example["label"] for example in examples])
        return batch

    def _words(self, texts: list[dict[str, str]]) -> Batch:
        # An empty text is read as one unknown word.
        words, tags = ([t[key].split() or [" "] for t in texts] for key in ("words", "tags"))
        tokens = list(map(self.tokenizer, words, tags))
        batch: Batch = {
            "tokens": torch.from_numpy(self.vocabulary.encode([*chain(*tokens)])),
            "lengths": np.array([len(some) for some in tokens]).reshape(2, -1),
        }
        if self.settings.tokens.endswith("_pos"):
            batch["tags"] = torch.from_numpy(self.tags.encode([*chain(*tags)]))
        if self.settings.tokens == "word_character_pos":
            sizes = torch.tensor([len(word) for word in chain(*words)])
            batch["characters"] = torch.from_numpy(self.characters.encode("".join(chain(*words))))
            batch["first_characters"] = sizes.cumsum(0) - sizes
        return batch

    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> dict[str, Tensor]:
        labels = batch["labels"]
        *lower, top = heads = [
            nn.functional.cross_entropy(scores, labels, reduction="sum")
            for scores in _by_head(model(batch))
        ]
        if not lower:
            return {"loss": top}
        weight = max(0.0, 1 - self.settings.joint_decay * epoch)
        losses = {f"loss_layer_{number}": loss for number, loss in enumerate(heads, 1)}
        losses["lambda"] = top.new_full((), weight * len(labels))
        return losses | {"loss": top + weight * sum(lower)}

    def predictor(
        self, model: nn.Module, device: torch.device
    ) -> Callable[[list[Example]], list[Probabilities]]:
        def predict(examples: list[Example]) -> list[Probabilities]:
            scores = _by_head(model(to_device(self.collate(examples, seed=0), device)))[-1]
            return [{"classes": row} for row in scores.softmax(-1).cpu().numpy()]

        return predict


def _by_head(scores: Tensor) -> Tensor:
    return scores.float().reshape(-1, *scores.shape[-2:])

"""Documents are read apart and normalised together: one softmax spans all of a question's words."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.devices import to_device
from mrc_dist.nn.embedding import word_embedding
from mrc_dist.nn.padding import Sequences
from mrc_dist.shards.format import Example
from mrc_dist.tasks import encoders
from mrc_dist.tasks.custom import model_class
from mrc_dist.tasks.multidoc import transformer
from mrc_dist.tasks.multidoc.match_lstm import MatchLSTM
from mrc_dist.tasks.multidoc.mixed import Mixed
from mrc_dist.tasks.multidoc.qanet import QANet
from mrc_dist.tasks.multidoc.settings import TaskConfig
from mrc_dist.tasks.protocol import Batch, Probabilities, Reader
from mrc_dist.tasks.words import initial_vectors
from mrc_dist.text.tokenizer import Tokenizer
from mrc_dist.text.vocabulary import Vocabulary

_READERS = {"mixed": Mixed, "bidaf": Mixed, "match_lstm": MatchLSTM, "qanet": QANet}


class TaskReader(Reader):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        self.settings = config.model
        self.assets = assets
        if config.model.uses_encoder:
            self.pieces = Tokenizer(assets)
        else:
            self.vocabulary = Vocabulary.load(assets)

    def build(self, pretrained: bool) -> nn.Module:
        settings = self.settings
        if settings.uses_encoder:
            encoder = encoders.encoder(self.assets, pretrained, settings)
            return transformer.Transformer(encoder)
        vectors = initial_vectors(self.assets) if pretrained else None
        embedding = word_embedding(
            len(self.vocabulary), settings.embedding, vectors, settings.freeze_embedding
        )
        kind = model_class(settings, self.assets) if settings.custom else _READERS[settings.type]
        return kind(settings, embedding)

    def _words(self, examples: list[Example]) -> Batch:
        # An empty question is read as one unknown word.
        questions = [example["question"].split() or [""] for example in examples]
        passages = [passage.split() for example in examples for passage in example["passages"]]
        owners = [n for n, example in enumerate(examples) for _ in example["passages"]]
        batch: Batch = {
            "question_words": torch.from_numpy(self.vocabulary.encode([*chain(*questions)])),
            "question_lengths": np.array([len(question) for question in questions]),
            "passage_words": torch.from_numpy(self.vocabulary.encode([*chain(*passages)])),
            "passage_lengths": np.array([len(passage) for passage in passages]),
            "passage_owners": torch.tensor(owners),
        }
        if self.settings.features:
            features = np.concatenate([example["features"] for example in examples])
            batch["features"] = torch.from_numpy(features).float()
        return batch

    def collate(self, examples: list[Example], seed: int) -> Batch:
        pretrained = self.settings.uses_encoder
        batch = transformer.collate(self.pieces, examples) if pretrained else self._words(examples)
        batch["lengths"] = np.array([example["length"] for example in examples])
        if "span" in examples[0]:
            batch["span"] = torch.tensor([example["span"] for example in examples])
        return batch

    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> dict[str, Tensor]:
        return {"loss": -_log_probabilities(model, batch).gather(1, batch["span"][:, None]).sum()}

    def predictor(
        self, model: nn.Module, device: torch.device
    ) -> Callable[[list[Example]], list[Probabilities]]:
        def predict(examples: list[Example]) -> list[Probabilities]:
            readable = [example for example in examples if example["length"]]
            rows = iter(np.empty((0, 0, 2), np.float32))
            if readable:
                batch = to_device(self.collate(readable, seed=0), device)
                rows = iter(_log_probabilities(model, batch).exp().cpu().numpy())
            found = []
            for example in examples:
                length = example["length"]
                start, end = (next(rows)[:length] if length else np.empty((0, 2), np.float32)).T
                found.append({"positions": example["positions"], "start": start, "end": end})
            return found

        return predict


def _log_probabilities(model: nn.Module, batch: Batch) -> Tensor:
    """(questions, words of all a question's passages, 2), for starts and for ends."""
    scores = model(batch).float()
    padded, mask = Sequences(batch["lengths"], scores.device).padded(scores)
    return mask_scores(padded, mask[..., None]).log_softmax(1)

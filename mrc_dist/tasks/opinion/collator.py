from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import final

import numpy as np

from mrc_dist.tasks import soft_labels
from mrc_dist.tasks.inputs.tokens import collate_inputs
from mrc_dist.tasks.inputs.words import WordInputs
from mrc_dist.tasks.interface import Collator, Forward
from mrc_dist.tasks.opinion.schema import OpinionEval, OpinionTrain, TaskConfig, TextPair, WordBatch
from mrc_dist.tasks.opinion.statements import CLASSES
from mrc_dist.tasks.opinion.tokens import WordTokens
from mrc_dist.tasks.schema import Batch, Probabilities
from mrc_dist.text.vocabulary import CHARACTERS, FREQUENT, TAGS, Vocabulary


@final
class OpinionCollator(Collator[TaskConfig, OpinionTrain, OpinionEval]):
    def __init__(self, config: TaskConfig, assets: Path) -> None:
        super().__init__(config, assets)
        if not config.model.uses_encoder:
            self.to_tokens = WordTokens(config.model.tokens, Vocabulary.load(assets, FREQUENT))
            self.tags = Vocabulary.load(assets, TAGS)
            self.characters = Vocabulary.load(assets, CHARACTERS)

    def collate(self, examples: Sequence[OpinionTrain], seed: int) -> Batch:
        labels = np.array([example["label"] for example in examples])
        batch = {**self._texts(examples), "labels": labels}
        if self.config.distils:
            batch["targets"] = np.stack(list(map(self._targets, examples)))
        return batch

    def _targets(self, example: OpinionTrain) -> np.ndarray:
        label = soft_labels.one_hot(len(CLASSES), example["label"])
        weight = self.config.train.teacher_weight
        return soft_labels.targets(example, example.get("teacher", label), label, weight)

    def predict(self, examples: Sequence[OpinionEval], forward: Forward) -> list[Probabilities]:
        return [{"classes": row} for row in forward(self._texts(examples))]

    def _texts(self, examples: Sequence[TextPair]) -> Batch:
        if isinstance(self.inputs, WordInputs):
            return self._words(examples, self.inputs.vocabulary)
        statements = (self.inputs.encode(one["statement"]["text"]) for one in examples)
        passages = (self.inputs.encode(one["passage"]["text"]) for one in examples)
        return collate_inputs(list(map(self.inputs.tokenizer.truncated_pair, statements, passages)))

    def _words(self, examples: Sequence[TextPair], vocabulary: Vocabulary) -> Batch:
        texts = [one["statement"] for one in examples] + [one["passage"] for one in examples]
        # An empty text is read as one unknown word.
        words = [text["words"].split() or [" "] for text in texts]
        tags = [text["tags"].split() or [" "] for text in texts]
        tokens = list(map(self.to_tokens, words, tags))
        batch: WordBatch[np.ndarray] = {
            "tokens": vocabulary.encode([*chain(*tokens)]),
            "lengths": np.array(list(map(len, tokens))).reshape(2, -1),
        }
        if self.to_tokens.kind.endswith("_pos"):
            batch["tags"] = self.tags.encode([*chain(*tags)])
        if self.to_tokens.kind == "word_character_pos":
            sizes = np.array([len(word) for word in chain(*words)])
            batch["characters"] = self.characters.encode("".join(chain(*words)))
            batch["first_characters"] = sizes.cumsum() - sizes
        return batch

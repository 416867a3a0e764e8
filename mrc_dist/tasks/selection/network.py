import math
from collections.abc import Callable
from typing import cast, final

from torch import Tensor, nn

from mrc_dist.nn.attention import mask_scores
from mrc_dist.nn.contrast import contrastive_loss, ranks
from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.network import Network
from mrc_dist.tasks.selection.models.embedder import Embedder
from mrc_dist.tasks.selection.models.siamese import ReadsApart
from mrc_dist.tasks.selection.schema import (
    CompareBatch,
    ContrastBatch,
    PoolBatch,
    ReadBatch,
    TaskConfig,
)

TEMPERATURE = 0.1  # turns cosines into probabilities; one model's ranking does not depend on it

TrainBatch = PoolBatch[Tensor] | ContrastBatch[Tensor]
EvalBatch = ReadBatch[Tensor] | CompareBatch[Tensor]


@final
class TaskNetwork(Network[TaskConfig, TrainBatch, EvalBatch]):
    def build_class(self, model_class: Callable[..., nn.Module], layers: InputLayers) -> nn.Module:
        return model_class(self.config.model, *layers.embedding_or_encoder(self.config.model))

    def losses(self, model: nn.Module, batch: TrainBatch, epoch: int) -> dict[str, Tensor]:
        if self.config.contrasts:
            return {"loss": self._contrast(cast(Embedder, model), cast(ContrastBatch, batch))}
        return self._pool_losses(model, cast(PoolBatch, batch))

    def _contrast(self, model: Embedder, batch: ContrastBatch[Tensor]) -> Tensor:
        config, keys, own = self.config, batch["keys"], batch["own"]
        room = math.ceil(config.train.batch_size / ranks()) * (1 + config.model.negatives)
        questions, passages = model.vectors(batch).split([len(own), len(keys)])
        return contrastive_loss(questions, passages, keys, own, batch["right"], room)

    def _pool_losses(self, model: nn.Module, batch: PoolBatch[Tensor]) -> dict[str, Tensor]:
        settings, flat = self.config.model, model(batch).float().flatten()
        # (questions, pool), with the right answer first
        scores, mask = Sequences(batch["pool_lengths"], flat.device).padded(flat)
        if "targets" in batch:
            logits = scores if settings.reads_pairs else scores / TEMPERATURE
            return {"loss": -(batch["targets"] * mask_scores(logits, mask).log_softmax(1)).sum()}
        if settings.reads_pairs:
            return {"loss": -mask_scores(scores, mask).log_softmax(1)[:, 0].sum()}
        hinges = (settings.margin - scores[:, :1] + scores[:, 1:]).relu() * mask[:, 1:]
        by_question = hinges.amax(1) if settings.hardest else hinges.sum(1) / mask[:, 1:].sum(1)
        return {"loss": by_question.sum()}

    def outputs(self, model: nn.Module, batch: EvalBatch) -> Tensor:
        if batch["step"] == "pairs":
            return model(batch)[:, 0]
        siamese = cast(ReadsApart, model)
        if batch["step"] == "compare":
            answers = Sequences(batch["answer_lengths"], batch["answers"].device)
            return siamese.compare(batch["questions"], batch["answers"], answers) / TEMPERATURE
        read, texts = siamese.read(batch)
        if batch["step"] == "answers":
            return read
        return texts.means(read[:, 0])

from collections.abc import Callable
from typing import final

from torch import Tensor, nn

from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.network import Network
from mrc_dist.tasks.opinion.schema import LabelledBatch, TaskConfig
from mrc_dist.text.vocabulary import CHARACTERS, TAGS, Vocabulary


@final
class TaskNetwork(Network[TaskConfig, LabelledBatch[Tensor]]):
    """A model gives (examples, classes) scores, or (heads, examples, classes) to train jointly."""

    def build_class(self, model_class: Callable[..., nn.Module], layers: InputLayers) -> nn.Module:
        sizes = (len(Vocabulary.load(self.assets, name)) for name in (TAGS, CHARACTERS))
        return model_class(self.config.model, layers.embedding(self.config.model), *sizes)

    def losses(
        self, model: nn.Module, batch: LabelledBatch[Tensor], epoch: int
    ) -> dict[str, Tensor]:
        labels = batch.get("targets", batch["labels"])
        by_head = [
            nn.functional.cross_entropy(scores, labels, reduction="sum")
            for scores in _by_head(model(batch))
        ]
        *lower, top = by_head
        if not lower:
            return {"loss": top}
        weight = max(0.0, 1 - self.config.model.joint_decay * epoch)
        losses = {"loss": top + weight * sum(lower)}
        if not self.config.model.custom:  # its heads need not be layers
            losses |= {f"loss_layer_{number}": loss for number, loss in enumerate(by_head, 1)}
            # Not a loss. It is scaled up because all that is logged is divided by the examples.
            losses["lambda"] = top.new_full((), weight * len(labels))
        return losses

    def outputs(self, model: nn.Module, batch: LabelledBatch[Tensor]) -> Tensor:
        return _by_head(model(batch))[-1].softmax(-1)


def _by_head(scores: Tensor) -> Tensor:
    return scores.float().reshape(-1, *scores.shape[-2:])

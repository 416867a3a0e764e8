from typing import final

from mrc_dist.tasks.topic.schema import TaskConfig, TopicBatch
from torch import Tensor, nn

from mrc_dist.tasks.network import Network
from mrc_dist.tasks.schema import TextBatch


@final
class TaskNetwork(Network[TaskConfig, TopicBatch[Tensor], TextBatch[Tensor]]):
    def losses(self, model: nn.Module, batch: TopicBatch[Tensor], epoch: int) -> dict[str, Tensor]:
        scores = model(batch).float()
        return {"loss": nn.functional.cross_entropy(scores, batch["labels"], reduction="sum")}

    def outputs(self, model: nn.Module, batch: TextBatch[Tensor]) -> Tensor:
        return model(batch).float().softmax(-1)

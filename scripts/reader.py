"""A task's collator and network together, for checks that run a model outside the trainer."""

from mrc_dist.nn.devices import as_tensors
from mrc_dist.tasks import network_for, task_named


class Reader:
    def __init__(self, config, assets):
        self.collator = task_named(config.task).collator(config, assets)
        self.network = network_for(config, assets)
        self.build, self.losses = self.network.build, self.network.losses
        self.loss_names = self.network.loss_names

    def collate(self, examples, seed):
        return as_tensors(self.collator.collate(examples, seed))

    def predictor(self, model, device):
        return self.collator.predictor(self.network.forward_on(model, device))

"""For the checks that run every model, outside the trainer too."""

from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import torch
from torch import nn

from mrc_dist.nn.devices import as_tensors
from mrc_dist.settings import Config, ModelSettings
from mrc_dist.shards import plan
from mrc_dist.shards.dataset import Dataset
from mrc_dist.tasks import TASKS, config_type, network_for, task_named
from mrc_dist.tasks.interface import Predict
from mrc_dist.tasks.schema import Batch, Example
from scripts.runs import Overrides, config_of

# The keys that give a multidoc reader losses beyond that of one span, turned on and off.
_SWITCHES = ("model.rank_prior", "model.document_loss", "model.yesno_head")
ALL_LOSSES: Overrides = {**dict.fromkeys(_SWITCHES, True), "data.labels": "all"}
SPAN_LOSS: Overrides = {**dict.fromkeys(_SWITCHES, False), "data.labels": "best"}


class Reader:
    """A task's collator and network together."""

    def __init__(self, config: Config, assets: Path) -> None:
        self.config = config
        self.collator = task_named(config.task).collator(config, assets)
        self.network = network_for(config, assets)
        self.losses = self.network.losses

    def build(self, pretrained: bool) -> nn.Module:
        """Adapters start as after some steps, since at first only half of them has a gradient."""
        model = self.network.build(pretrained)
        for name, weight in model.named_parameters():
            if ".lora_B." in name:
                nn.init.normal_(weight, std=0.05)
        return model

    def collate(self, examples: Sequence[Example], seed: int) -> Batch:
        return as_tensors(self.collator.collate(examples, seed))

    def predictor(self, model: nn.Module, device: torch.device) -> Predict:
        return self.collator.predictor(self.network.forward_on(model, device))


class PreparedReader(Reader):
    """With the training data that was prepared for `settings`, alone in their `data.cache`."""

    def __init__(self, recipe: str, settings: Overrides) -> None:
        cache = Path(str(settings["data.cache"]))
        (assets,), (shards,) = cache.glob("assets-*"), cache.glob("train-*")
        super().__init__(config_of(recipe, settings), assets)
        self.dataset = Dataset[Example](str(shards))

    def batches(self, steps: int) -> Iterator[Sequence[Example]]:
        """The examples of seed 1's first steps."""
        size = self.config.train.batch_size
        return self.dataset.stream(plan.global_batches(self.dataset.bounds, 1, size, 0, steps))


def other_models(listed: Container[tuple[str, str]]) -> Iterator[tuple[str, str, bool]]:
    """Each built-in task and model.type that is not `listed`, and whether it needs an encoder."""
    for task in TASKS:
        settings = config_type(task).model_fields["model"].annotation
        assert isinstance(settings, type) and issubclass(settings, ModelSettings)
        for kind, keys in settings.built_in().items():
            if (task, kind) not in listed:
                yield task, kind, "encoder" in keys and "embedding" not in keys


def tiny_settings(task: str) -> Overrides:
    """Those of the settings for a quick run that the task has."""
    settings = {"data.segmenter": "rjieba", "data.min_count": 1, "model.hidden": 16}
    keys = config_type(task).dotted_fields()
    return {key: value for key, value in settings.items() if key in keys}

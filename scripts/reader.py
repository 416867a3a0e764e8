"""For the checks that run every model, outside the trainer too."""

from mrc_dist.nn.devices import as_tensors
from mrc_dist.tasks import TASKS, config_type, network_for, task_named

# The keys that give a multidoc reader losses beyond that of one span, turned on and off.
_SWITCHES = ("model.rank_prior", "model.document_loss", "model.yesno_head")
ALL_LOSSES = dict.fromkeys(_SWITCHES, True) | {"data.labels": "all"}
SPAN_LOSS = dict.fromkeys(_SWITCHES, False) | {"data.labels": "best"}


class Reader:
    """A task's collator and network together."""

    def __init__(self, config, assets):
        self.collator = task_named(config.task).collator(config, assets)
        self.network = network_for(config, assets)
        self.build, self.losses = self.network.build, self.network.losses

    def collate(self, examples, seed):
        return as_tensors(self.collator.collate(examples, seed))

    def predictor(self, model, device):
        return self.collator.predictor(self.network.forward_on(model, device))


def other_models(listed):
    """Each built-in task and model.type that is not `listed`, and whether it needs an encoder."""
    for task in TASKS:
        for kind, keys in config_type(task).model_fields["model"].annotation.built_in().items():
            if (task, kind) not in listed:
                yield task, kind, "encoder" in keys and "embedding" not in keys


def tiny_settings(task):
    """Those of the settings for a quick run that the task has."""
    settings = {"data.segmenter": "rjieba", "data.min_count": 1, "model.hidden": 16}
    keys = config_type(task).dotted_fields()
    return {key: value for key, value in settings.items() if key in keys}

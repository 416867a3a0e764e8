from collections.abc import Callable
from typing import final

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from mrc_dist.errors import RunError
from mrc_dist.store import layout
from mrc_dist.tasks.extractive.models import Extractor
from mrc_dist.tasks.extractive.schema import SpanBatch, TaskConfig, WindowBatch
from mrc_dist.tasks.inputs.generating import Quoter
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.network import Network


@final
class TaskNetwork(Network[TaskConfig, SpanBatch[Tensor], WindowBatch[Tensor]]):
    def build(self, pretrained: bool, lazy: bool = False) -> nn.Module:
        model, settings = super().build(pretrained, lazy), self.config.model
        untrained = settings.own_head == "auto" and self.config.train.max_steps == 0
        if pretrained and not settings.generates and (settings.own_head is True or untrained):
            weights = load_file(self.assets / layout.PRETRAINED_HEAD)
            if settings.own_head is True and not weights:
                raise RunError(f"model.own_head: {settings.encoder} has no head for QA.")
            # New gates keep their initial values, and a head of another kind is not used.
            model.get_submodule("head").load_state_dict(weights, strict=False)
        return model

    def build_class(self, model_class: Callable[..., nn.Module], layers: InputLayers) -> nn.Module:
        return Extractor(self.config.model, layers, model_class)

    def losses(self, model: nn.Module, batch: SpanBatch[Tensor], epoch: int) -> dict[str, Tensor]:
        if isinstance(model, Quoter):
            return {"loss": model.loss(batch)}
        settings, spans = self.config.model, batch["spans"][:, :, None]
        allowed = batch["allowed"][:, None, :, None]
        kind = settings.kl if "kl" in settings.declared_keys else "none"

        def total(terms: Tensor) -> Tensor:
            """Sums over tokens and inputs; averages start and end, and an input's questions."""
            return (terms.sum(2).mean(-1) * batch["weights"]).sum()

        if kind == "dropout":
            scores, other_scores = model(_twice(batch)).chunk(2)
        else:
            scores = model(batch)
        log_p = scores.log_softmax(2).masked_fill(~allowed, 0)  # (inputs, questions, longest, 2)
        targets = batch.get("targets")
        if targets is None:
            targets = torch.zeros_like(log_p).scatter(2, spans, 1.0)
        loss = -total(targets * log_p)
        if kind == "none":
            return {"loss": loss}
        if kind == "smoothed":  # from the smoothed labels to the prediction
            spread = settings.smoothing * allowed / allowed.sum(2, keepdim=True)
            gold = spread + (1 - settings.smoothing) * targets
            kl = total(gold.xlogy(gold) - gold * log_p)
        else:  # both ways between two passes with different dropout
            log_q = other_scores.log_softmax(2).masked_fill(~allowed, 0)
            loss = (loss - total(targets * log_q)) / 2
            kl = total((log_p.exp() - log_q.exp()) * (log_p - log_q)) / 2
        return {"loss": loss + settings.kl_weight * kl, "kl": kl}

    def outputs(self, model: nn.Module, batch: WindowBatch[Tensor]) -> Tensor:
        return model(batch)[:, 0]


def _twice(batch: WindowBatch[Tensor]) -> WindowBatch[Tensor]:
    """Each input twice in one pass. Two passes would keep every gradient until both are done."""
    return {
        "tokens": batch["tokens"].repeat(2, 1),
        "token_lengths": np.tile(batch["token_lengths"], 2),
        "allowed": batch["allowed"].repeat(2, 1),
        "marks": torch.cat([batch["marks"], batch["marks"] + len(batch["tokens"])]),
    }

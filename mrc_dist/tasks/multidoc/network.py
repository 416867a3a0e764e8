"""Documents are read apart and normalised together: one softmax spans all of a question's words."""

from collections.abc import Callable
from typing import final

import torch
from torch import Tensor, nn

from mrc_dist.nn.padding import Sequences
from mrc_dist.tasks.inputs.generating import Quoter
from mrc_dist.tasks.inputs.layers import InputLayers
from mrc_dist.tasks.multidoc.schema import SpanBatch, TaskConfig
from mrc_dist.tasks.network import Network


@final
class TaskNetwork(Network[TaskConfig, SpanBatch[Tensor]]):
    def build_class(self, model_class: Callable[..., nn.Module], layers: InputLayers) -> nn.Module:
        return model_class(self.config.model, layers.embedding(self.config.model))

    def losses(self, model: nn.Module, batch: SpanBatch[Tensor], epoch: int) -> dict[str, Tensor]:
        if isinstance(model, Quoter):
            return {"loss": model.loss(batch)}
        scores, yesno = model(batch)
        questions = Sequences(batch["lengths"], scores.device)
        log_p, parts = _log_probabilities(scores, questions, batch), {}
        if "selected" in batch:
            parts["document_loss"] = _document_loss(questions.whole.flatten([log_p]), batch)
        if yesno is not None:
            parts["yesno_loss"] = _yesno_loss(yesno.float(), batch["yesno"])
        return {"loss": sum(parts.values(), -(batch["targets"] * log_p).sum()), **parts}

    def outputs(self, model: nn.Module, batch: SpanBatch[Tensor]) -> Tensor:
        """(questions, words, 2). A yes/no head's four probabilities come first, as two rows."""
        scores, yesno = model(batch)
        words = _log_probabilities(scores, Sequences(batch["lengths"], scores.device), batch).exp()
        if yesno is None:
            return words
        head = torch.cat([yesno[:, :-1].softmax(-1), yesno[:, -1:].sigmoid()], dim=-1)
        return torch.cat([head.reshape(-1, 2, 2), words], dim=1)


def _log_probabilities(scores: Tensor, questions: Sequences, batch: SpanBatch[Tensor]) -> Tensor:
    """(questions, words of all a question's passages, 2), for starts and for ends."""
    scores = scores.float() + batch["prior"][:, None] if "prior" in batch else scores.float()
    return questions.padded_scores(scores).log_softmax(1)


def _document_loss(log_p: Tensor, batch: SpanBatch[Tensor]) -> Tensor:
    """A document's probability is the sum of its words', so any reader has one."""
    words = Sequences(batch["passage_lengths"], log_p.device).padded_scores(log_p)
    return -(batch["selected"] * words.logsumexp(1).mean(-1)).sum()


def _yesno_loss(scores: Tensor, targets: Tensor) -> Tensor:
    label = -(targets[:, :-1] * scores[:, :-1].log_softmax(-1)).sum()
    bare = nn.functional.binary_cross_entropy_with_logits
    known = (targets[:, -1] >= 0).float()
    return label + bare(scores[:, -1], targets[:, -1], known, reduction="sum")

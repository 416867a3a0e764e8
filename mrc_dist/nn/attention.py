import torch
from torch import Tensor, nn


def mask_scores(scores: Tensor, mask: Tensor) -> Tensor:
    """Scores whose softmax gives padding no weight, and is finite even if all is padding."""
    return scores.masked_fill(~mask, torch.finfo(scores.dtype).min)


def additive_scores(layer: nn.Linear, keys: Tensor) -> Tensor:
    """vᵀ tanh(keys), in fp32. Below a softmax its gradients nearly cancel, as 16 bits cannot."""
    return (keys.float().tanh() * layer.weight).sum(-1)


def question_affinity(passage: Tensor, question: Tensor, question_mask: Tensor) -> Tensor:
    """(sequences, passage_len, question_len)"""
    return mask_scores(passage @ question.transpose(1, 2), question_mask[:, None])


def attention_flow(
    passage: Tensor, passage_mask: Tensor, question: Tensor, question_mask: Tensor
) -> Tensor:
    """BiDAF's [h; ũ; h⊙ũ; h⊙h̃]: (sequences, passage_len, width) to four times that width."""
    affinity = question_affinity(passage, question, question_mask)
    context_to_query = affinity.softmax(-1) @ question  # (sequences, passage_len, width)
    salience = mask_scores(affinity.amax(-1), passage_mask).softmax(-1)
    query_to_context = salience[:, None] @ passage  # (sequences, 1, width)
    parts = [passage, context_to_query, passage * context_to_query, passage * query_to_context]
    return torch.cat(parts, dim=-1)


class SelfAttention(nn.Module):
    """softmax((W₁g)(W₂g)ᵀ/√d) g within each sequence."""

    def __init__(self, width: int, key_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, key_width, bias=False)
        self.key = nn.Linear(width, key_width, bias=False)
        self.scale = key_width**-0.5

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        query = self.query(states) * self.scale
        affinity = query @ self.key(states).transpose(1, 2)
        return mask_scores(affinity, mask[:, None]).softmax(-1) @ states

"""Yes, No or Depends: what the references say.

An answer is *bare* if it is only the label in some language, such as 是. No span need hold it.
"""

from mrc_dist.tasks.multidoc.schema import MultidocReference

LABELS = ("Yes", "No", "Depends")
NO_TARGETS = [0.0] * len(LABELS) + [-1.0]  # nor is it known whether the answer is bare
TYPES = ("YES_NO", "")  # of the questions that may have a label
_BARE = {
    **dict.fromkeys(["yes", "true", "是", "是的", "对", "對"], "Yes"),
    **dict.fromkeys(["no", "false", "否", "不是", "不对", "不對"], "No"),
}


def bare_label(answer: str) -> str | None:
    return _BARE.get(answer.strip().rstrip("。.!！").lower())


def is_bare(reference: MultidocReference) -> bool:
    answers = filter(str.strip, reference["answers"])
    return reference["type"] in TYPES and all(map(bare_label, answers))


def labels_of(reference: MultidocReference) -> list[str]:
    """Any of them is right. Empty for another kind of question."""
    if is_bare(reference):
        return [label for label in map(bare_label, reference["answers"]) if label]
    stated = reference["yesno"] if reference["type"] == "YES_NO" else []
    return [label for label in stated if label in LABELS]


def head_targets(reference: MultidocReference) -> list[float]:
    """Each label's share of the references, and whether they are bare."""
    labels = labels_of(reference)
    shares = [labels.count(label) / max(len(labels), 1) for label in LABELS]
    return [*shares, float(is_bare(reference))]

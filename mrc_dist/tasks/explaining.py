"""What the report shows of an answer: why it was missed, and where its probability lay."""

import numpy as np

NOT_CHOSEN, CUT_OFF, WRONG_SPAN = "passage not chosen", "answer cut off", "wrong span"
NO_NEAR_SPAN = "no span of any document is near the answer"
ABSTAINED, UNANSWERABLE = "gave no answer", "no answer was right"
NOT_QUOTED = "reference not in the passage"
CAUSES = {
    NOT_CHOSEN: "The text that the model read does not hold the reference.",
    CUT_OFF: "The reference lies past the passage's limit, or is longer than an answer may be.",
    WRONG_SPAN: "The model read the span that is nearest to the reference, and chose another.",
    NO_NEAR_SPAN: "The reference is in the labeller's own words: no span reaches word F1 0.5.",
    NOT_QUOTED: "The question's passage does not hold the reference word for word.",
    ABSTAINED: "The model could have given the reference, and abstained.",
    UNANSWERABLE: "The question has no answer, and the model gave one.",
}
_LEVELS = 10  # of shading


def inside(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For each token, the probability that the answer starts no later and ends no earlier."""
    return start.cumsum() * end[::-1].cumsum()[::-1]


def shades(offsets: np.ndarray, shares: np.ndarray, peak: float) -> list[tuple[int, int, float]]:
    """(start, end, probability) in the text's order, rounded to tenths of the question's `peak`.

    Neighbours that round alike are joined, and what rounds to nothing is left out.
    """
    levels = np.rint(_LEVELS * shares / peak) if peak > 0 else np.zeros(len(shares))
    joined: list[tuple[int, int, float]] = []
    for (start, end), level in sorted(zip(offsets.tolist(), levels.tolist(), strict=True)):
        share = float(f"{peak * level / _LEVELS:.3g}")
        if joined and joined[-1][2] == share and start <= joined[-1][1] + 1:  # across a space
            start = joined.pop()[0]
        joined.append((start, end, share))
    return [shade for shade in joined if shade[2]]

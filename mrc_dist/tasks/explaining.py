"""What the report shows of an answer: why it was missed, and where its probability lay."""

import numpy as np

NOT_CHOSEN, CUT_OFF, WRONG_SPAN = "passage not chosen", "answer cut off", "wrong span"
NOT_READ, WRONG_DOCUMENT, NO_MATCH = "passage not read", "wrong document", "no matching span"
WRONG_YESNO = "wrong yes or no"
ABSTAINED, UNANSWERABLE = "gave no answer", "no answer was right"
NOT_QUOTED = "reference not in the passage"
CAUSES = {
    NOT_CHOSEN: "The text that the model read does not hold the reference.",
    CUT_OFF: "The reference lies past the passage's limit, or is longer than an answer may be.",
    NOT_READ: "The documents hold a better span than any in the text that the model read.",
    WRONG_DOCUMENT: "The model read a better span in another document than the one it chose.",
    WRONG_SPAN: "The model read a better span in the same text, and chose another.",
    NO_MATCH: "The reference is in the labeller's own words, so no span equals it.",
    WRONG_YESNO: "The model gave the wrong one of yes and no, or erred on whether one was wanted.",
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

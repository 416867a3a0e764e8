"""Why an answer was missed. A limit is blamed only where it stood in the way."""

import numpy as np

from mrc_dist.tasks.explaining import ABSTAINED, CUT_OFF, WRONG_SPAN
from mrc_dist.tasks.interface import Decoder, Explainer, Scorer
from mrc_dist.tasks.schema import EvalExample, Prediction, Probabilities


def cause_of_miss(
    decoder: Decoder,
    scorer: Scorer,
    example: EvalExample,
    probabilities: Probabilities,
    answer: Prediction,
) -> str | None:
    if not (isinstance(decoder, Explainer) and example["reference"]):
        return None
    cause = decoder.why_missed(example, answer)
    if cause == CUT_OFF:
        # Decoders multiply the longest answer by `stretch`.
        unlimited = probabilities | {"stretch": np.array(len(probabilities["start"]))}
        if not scorer.is_right(decoder.decode(example, unlimited), example["reference"]):
            return WRONG_SPAN if answer["answer"] else ABSTAINED
    return cause

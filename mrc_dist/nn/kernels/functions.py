"""Functions that are exact to rounding and, unlike libm's, vectorise. NaN stays NaN."""

import math
from functools import partial
from typing import Any

import numpy as np

from mrc_dist.nn.kernels.running import F32, compiled

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# tanh(x) = x P(x²)/Q(x²), to within 4e-7 for |x| ≤ 9.
_SATURATED = np.float32(9)
_P = tuple(np.array([1, 0.133803144, 0.00349475454, 2.05960178e-05, 1.33379602e-08], "f4"))
_Q = tuple(np.array([1, 0.467136318, 0.0258737776, 0.000328429817, 7.76941961e-07], "f4"))
# exp(x) = 2ⁿ exp(x - n ln 2). ln 2 is given in two parts, of which the first multiplies exactly.
_UNDERFLOW, _LOG2_E = np.float32(-87), np.float32(1 / math.log(2))
_LN2 = tuple(np.array([355 / 512, math.log(2) - 355 / 512], "f4"))
_SERIES = tuple(np.array([1 / math.factorial(n) for n in range(7, -1, -1)], "f4"))


@compiled
def tanh(x: Any) -> Any:
    x = _SATURATED if x > _SATURATED else x
    x = -_SATURATED if x < -_SATURATED else x
    y = x * x
    numerator = _P[0] + y * (_P[1] + y * (_P[2] + y * (_P[3] + y * _P[4])))
    denominator = _Q[0] + y * (_Q[1] + y * (_Q[2] + y * (_Q[3] + y * _Q[4])))
    return x * numerator / denominator


@compiled
def exp(x: Any) -> Any:
    """For x ≤ 0, as in a softmax."""
    n = np.floor((x if x > _UNDERFLOW else _UNDERFLOW) * _LOG2_E + HALF)
    rest, total = x - n * _LN2[0] - n * _LN2[1], ZERO
    for coefficient in _SERIES:
        total = total * rest + coefficient
    power = np.int32((np.int32(n) + 127) << 23).view(np.float32)
    return ZERO if x < _UNDERFLOW else total * power


@partial(compiled, fastmath={"contract", "reassoc"})
def dot(left: F32, right: F32) -> Any:
    total = ZERO
    for j in range(len(left)):
        total += left[j] * right[j]
    return total

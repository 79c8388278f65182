"""Dynamic time warping, between series of any lengths."""

import math

import numpy as np
from numba.extending import register_jitable

from proxsql.maths.model import Loop, Measure
from proxsql.maths.registry import declare

LEAST_SAFE_SUM = 1e-280  # a smaller sum of squares may have lost terms to underflow
_RESCALE = 2.0**600


@register_jitable(error_model="numpy")
def _least_sum(a: np.ndarray, b: np.ndarray, band: int, shrink: float, grow: float) -> float:
    """The least sum of squared differences along a path. Values are multiplied by `shrink`, differences by `grow`."""
    behind, ahead = band + max(len(a) - len(b), 0), band + max(len(b) - len(a), 0)
    sums = np.full(len(b) + 1, math.inf)  # sums[j + 1] ends at b[j], and at the value of a before this one
    sums[0] = 0.0
    for i in range(len(a)):
        first = max(i - behind, 0)
        diagonal, last, x = sums[first], math.inf, a[i] * shrink
        sums[first] = math.inf
        for j in range(first, min(i + ahead + 1, len(b))):
            apart, above = (x - b[np.uint64(j)] * shrink) * grow, sums[np.uint64(j + 1)]
            last = apart * apart + min(last, min(above, diagonal))
            sums[np.uint64(j + 1)], diagonal = last, above
    return sums[-1]


def _dtw(a: np.ndarray, b: np.ndarray, band: np.ndarray) -> float:
    steps = int(band[0])
    total = _least_sum(a, b, steps, 1.0, 1.0)
    if total == math.inf:
        return math.sqrt(_least_sum(a, b, steps, 1 / _RESCALE, 1.0)) * _RESCALE
    if total < LEAST_SAFE_SUM:
        return math.sqrt(_least_sum(a, b, steps, 1.0, _RESCALE)) / _RESCALE
    return math.sqrt(total)


DTW = declare(Measure("dtw", "series", "√ of the least Σ(x−y)² along a path that warps time", Loop(_dtw)))

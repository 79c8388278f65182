"""Measures between distributions. Each row is first scaled to sum to 1."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from proxsql.maths.differences import NON_NEGATIVE
from proxsql.maths.model import Fold, Measure, Norm, Rescale
from proxsql.maths.registry import declare
from proxsql.maths.sums import moment


@register_jitable(error_model="numpy")
def _shares(row: np.ndarray, weights: np.ndarray) -> None:
    total = moment(row, weights, 1)
    if total == math.inf:
        total = math.nan
    for i in range(len(row)):
        row[i] /= total


def _roots_of_shares(row: np.ndarray, weights: np.ndarray) -> None:
    _shares(row, weights)
    for i in range(len(row)):
        row[i] = math.sqrt(row[i])


def _nonzero(value: Any) -> Any:
    return np.where(value == 0, 1.0, value)


def _jensen_shannon_term(p: Any, q: Any) -> Any:
    mass = p + q
    tilt = abs(p - q) / _nonzero(mass)
    square = tilt * tilt
    direct = (1 + tilt) * np.log(1 + tilt) + (1 - tilt) * np.log(_nonzero(1 - tilt))
    # The two logarithms cancel for a small tilt, and the root would magnify what is left.
    series = square * (1 + square * (1 / 6 + square * (1 / 15 + square * (1 / 28))))
    return mass * np.where(tilt < 0.02, series, direct)


_distribution = partial(
    Measure,
    family="distribution",
    high=1.0,
    domain=replace(NON_NEGATIVE, complaint="is negative, so it is not a probability or a count"),
    prepare=_shares,
    rescale=Rescale.EACH_ROW,
    additive=1,
)

declare(
    _distribution(
        "jensenshannon",
        formula="√(½KL(p‖m) + ½KL(q‖m)), m = (p+q)/2",
        maths=Fold(_jensen_shannon_term, lambda total: np.sqrt(total * 0.25)),
        high=math.sqrt(math.log(2)),
        additive=2,
        metric=True,
    )
)
declare(
    _distribution(
        "hellinger",
        formula="√(1−Σ√(pq))",
        maths=Fold(lambda x, y: (x - y) ** 2, lambda total: np.sqrt(total * 0.5)),
        metric=True,
        prepare=_roots_of_shares,
        additive=2,
        norm=Norm(2, lambda dist: dist * math.sqrt(2)),
    )
)
declare(
    _distribution(
        "chisquare",
        formula="½Σ(p−q)²/(p+q)",
        maths=Fold(lambda p, q: (p - q) ** 2 / _nonzero(p + q), lambda total: total * 0.5),
    )
)
declare(
    _distribution(
        "total_variation",
        formula="½Σ|p−q|",
        maths=Fold(lambda p, q: abs(p - q), lambda total: total * 0.5),
        metric=True,
        norm=Norm(1, lambda dist: 2 * dist),
    )
)

"""Measures over the differences between coordinates."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from proxsql.maths.model import Domain, Fold, Measure, Norm, Ratio, Rescale, dissimilarity
from proxsql.maths.registry import declare

NON_NEGATIVE = Domain(low=0.0, complaint="is negative; this measure compares amounts of 0 or more")

SQUARES = Fold(lambda x, y: (x - y) ** 2, plain_sum=True, guarded=lambda total: (total,))
ROOT_OF_SQUARES = replace(SQUARES, finish=lambda total: np.sqrt(total))
ABSOLUTES = Fold(lambda x, y: abs(x - y), plain_sum=True)
LARGEST_ABSOLUTE = Fold(lambda x, y: abs(x - y), largest=True, hides_nan=True)


def _fixed_power(p: float) -> Fold:
    return replace(SQUARES, step=lambda x, y: abs(x - y) ** p, finish=lambda total: total ** (1 / p))


POWERS = replace(
    SQUARES,
    step=lambda x, y, *, p: abs(x - y) ** p,
    finish=lambda total, *, p: total ** (1 / p),
    cases={1: ABSOLUTES, 2: ROOT_OF_SQUARES, math.inf: LARGEST_ABSOLUTE, **{p: _fixed_power(p) for p in (0.5, 3, 4)}},
)

_norm = partial(Measure, family="numeric", weighted=True, rescale=Rescale.DIFFERENCE, degree=1, additive=1)

declare(
    _norm("euclidean", formula="√Σ(x−y)²", maths=ROOT_OF_SQUARES, metric=True, sparse=True, additive=2, norm=Norm(2))
)
declare(_norm("sqeuclidean", formula="Σ(x−y)²", maths=SQUARES, degree=2, norm=Norm(2, lambda dist: np.sqrt(dist))))
declare(
    _norm(
        "manhattan", aliases=("cityblock",), formula="Σ|x−y|", maths=ABSOLUTES, metric=True, sparse=True, norm=Norm(1)
    )
)
declare(
    _norm(
        "minkowski",
        formula="(Σ|x−y|^p)^(1/p); a metric for p ≥ 1",
        maths=POWERS,
        metric=True,
        takes_p=True,
        norm=Norm(None),
    )
)
declare(
    _norm(
        "supremum",
        aliases=("chebyshev",),
        formula="max|x−y|",
        maths=LARGEST_ABSOLUTE,
        metric=True,
        additive=0,
        norm=Norm(math.inf),
    )
)


def _canberra_term(x: Any, y: Any) -> Any:
    size = abs(x) + abs(y)
    # size − size is NaN after an overflow, which would otherwise pass as a term of 0.
    return abs(x - y) / np.where(size == 0, 1.0, size) + (size - size)


declare(
    Measure(
        "canberra",
        "numeric",
        "Σ|x−y|/(|x|+|y|)",
        Fold(_canberra_term, plain_sum=True),
        metric=True,
        weighted=True,
        rescale=Rescale.BOTH_ROWS,
        additive=1,
    )
)


def _bray_curtis(apart: Any, amount: Any) -> Ratio:
    return dissimilarity(apart, amount).or_identical(amount == 0)


declare(
    Measure(
        "braycurtis",
        "numeric",
        "Σ|x−y|/Σ(x+y)",
        Fold(lambda x, y: (abs(x - y), x + y), _bray_curtis),
        high=1.0,
        has_similarity=True,
        weighted=True,
        domain=NON_NEGATIVE,
        rescale=Rescale.BOTH_ROWS,
        additive=1,
    )
)
declare(
    Measure(
        "hamming",
        "position",
        "the number of positions that differ",
        Fold(lambda x, y: np.where(x == y, 0.0, 1.0), plain_sum=True, hides_nan=True),
        metric=True,
        zero_when_empty=True,
        weighted=True,
        additive=1,
    )
)

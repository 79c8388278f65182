"""Measures built on the dot product."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from proxsql.maths.model import Fold, Measure, Norm, Ratio, Rescale, dissimilarity, similarity
from proxsql.maths.registry import declare
from proxsql.maths.sums import moment

_RANK_BY_COUNTING = 256  # up to this length, comparing all pairs in SIMD beats sorting
_COSINE = Fold(
    lambda x, y: (x * y, x * x, y * y),
    # One root of the product: for equal rows it returns x·x exactly, so the similarity is exactly 1.
    lambda xy, xx, yy: similarity(xy, np.sqrt(xx * yy)),
    guarded=lambda xy, xx, yy: (xx, yy, xx * yy),
)


def _centre(row: np.ndarray, weights: np.ndarray) -> None:
    # Measuring from one of the values keeps a large offset out of the mean and makes a constant row exactly 0.
    origin = 0.0
    for i in range(len(row)):
        if row[i] == row[i] and (len(weights) == 0 or weights[i] > 0):
            origin = row[i]
            break
    for i in range(len(row)):
        row[i] -= origin
    mean = moment(row, weights, 1) / moment(row, weights, 0)
    for i in range(len(row)):
        row[i] -= mean


def _centred_ranks(row: np.ndarray, weights: np.ndarray) -> None:
    if len(row) <= _RANK_BY_COUNTING:
        values = row.copy()
        for i in range(len(row)):
            balance = 0
            for j in range(len(values)):
                balance += int(values[j] < values[i]) - int(values[j] > values[i])
            row[i] = balance / 2 if values[i] == values[i] else np.nan
        return
    order = np.argsort(row)  # NaN sorts last
    known = len(row)
    while known and np.isnan(row[order[known - 1]]):
        known -= 1
    start = 0
    while start < known:
        stop = start + 1
        while stop < known and row[order[stop]] == row[order[start]]:
            stop += 1
        for i in range(start, stop):
            row[order[i]] = (start + stop - known) / 2
        start = stop


def _unit_length(row: np.ndarray, weights: np.ndarray) -> None:
    square = moment(row, weights, 2)
    length = math.sqrt(square) if 1e-280 < square < math.inf else math.nan
    for i in range(len(row)):
        row[i] /= length


_cosine = partial(
    Measure,
    family="numeric",
    maths=_COSINE,
    high=2.0,
    has_similarity=True,
    rescale=Rescale.EACH_ROW,
    norm=Norm(2, lambda dist: np.sqrt(2 * dist), unit=True, from_square=lambda square: square * 0.5),
)

declare(_cosine("cosine", formula="sim = x·y/(‖x‖‖y‖)", weighted=True, sparse=True))
declare(_cosine("correlation", formula="sim = Pearson's r", weighted=True, prepare=_centre))
declare(_cosine("spearman", formula="sim = Pearson's r of the ranks", prepare=_centred_ranks))


def _angle(apart: Any, along: Any) -> Ratio:
    """From two numbers in the ratio of the squared distances between the unit rows, and to each other's opposite."""
    return dissimilarity(np.arctan2(np.sqrt(apart), np.sqrt(along)), math.pi / 2)


def _angle_from_cosine(xy: Any, xx: Any, yy: Any) -> Ratio:
    """A cosine near ±1 has lost half the digits of its angle, so it gives NaN."""
    cosine = xy / np.sqrt(xx * yy)
    cosine = np.where(abs(cosine) < 1 - 1e-5, cosine, math.nan)
    return _angle(1 - cosine, 1 + cosine)


declare(
    _cosine(
        "angular",
        formula="angle/π; a metric on directions",
        maths=replace(_COSINE, finish=_angle_from_cosine),
        when_unsure=_cosine(
            "angular_of_unit_rows",
            formula="",
            maths=Fold(lambda x, y: ((x - y) ** 2, (x + y) ** 2), _angle),
            high=1.0,
            prepare=_unit_length,
        ),
        high=1.0,
        metric=True,
        weighted=True,
        norm=Norm(2, lambda dist: 2 * np.sin(np.minimum(dist, 1.0) * (math.pi / 2)), unit=True),
    )
)


def _tanimoto(xy: Any, apart: Any) -> Ratio:
    return Ratio(xy, apart, xy + apart).or_identical(xy + apart == 0)


declare(
    Measure(
        "tanimoto",
        "numeric",
        "sim = x·y/(x·x+y·y−x·y)",
        Fold(lambda x, y: (x * y, (x - y) ** 2), _tanimoto, guarded=lambda xy, apart: (xy + apart,)),
        high=4 / 3,
        has_similarity=True,
        weighted=True,
        sparse=True,
        rescale=Rescale.BOTH_ROWS,
        from_dot=lambda xy, xx, yy: 1 - xy / (xx + yy - xy),
    )
)
declare(
    Measure(
        "dot",
        "numeric",
        "sim = x·y; dist = −x·y",
        Fold(lambda x, y: x * y, lambda xy: Ratio(xy, 0 - xy, 1.0), plain_sum=True),
        low=-math.inf,
        has_similarity=True,
        zero_on_copy=False,
        weighted=True,
        sparse=True,
        rescale=Rescale.EACH_ROW,
        degree=1,
        from_dot=lambda xy, xx, yy: 0 - xy,
        additive=1,
    )
)

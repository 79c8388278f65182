"""Measures that discount each direction by how much the data varies along it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from proxsql.errors import ProxsqlError
from proxsql.maths.differences import ROOT_OF_SQUARES
from proxsql.maths.model import REJECTED, Coefficients, Loop, Measure, Norm, Quadratic, Rescale
from proxsql.maths.registry import declare

_WORST_CONDITION = 1e12


def _variances(variances: np.ndarray) -> np.ndarray:
    for position in np.flatnonzero(~((variances > 0) & (variances < math.inf))):
        raise ProxsqlError(
            f"position {position + 1} has variance {variances[position]:g}, which cannot be divided by; "
            "leave that column out, or use euclidean with scale='zscore'"
        )
    return variances


def _correlations(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix with a unit diagonal, and the scales taken out; units of measurement then do not affect its rank."""
    scales = np.sqrt(np.diag(matrix))
    return matrix / np.outer(scales, scales), scales


def _inverse(covariance: np.ndarray) -> np.ndarray:
    if (np.diag(covariance) > 0).all() and np.isfinite(covariance).all():
        correlations, scales = _correlations(covariance)
        spread = np.linalg.eigvalsh(correlations)
        if spread[0] * _WORST_CONDITION > spread[-1]:
            inverse = np.linalg.inv(correlations) / np.outer(scales, scales)
            return (inverse + inverse.T) / 2
    raise ProxsqlError(
        f"the covariance of the {len(covariance)} columns is singular; leave out columns that are constant or follow "
        "from others, and give more rows than columns"
    )


def _whiten(rows: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    correlations, scales = _correlations(inverse)
    return (rows * scales) @ np.linalg.cholesky(correlations)


def _mahalanobis_with_care(a: np.ndarray, b: np.ndarray, inverse: np.ndarray) -> float:
    width = known = len(a)
    apart = np.empty(width)
    for i in range(width):
        apart[i] = a[i] - b[i]
    for gap in range(width):
        if np.isnan(apart[gap]):
            # Eliminating a skipped position leaves the inverse covariance of the others.
            before, inverse = inverse, np.empty(width * width)
            pivot = before[gap * width + gap]
            for i in range(width):
                factor = before[i * width + gap] / pivot if pivot else 0.0
                for j in range(width):
                    inverse[i * width + j] = before[i * width + j] - factor * before[gap * width + j]
            apart[gap] = 0.0
            known -= 1
    largest = 0.0
    for i in range(width):
        largest = max(largest, abs(apart[i]))
    if largest == 0:
        return 0.0
    size = square = 0.0
    for i in range(width):
        apart[i] /= largest
        size += abs(inverse[i * width + i]) * apart[i] * apart[i]
    for i in range(width):
        line = 0.0
        for j in range(width):
            line += inverse[i * width + j] * apart[j]
        square += apart[i] * line
    if square < -1e-9 * size:
        return REJECTED
    return largest * math.sqrt(max(square, 0.0) * (width / known))


declare(
    Measure(
        "seuclidean",
        "numeric",
        "√Σ(x−y)²/V, for variances V",
        replace(ROOT_OF_SQUARES, step=lambda x, y, *, c: (x - y) ** 2 / c),
        metric=True,
        coefficients=Coefficients("variances", square=False, fit=_variances),
        rescale=Rescale.DIFFERENCE,
        degree=1,
        norm=Norm(2, embed=lambda rows, variances: rows / np.sqrt(variances), from_square=ROOT_OF_SQUARES.finish),
        additive=2,
    )
)
_mahalanobis = partial(
    Measure,
    family="numeric",
    formula="√((x−y)ᵀ VI (x−y)), for the inverse covariance VI",
    metric=True,
    coefficients=Coefficients("inverse covariance", square=True, fit=_inverse),
    rescale=Rescale.DIFFERENCE,
    degree=1,
    norm=Norm(2, embed=_whiten, from_square=ROOT_OF_SQUARES.finish),
)
declare(
    _mahalanobis(
        "mahalanobis",
        maths=Quadratic(ROOT_OF_SQUARES.finish),
        when_unsure=_mahalanobis("mahalanobis_with_care", maths=Loop(_mahalanobis_with_care)),
    )
)

"""Statistics over all rows that come out the same, to the last bit, however the rows are ordered or split.

A caller supplies `reduce`, which applies a function to every block of rows and adds the results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from proxsql.maths.model import Coefficients

Reduce = Callable[[Callable[[np.ndarray], Any]], Any]
_LIMBS, _LIMB_BITS = 3, 17  # products of limbs add up exactly in int64 for 500 million rows
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class _Extent:
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def of(rows: np.ndarray) -> "_Extent":
        low, high = np.fmin.reduce(rows, initial=np.inf), np.fmax.reduce(rows, initial=-np.inf)
        return _Extent(low.astype(np.float64), high.astype(np.float64))

    def __add__(self, other: "_Extent") -> "_Extent":
        return _Extent(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's lowest value, and its range as a mantissa and an exponent, which cannot overflow."""
        low, high = (np.where(self.low <= self.high, end, 0.0) for end in (self.low, self.high))
        halved = np.maximum(abs(low), abs(high)) > 1e300
        mantissa, exponent = np.frexp(np.where(halved, high / 2, high) - np.where(halved, low / 2, low))
        return low, mantissa, exponent + halved


@dataclass(frozen=True)
class Scaling:
    """(x − origin)/2^exponent is between 0 and 1; `centre` and `spread` are in that unit."""

    origin: np.ndarray
    exponent: np.ndarray
    centre: np.ndarray | float = 0.0
    spread: np.ndarray | float = 1.0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        scaled = np.ldexp(rows, -self.exponent, dtype=np.float64)
        scaled -= np.ldexp(self.origin, -self.exponent)
        scaled -= self.centre
        scaled /= np.where(self.spread == 0, 1.0, self.spread)
        return scaled


@dataclass(frozen=True)
class _Moments:
    """Exact sums of values cut into limbs, and of their products."""

    count: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    @staticmethod
    def of(unit: Scaling, square: bool, rows: np.ndarray) -> "_Moments":
        width = rows.shape[1]
        count, sums = np.zeros(width, np.int64), np.zeros((_LIMBS, width), np.int64)
        products = np.zeros((_LIMBS, _LIMBS, *[width] * (1 + square)), np.int64)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            rest = unit(rows[first : first + _ROWS_AT_ONCE])
            missing = np.isnan(rest)
            if square:  # a covariance needs whole rows
                missing[:] = missing.any(axis=1, keepdims=True)
            rest[missing] = 0.0
            count += len(rest) - missing.sum(axis=0)
            limbs = []
            for i in range(_LIMBS):
                rest *= 2.0**_LIMB_BITS
                limbs.append(np.rint(rest))
                rest -= limbs[i]
                sums[i] += limbs[i].sum(axis=0).astype(np.int64)
                for j in range(i + 1):
                    product = limbs[j].T @ limbs[i] if square else np.einsum("ij,ij->j", limbs[j], limbs[i])
                    products[j, i] += product.astype(np.int64)
        return _Moments(count, sums, products)

    def __add__(self, other: "_Moments") -> "_Moments":
        return _Moments(self.count + other.count, self.sums + other.sums, self.products + other.products)

    def mean_and_scatter(self, ddof: int) -> tuple[np.ndarray, np.ndarray]:
        """Python's integers keep the subtraction exact, so nothing cancels."""
        places = [1 << (_LIMB_BITS * (_LIMBS - 1 - i)) for i in range(_LIMBS)]
        one, count = 1 << (_LIMB_BITS * _LIMBS), self.count.astype(object)
        total: Any = sum(limb.astype(object) * place for limb, place in zip(self.sums, places, strict=True))
        products: Any = 0
        for i in range(_LIMBS):
            for j in range(i + 1):
                part = self.products[j, i].astype(object) * (places[i] * places[j])
                products = products + (part if i == j else part + part.T)
        scatter = products * count - (np.outer(total, total) if products.ndim == 2 else total * total)
        divisor = np.maximum(count * (count - ddof), 1) * one * one
        return (total / (np.maximum(count, 1) * one)).astype(float), (scatter / divisor).astype(float)


def fit_scaling(kind: str, reduce: Reduce) -> Scaling:
    """ "minmax" or "zscore" (population deviation). A constant column becomes 0."""
    low, mantissa, exponent = reduce(_Extent.of).frame()
    if kind == "minmax":
        return Scaling(low, exponent, 0.0, mantissa)
    mean, variance = reduce(partial(_Moments.of, Scaling(low, exponent), False)).mean_and_scatter(0)
    return Scaling(low, exponent, mean, np.sqrt(variance))


def fit_coefficients(coefficients: Coefficients, reduce: Reduce) -> np.ndarray:
    """A measure's third argument, from the sample variances or covariance."""
    low, _, exponent = reduce(_Extent.of).frame()
    _, scatter = reduce(partial(_Moments.of, Scaling(low, exponent), coefficients.square)).mean_and_scatter(1)
    with np.errstate(over="ignore"):
        spread = np.ldexp(scatter, np.add.outer(exponent, exponent) if coefficients.square else 2 * exponent)
    return np.ascontiguousarray(coefficients.fit(spread))

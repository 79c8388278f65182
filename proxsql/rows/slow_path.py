"""The slow path: one pair with missing values, or with sums that leave float64's range."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import Record, address_of, call_float, call_int, layout, view
from proxsql.compiler.jit import entry_point, helper
from proxsql.compiler.simd.pairs import Variant, pair_kernel, prepare_kernel
from proxsql.maths.model import Domain, Fold, Measure, Rescale

FLOOR = 1e-280  # a guarded sum below this may have lost terms to underflow
_SAFE_EXPONENT = 200  # rows scaled to 2^200 can be squared twice, and keep their small coordinates

TRAITS = layout(
    "slow_path pair weighted_pair prepare rescale degree plain_sum compacts empty_is_zero similarity "
    "restricted whole width",
    "power low high first_limit",
)


@cache
def traits_of(measure: Measure, *, weighted: bool, similarity: bool = False) -> Record:
    """What compiled code needs to know about a measure. It is shared, so copy it before changing it."""
    slow = measure.when_unsure or measure
    maths, domain = measure.maths, measure.domain
    signature = types.float64(*[types.int64] * 7, types.float64, types.int64)
    return Record(
        TRAITS,
        slow_path=entry_point(("slow_path",), signature, lambda: _slow_path),
        pair=pair_kernel(slow, Variant(skipping=True)),
        weighted_pair=pair_kernel(slow, Variant(weighted=True, skipping=True)) if weighted else 0,
        prepare=prepare_kernel(slow),
        rescale=measure.rescale,
        degree=measure.degree,
        plain_sum=isinstance(maths, Fold) and maths.plain_sum,
        power=(measure.norm.p or 0) if measure.norm else 1,
        compacts=not isinstance(maths, Fold) and measure.coefficients is None,
        empty_is_zero=measure.zero_when_empty,
        similarity=similarity,
        restricted=domain != Domain(),
        whole=domain.whole,
        width=domain.width,
        low=domain.low,
        high=domain.high,
        first_limit=domain.first_limit,
    )


@helper
def first_violation(traits: Any, row: np.ndarray) -> int:
    """The position of the first value outside the measure's domain, or −1. NaN is missing, not a violation."""
    low, high, whole = traits.low, traits.high, traits.whole != 0
    found = len(row) > 0 and abs(row[0]) > traits.first_limit
    if found:
        return 0
    for i in range(len(row)):  # without an exit, this loop is vectorised
        found |= (row[i] < low) | (row[i] > high) | (whole & (np.floor(row[i]) < row[i]))
    if found:
        for i in range(len(row)):
            if row[i] < low or row[i] > high or (whole and np.floor(row[i]) < row[i]):
                return i
    return -1


@helper
def _largest(row: np.ndarray) -> float:
    largest = 0.0
    for value in row:
        if abs(value) > largest:
            largest = abs(value)
    return largest


@helper
def _shift(row: np.ndarray, largest: float) -> int:
    """Scale by a power of two, which is exact, and return the exponent that undoes it."""
    exponent = math.frexp(largest)[1] - _SAFE_EXPONENT
    for i in range(len(row)):
        row[i] = math.ldexp(row[i], -exponent)
    return exponent


@helper
def _rescale(traits: Any, x: np.ndarray, y: np.ndarray) -> tuple[float, int]:
    """Bring the rows to a safe size. The true distance is theirs times factor^degree times 2^exponent."""
    largest_x, largest_y = _largest(x), _largest(y)
    if traits.rescale == Rescale.EACH_ROW:
        return 1.0, (_shift(x, largest_x) + _shift(y, largest_y)) * traits.degree
    if traits.rescale == Rescale.BOTH_ROWS:
        _shift(x, max(largest_x, largest_y))
        _shift(y, max(largest_x, largest_y))
    if traits.rescale != Rescale.DIFFERENCE:
        return 1.0, 0
    halve = False
    for i in range(len(x)):
        halve |= abs(x[i] - y[i]) == np.inf
    for i in range(len(x)):
        x[i], y[i] = (x[i] / 2 - y[i] / 2 if halve else x[i] - y[i]), 0.0
    factor = _largest(x) or 1.0
    for i in range(len(x)):
        x[i] /= factor
    return factor, halve * traits.degree


def _slow_path(address: int, a: int, b: int, singles: int, n: int, w: int, c: int, p: float, skip: int) -> float:
    """The distance between two rows whose values are inside the domain, or NaN. `singles` flags float32 rows."""
    traits = view(address, TRAITS, 1)[0]
    if n == 0:
        return 0.0 if traits.empty_is_zero else np.nan
    buffer = np.empty(3 * n)
    result = np.nan
    for rescaled in range(2):
        x, y = view(address_of(buffer), np.float64, n), view(address_of(buffer) + 8 * n, np.float64, n)
        known = 0
        for i in range(n):
            left = view(a, np.float32, n)[i] if singles & 1 else view(a, np.float64, n)[i]
            right = view(b, np.float32, n)[i] if singles & 2 else view(b, np.float64, n)[i]
            missing = left != left or right != right
            if missing:
                left = right = np.nan
            elif rescaled and w and view(w, np.float64, n)[i] == 0:
                left = right = 0.0
            x[known if traits.compacts else i], y[known if traits.compacts else i] = left, right
            known += not missing
        if known == 0 or known < traits.width or (known < n and not skip):
            break
        factor, exponent, heaviest = 1.0, 0, 1.0
        if rescaled:
            factor, exponent = _rescale(traits, x, y)
            weights = view(w, np.float64, n if w else 0)
            if not 1e-30 < (_largest(weights) or 1.0) < 1e30:
                heaviest = _largest(weights)
                for i in range(n):
                    buffer[2 * n + i] = max(weights[i] / heaviest, 5e-324 * (weights[i] > 0))
                w = address_of(buffer) + 16 * n
        if traits.prepare:
            call_int(traits.prepare, address_of(x), n, w)
            call_int(traits.prepare, address_of(y), n, w)
        kernel, length = traits.weighted_pair if w else traits.pair, known if traits.compacts else n
        floor = 0.0 if rescaled else FLOOR
        result = call_float(kernel, address_of(x), address_of(y), length, w, c, p, floor, traits.similarity)
        if rescaled:
            if traits.plain_sum:
                result *= heaviest ** (max(traits.degree, 1) / (traits.power or p))
            for _ in range(traits.degree):
                result *= factor
            result = math.ldexp(result, exponent)
        if result == result or traits.compacts:
            break
    buffer[0] = 0.0  # keeps the memory alive until here
    return result

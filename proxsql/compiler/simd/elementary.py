"""Logarithms, powers and angles on lanes, good to a few units in the last place. The C library has no SIMD forms."""

import math
from typing import Any

import numpy as np

from proxsql.compiler.simd.lanes import F64, I64, OPERATIONS, Lanes, instruction, maximum, minimum, multiply_add, where

_MANTISSA_BITS = 52
_ONE = 1023 << _MANTISSA_BITS
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits

_add, _subtract, _shift_left, _shift_right = map(instruction, ("add", "sub", "shl", "ashr"))


def _polynomial(x: Lanes, coefficients: list[float]) -> Lanes:
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _log2(x: Lanes) -> Lanes:
    """For x > 0."""
    subnormal = x < 2.0**-1000
    bits = where(subnormal, x * 2.0**100, x).convert("bitcast", I64)
    shift = bits.constant(_MANTISSA_BITS)
    exponent = _shift_right(_subtract(bits, bits.constant(_ROOT_HALF)), shift)
    mantissa = _subtract(bits, _shift_left(exponent, shift)).convert("bitcast", F64)  # within [√½, √2)
    s = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(s * s, [2 / math.log(2) / (2 * n + 1) for n in range(10)])
    return multiply_add(s, series, exponent.convert("sitofp", F64) - where(subnormal, 100.0, 0.0))


def _two_to(whole: Lanes) -> Lanes:
    bits = (whole + _ROUNDER).convert("bitcast", I64)
    return _add(_shift_left(bits, bits.constant(_MANTISSA_BITS)), bits.constant(_ONE)).convert("bitcast", F64)


def _exp2(y: Lanes) -> Lanes:
    y = minimum(maximum(y, -1100.0), 1100.0)
    whole = (y + _ROUNDER) - _ROUNDER
    half = (whole * 0.5 + _ROUNDER) - _ROUNDER  # two factors reach the subnormals and infinity
    series = _polynomial(y - whole, [math.log(2) ** n / math.factorial(n) for n in range(14)])
    return series * _two_to(half) * _two_to(whole - half)


def _power(x: Lanes, p: Any) -> Lanes:
    """x^p for p > 0, and x ≥ 0 unless p is whole."""
    if not isinstance(p, Lanes):
        if p == int(p):
            half = x if p < 4 else _power(x, p // 2)
            return x if p == 1 else half * half if p % 2 == 0 else half * half * x
        if p in (0.5, 0.25):
            return _power(np.sqrt(x), 2 * p)
    result = _exp2(_log2(x) * p)
    if not isinstance(p, Lanes) and p == 1 / 3:
        # A Newton step lands the root of a perfect cube on the whole number.
        result = result + (x / (result * result) - result) * (1 / 3)
    return where((x > 0) & (x < math.inf), result, x)


def _sine(x: Lanes) -> Lanes:
    """For |x| ≤ π/2."""
    return x * _polynomial(x * x, [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)])


def _angle(y: Lanes, x: Lanes) -> Lanes:
    """`arctan2` for y ≥ 0 and x ≥ 0 whose squares do not overflow. It is exact along the axes and the diagonal."""
    low, high = minimum(y, x), maximum(x, y)
    half = low / (high + np.sqrt(low * low + high * high))  # the tangent of half the angle
    quarter = half / (1 + np.sqrt(1 + half * half))
    angle = quarter * _polynomial(quarter * quarter, [4 * (-1) ** n / (2 * n + 1) for n in range(12)])
    return where(y == x, math.pi / 4, where(y > x, math.pi / 2 - angle, angle))


OPERATIONS |= {np.power: _power, np.log: lambda x: _log2(x) * math.log(2), np.sin: _sine, np.arctan2: _angle}

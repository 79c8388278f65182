"""Comparing one unusual row of a scalar function alone, which is also where bad input is found."""

from typing import Any

import numpy as np

from proxsql.columns.buffers import INEXACT, Layout, load, span
from proxsql.columns.faults import Fault
from proxsql.compiler.addresses import address_of, call_float, view
from proxsql.compiler.jit import helper, inline
from proxsql.maths.model import REJECTED
from proxsql.rows.slow_path import first_violation
from proxsql.rowwise.arguments import (
    AT_A,
    AT_B,
    AT_SPREAD,
    AT_TRAITS,
    AT_W,
    CALL,
    exponent_of,
    first_below,
    lowest_coefficient,
    skip_choice,
)


@inline
def _fail(call: Any, fault: Fault, found: float, expected: float) -> int:
    call.found, call.expected = found, expected
    return fault.value


def compare_unusual_row(address: int, row: int, out: int) -> int:
    call = view(address, CALL, 1)[0]
    room = 0
    for column in (call.a, call.b, call.w, call.spread):
        room += max(span(column, row)[1] * column.growth, 1)
    buffer = np.empty(room)
    fault = _compare_or_fail(call, address, row, view(out, np.float64, 1), address_of(buffer))
    buffer[0] = 0.0  # keeps the memory alive until here
    return fault


@helper
def _compare_or_fail(call: Any, address: int, row: int, result: np.ndarray, a: int) -> int:
    result[0] = np.nan
    p, skip = exponent_of(call, address, row), skip_choice(call, row)
    if not p > 0:
        return _fail(call, Fault.EXPONENT, p, 0.0)
    if skip < 0:
        return Fault.MODE.value
    (a_start, a_size), (b_start, b_size) = span(call.a, row), span(call.b, row)
    (w_start, w_size), (c_start, c_size) = span(call.w, row), span(call.spread, row)
    if a_size < 0 or b_size < 0 or (c_size < 0 and call.spread.layout != Layout.ABSENT):
        return Fault.NONE.value
    b = a + 8 * a_size * call.a.growth
    w = b + 8 * b_size * call.b.growth
    c = w + 8 * max(w_size, 0)
    n, other_n = load(call.a, address + AT_A, a_start, a_size, a), load(call.b, address + AT_B, b_start, b_size, b)
    if n == INEXACT or other_n == INEXACT:
        return Fault.INEXACT.value
    if n != other_n:
        return _fail(call, Fault.LENGTHS, float(n), float(other_n))
    if call.traits.width and n != call.traits.width:
        return _fail(call, Fault.WIDTH, float(n), 0.0)
    for side in (a, b):
        position = first_violation(call.traits, view(side, np.float64, n))
        if position >= 0:
            return _fail(call, Fault.VALUE, view(side, np.float64, n)[position], 0.0)
    if w_size >= 0:
        if w_size != n:
            return _fail(call, Fault.WEIGHT_COUNT, float(w_size), float(n))
        weights = view(w, np.float64, load(call.w, address + AT_W, w_start, w_size, w))
        if first_below(weights, 0.0) >= 0:
            return _fail(call, Fault.WEIGHT, weights[first_below(weights, 0.0)], 0.0)
    if c_size >= 0:
        if c_size != (n * n if call.square else n):
            return _fail(call, Fault.COEFFICIENT_COUNT, float(c_size), float(n))
        coefficients = view(c, np.float64, load(call.spread, address + AT_SPREAD, c_start, c_size, c))
        position = first_below(coefficients, lowest_coefficient(call))
        if position >= 0:
            return _fail(call, Fault.COEFFICIENT, coefficients[position], 0.0)
    w = w if w_size >= 0 else 0
    result[0] = call_float(call.traits.slow_path, address + AT_TRAITS, a, b, 0, n, w, c, p, skip | call.skips)
    if call.square and result[0] == REJECTED:
        return Fault.MATRIX.value
    return Fault.NONE.value

"""Kernels that compare two rows, with lanes running along the rows. NaN means "take the careful path"."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from proxsql.kernels.jit import allocating, entry_point
from proxsql.kernels.memory import view
from proxsql.kernels.simd.flow import Flow, Integer, Variable, traced
from proxsql.kernels.simd.fold import Folder, for_each_case, outside
from proxsql.kernels.simd.lanes import F32, F64, I1, Lanes, where
from proxsql.measures.model import Domain, Fold, Loop, Measure

_LANES = 16  # with the sequential sum below `_NARROW`, this fixes the order of additions on every machine
_NARROW = 8
BATCH = 128


class Variant(NamedTuple):
    a_single: bool = False  # the row is float32
    b_single: bool = False
    weighted: bool = False
    skipping: bool = False


def _sums(
    folder: Folder, domain: Domain, variant: Variant, a: Integer, b: Integer, n: Integer, w: Integer, c: Integer
) -> list[Lanes]:
    """The running values of a whole pair, then its total weight; the first is NaN if a value needs a closer look."""
    flow = folder.flow
    result = [*folder.start(1), Variable(n.as_float())]

    def run(lanes: int, walk: Callable[[Callable[..., None]], None]) -> None:
        running = folder.start(lanes)
        weight = Variable(flow.constant(0.0, lanes))
        suspect = Variable(flow.constant(0, lanes, I1))

        def add(index: Integer, mask: Lanes | None = None) -> None:
            x = a.load(index, lanes, F32 if variant.a_single else F64, mask)
            y = b.load(index, lanes, F32 if variant.b_single else F64, mask)
            weights = w.load(index, lanes, F64, mask) if variant.weighted else None
            folder.add(running, x, y, weights, c.load(index, lanes, F64, mask) if folder.needs_c else None, mask)
            if weights is not None:
                weight.set(weight.get() + weights)
            if domain != Domain():
                suspect.set(suspect.get() | outside(domain, x) | outside(domain, y))
            if folder.fold.hides_nan and not variant.skipping:
                suspect.set(suspect.get() | ~(abs(x - y) < math.inf))

        walk(add)
        for position, variable in enumerate(running):
            result[position].set(variable.get().reduce(folder.combine(position)))
        result[0].set(where(Lanes(flow.builder, suspect.get().any()), math.nan, result[0].get()))
        if variant.weighted:
            result[-1].set(weight.get().reduce(np.add))

    def one_by_one(add: Callable[..., None]) -> None:
        with flow.range(0, n) as index:
            add(index)

    def by_lanes(add: Callable[..., None]) -> None:
        whole = n & -_LANES
        with flow.range(0, whole, _LANES) as index:
            add(index)
        with flow.builder.if_then(whole < n):
            add(whole, (n - whole).first_lanes(_LANES))

    with flow.builder.if_else(n < _NARROW) as (narrow, wide):
        with narrow:
            run(1, one_by_one)
        with wide:
            run(_LANES, by_lanes)
    return [variable.get() for variable in result]


def pair_kernel(measure: Measure, variant: Variant) -> int:
    """`(a, b, n, w, c, p, floor, similarity) -> double`. A loop measure takes float64 rows only."""
    if isinstance(measure.maths, Loop):
        return _loop_kernel(measure, measure.maths)
    maths = measure.maths

    def trace(
        flow: Flow,
        a: Integer,
        b: Integer,
        n: Integer,
        w: Integer,
        c: Integer,
        p: Lanes,
        floor: Lanes,
        similarity: Integer,
    ) -> Lanes:
        result = Variable(p)

        def emit(fold: Fold) -> None:
            folder = Folder(flow, fold, p, variant.skipping)
            *values, total = _sums(folder, measure.domain, variant, a, b, n, w, c)
            result.set(folder.finish(measure, values, total, floor, similarity))

        for_each_case(flow, maths, p, emit)
        return result.get()

    return traced(("pair", measure, variant), trace, stored=measure.built_in)


def batch_kernel(measure: Measure, variant: Variant) -> int:
    """`pair_kernel` for up to `BATCH` pairs with the same options, finishing several pairs at once.

    `a`, `b` and `n` are arrays with an entry a pair, and `out` has room for `BATCH` answers.
    """
    maths = measure.maths
    assert isinstance(maths, Fold)

    def trace(
        flow: Flow,
        count: Integer,
        a: Integer,
        b: Integer,
        n: Integer,
        w: Integer,
        c: Integer,
        p: Lanes,
        floor: Lanes,
        similarity: Integer,
        out: Integer,
    ) -> Integer:
        def emit(fold: Fold) -> None:
            folder = Folder(flow, fold, p, variant.skipping)
            columns = [flow.stack(BATCH) for _ in range(len(folder.start(1)) + 1)]
            with flow.range(0, count) as row:
                rows = (a.load_integer(row), b.load_integer(row), n.load_integer(row), w.load_integer(row))
                values = _sums(folder, measure.domain, variant, *rows, c.load_integer(row))
                for column, value in zip(columns, values, strict=True):
                    column.store(row, value)
            with flow.range(0, count, _NARROW) as row:
                *values, total = (column.load(row, _NARROW) for column in columns)
                out.store(row, folder.finish(measure, values, total, floor, similarity))

        for_each_case(flow, maths, p, emit)
        return count

    return traced(("batch", measure, variant), trace, stored=measure.built_in)


def _loop_kernel(measure: Measure, maths: Loop) -> int:
    def define() -> Callable[..., float]:
        function, high = allocating(maths.function), measure.high
        square = measure.coefficients is not None and measure.coefficients.square

        def kernel(a: int, b: int, n: int, w: int, c: int, p: float, floor: float, similarity: int) -> float:
            coefficients = view(c, np.float64, n * n if square else 0)
            dist = function(view(a, np.float64, n), view(b, np.float64, n), coefficients)
            dist = high if dist > high else dist
            return 1 - dist if similarity else dist

        return kernel

    signature = types.float64(*[types.int64] * 5, types.float64, types.float64, types.int64)
    return entry_point(("loop", measure), signature, define, stored=measure.built_in)


def prepare_kernel(measure: Measure) -> int:
    """`(row, n, w)`, which prepares a float64 row in place; 0 if the measure needs nothing."""
    prepare = measure.prepare
    if prepare is None:
        return 0

    def define() -> Callable[..., int]:
        function = allocating(prepare)

        def kernel(row: int, n: int, w: int) -> int:
            function(view(row, np.float64, n), view(w, np.float64, n if w else 0))
            return 0

        return kernel

    return entry_point(("prepare", prepare.__qualname__), types.int64(*[types.int64] * 3), define)

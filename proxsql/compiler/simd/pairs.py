"""Kernels that compare two rows, with lanes running along the rows. NaN means "take the slow path"."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import types

from proxsql.compiler.addresses import view
from proxsql.compiler.jit import allocating, entry_point
from proxsql.compiler.simd.flow import Flow, Index, Integer, Variable, traced
from proxsql.compiler.simd.fold import Folder, for_each_case, outside
from proxsql.compiler.simd.lanes import F32, F64, I8, I16, I32, Lanes, multiply_add, where
from proxsql.maths.model import Domain, Fold, Loop, Measure, Quadratic

# These fix the order of additions on every machine: one by one below `WIDE`, else by `_LANES` and then by `GROUP`.
WIDE = 9
_LANES = 16
GROUP = 8  # also the number of pairs that a batch finishes at once


ELEMENTS = {"float64": F64, "float32": F32, "int32": I32, "int16": I16, "int8": I8, "uint8": I8}


class Variant(NamedTuple):
    a: str = "float64"  # each row's element type, one of `ELEMENTS`
    b: str = "float64"
    weighted: bool = False
    skipping: bool = False

    def item_bytes(self, side: int) -> int:
        return np.dtype(str(self[side])).itemsize

    def read(self, side: int, row: Integer, index: Index, count: int, mask: Lanes | None = None) -> Lanes:
        name = str(self[side])
        lanes = row.load(index, count, ELEMENTS[name], mask)
        return lanes if name == "float64" else lanes.convert({"f": "fpext", "i": "sitofp", "u": "uitofp"}[name[0]], F64)


@dataclass(frozen=True)
class Sums:
    """Emits a pair's sums: the fold's running values, the total weight, and a flag for values to look into."""

    folder: Folder
    domain: Domain
    variant: Variant

    @property
    def _checks(self) -> bool:
        return self.domain != Domain() or (self.folder.fold.hides_nan and not self.variant.skipping)

    def start(self, lanes: int) -> list[Variable]:
        extras = self.variant.weighted + self._checks
        return self.folder.start(lanes) + [Variable(self.folder.flow.constant(0.0, lanes)) for _ in range(extras)]

    def add(
        self, sums: list[Variable], x: Lanes, y: Lanes, w: Lanes | None, c: Lanes | None, mask: Lanes | None
    ) -> None:
        folded = len(sums) - self.variant.weighted - self._checks
        self.folder.add(sums[:folded], x, y, w, c, mask)
        if w is not None:
            sums[folded].set(sums[folded].get() + w)
        if self._checks:
            hidden = self.domain == Domain()
            suspect = ~(abs(x - y) < math.inf) if hidden else outside(self.domain, x) | outside(self.domain, y)
            if self.folder.fold.hides_nan and not hidden and not self.variant.skipping:
                suspect = suspect | x.unordered(y)
            sums[-1].set(where(suspect, 1.0, sums[-1].get()))

    def along(self, a: Integer, b: Integer, n: Integer, w: Integer, c: Integer, keep: int) -> list[Lanes]:
        """Sum along one pair of rows, and combine each sum's lanes down to `keep`."""
        flow, result = self.folder.flow, self.start(keep)

        def add(sums: list[Variable], index: Integer, mask: Lanes | None = None) -> None:
            lanes = len(sums[0].get())
            x, y = (self.variant.read(side, row, index, lanes, mask) for side, row in enumerate((a, b)))
            weights = w.load(index, lanes, F64, mask) if self.variant.weighted else None
            self.add(sums, x, y, weights, c.load(index, lanes, F64, mask) if self.folder.needs_c else None, mask)

        def narrow_down(sums: list[Variable], into: list[Variable]) -> None:
            for position, (total, variable) in enumerate(zip(sums, into, strict=True)):
                variable.set(total.get().reduce(self.folder.combine(position), len(variable.get())))

        with flow.builder.if_else(n < WIDE) as (narrow, wide):
            with narrow:
                sums = self.start(1)
                with flow.range(0, n) as index:
                    add(sums, index)
                for variable, total in zip(result, sums, strict=True):
                    variable.set(total.get().pick([0] + [1] * (keep - 1), flow.constant(0.0)))
            with wide:
                sums, whole = self.start(GROUP), n & -_LANES
                with flow.builder.if_then(flow.builder.not_(n < _LANES)):
                    doubled = self.start(_LANES)
                    with flow.range(0, whole, _LANES) as index:
                        for side, row in enumerate((a, b) if keep > 1 else ()):  # a batch's rows follow one another
                            size = self.variant.item_bytes(side)
                            (row + index * size).prefetch(_LANES * size)
                        add(doubled, index)
                    narrow_down(doubled, sums)
                with flow.range(whole, n & -GROUP, GROUP) as index:
                    add(sums, index)
                with flow.builder.if_then((n & -GROUP) < n):
                    add(sums, n & -GROUP, (n & GROUP - 1).first_lanes(GROUP))
                narrow_down(sums, result)
        return [variable.get() for variable in result]

    def finish(self, measure: Measure, sums: list[Lanes], n: Lanes, floor: Lanes, similarity: Integer) -> Lanes:
        suspects = sums.pop() if self._checks else None
        total = sums.pop() if self.variant.weighted else n
        result = self.folder.finish(measure, sums, total, floor, similarity)
        return result if suspects is None else where(suspects > 0, math.nan, result)


def _quadratic_form(flow: Flow, variant: Variant, a: Integer, b: Integer, n: Integer, matrix: Integer) -> Lanes:
    """(a − b)ᵀM(a − b), with a group of M's lines at a time and then the rest singly; NaN if out of the safe range."""
    zero, whole = flow.constant(0.0, GROUP), n & -GROUP
    total = Variable(zero)

    def apart(index: Integer, count: int, mask: Lanes | None = None) -> Lanes:
        return variant.read(0, a, index, count, mask) - variant.read(1, b, index, count, mask)

    def add(lines: list[Variable], first: Integer, index: Integer, mask: Lanes | None = None) -> None:
        gaps = apart(index, GROUP, mask)
        for place, line in enumerate(lines):
            line.set(multiply_add(matrix.load((first + place) * n + index, GROUP, F64, mask), gaps, line.get()))

    for count, start, stop in ((GROUP, n * 0, whole), (1, whole, n)):
        with flow.range(start, stop, count) as first:
            lines = [Variable(zero) for _ in range(count)]
            with flow.range(0, whole, GROUP) as index:
                add(lines, first, index)
            with flow.builder.if_then(whole < n):
                add(lines, first, whole, (n - whole).first_lanes(GROUP))
            factors = apart(first, count)
            for place, line in enumerate(lines):
                total.set(multiply_add(factors.pick([place]), line.get(), total.get()))
    square = total.get().reduce(np.add, 1)
    return where((square > 1e-100) & (square < 1e100), square, math.nan)


def pair_kernel(measure: Measure, variant: Variant) -> int:
    """`(a, b, n, w, c, p, floor, similarity) -> double`. A loop measure takes float64 rows only."""
    maths = measure.maths
    if isinstance(maths, Loop):
        return _loop_kernel(measure)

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
        if isinstance(maths, Quadratic):
            return maths.finish(_quadratic_form(flow, variant, a, b, n, c))
        result = Variable(p)

        def emit(fold: Fold) -> None:
            sums = Sums(Folder(flow, fold, p, variant.skipping), measure.domain, variant)
            result.set(sums.finish(measure, sums.along(a, b, n, w, c, 1), n.as_float(), floor, similarity))

        for_each_case(flow, maths, p, emit)
        return result.get()

    return traced(("pair", measure, variant), trace, stored=measure.built_in)


def loop_function(measure: Measure) -> Callable[..., float]:
    """A loop measure for compiled code: `(a, b, coefficients, similarity)`."""
    assert isinstance(measure.maths, Loop)
    function, high, gives_similarity = allocating(measure.maths.function), measure.high, measure.maths.gives_similarity

    @allocating
    def oriented(a: np.ndarray, b: np.ndarray, coefficients: np.ndarray, similarity: int) -> float:
        value = function(a, b, coefficients)
        value = high if value > high else value
        return value if bool(similarity) == gives_similarity else 1 - value

    return oriented


def _loop_kernel(measure: Measure) -> int:
    def define() -> Callable[..., float]:
        function = loop_function(measure)
        square = measure.coefficients is not None and measure.coefficients.square

        def kernel(a: int, b: int, n: int, w: int, c: int, p: float, floor: float, similarity: int) -> float:
            coefficients = view(c, np.float64, n * n if square else 0)
            return function(view(a, np.float64, n), view(b, np.float64, n), coefficients, similarity)

        return kernel

    signature = types.float64(*[types.int64] * 5, types.float64, types.float64, types.int64)
    return entry_point(("loop", measure), signature, define, stored=measure.built_in, reads=["proxsql.maths"])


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

    return entry_point(
        ("prepare", prepare.__qualname__), types.int64(*[types.int64] * 3), define, reads=["proxsql.maths"]
    )

"""Rows of floats, all of one width, with NaN for a missing value."""

from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import call_float, view
from proxsql.compiler.jit import inline
from proxsql.compiler.simd.pairs import Variant, pair_kernel
from proxsql.maths.model import Loop, Measure
from proxsql.rows.base import AT_TRAITS, SCORER, Rows, of_two_rows, overlap_of


class DenseRows(Rows):
    has_slow_path = True

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        gaps = self.gaps or right.gaps
        elements = self.ready.dtype.type.__name__, right.ready.dtype.type.__name__  # dtype.name is slow
        variant = Variant(*elements, weighted, gaps and measure.prepare is None)
        return {
            "distance": of_two_rows(_distance),
            "pair": pair_kernel(measure, variant) if not (gaps and isinstance(measure.maths, Loop)) else 0,
        }

    def overlap_kernel(self) -> int:
        return of_two_rows(_overlap, types.int64)


def _distance(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    if s.pair:
        a, b = s.left.ready + i * s.left.ready_stride, s.right.ready + j * s.right.ready_stride
        dist = call_float(s.pair, a, b, s.width, s.w, s.c, s.p, s.floor, s.traits.similarity)
        if dist == dist:
            return dist
    a, b = s.left.values + i * s.left.stride, s.right.values + j * s.right.stride
    singles = s.left.single + 2 * s.right.single
    return call_float(s.traits.slow_path, address + AT_TRAITS, a, b, singles, s.width, s.w, s.c, s.p, s.skip)


@inline
def _value(side: Any, row: int, position: int) -> float:
    start = side.values + row * side.stride
    return view(start + 4 * position, np.float32, 1)[0] if side.single else view(start + 8 * position, np.float64, 1)[0]


def _overlap(address: int, i: int, j: int) -> int:
    s = view(address, SCORER, 1)[0]
    shared = left_known = right_known = 0.0
    count = 0
    for position in range(s.width):
        x, y = _value(s.left, i, position), _value(s.right, j, position)
        weight, both = view(s.w + 8 * position, np.float64, 1)[0] if s.w else 1.0, (x == x) & (y == y)
        left_known += weight * (x == x)
        right_known += weight * (y == y)
        shared += weight * both
        count += both & (max(x, y) > s.absent)
    return overlap_of(shared, left_known, right_known, count)

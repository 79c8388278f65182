"""Rows of float64 whose lengths may differ. They hold no missing value."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import view
from proxsql.compiler.jit import entry_point, inline
from proxsql.compiler.simd.pairs import loop_function
from proxsql.maths.model import Measure
from proxsql.rows.base import SCORER, Rows


class SeriesRows(Rows):
    """`width` is the greatest length. The one coefficient of a comparison is its band."""

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        def define() -> Callable[..., float]:
            function = loop_function(measure)

            def distance(address: int, i: int, j: int) -> float:
                s = view(address, SCORER, 1)[0]
                return function(series(s.left, i), series(s.right, j), view(s.c, np.float64, 1), s.traits.similarity)

            return distance

        signature = types.float64(*[types.int64] * 3)
        key = ("series", measure)
        return {"distance": entry_point(key, signature, define, stored=measure.built_in, reads=["proxsql.maths"])}


@inline
def series(side: Any, row: int) -> np.ndarray:
    ends = view(side.offsets + 8 * row, np.int64, 2)
    return view(side.values + 8 * ends[0], np.float64, ends[1] - ends[0])

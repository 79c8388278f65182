"""Rows of text: `values` holds every row's code points as uint32."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import call_float, view
from proxsql.compiler.jit import entry_point
from proxsql.compiler.simd.pairs import loop_function
from proxsql.compiler.simd.text_pairs import text_pair_kernel
from proxsql.compiler.strings import as_str
from proxsql.maths.model import Loop, Measure
from proxsql.rows.base import SCORER, Rows, of_two_rows


class TextRows(Rows):
    offsets: np.ndarray

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        pair = _users_kernel(measure) if isinstance(measure.maths, Loop) else text_pair_kernel(measure)
        return {"distance": of_two_rows(_between_texts), "pair": pair}


def _between_texts(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a, b = view(s.left.offsets + 8 * i, np.int64, 2), view(s.right.offsets + 8 * j, np.int64, 2)
    first, second = s.left.values + 4 * a[0], s.right.values + 4 * b[0]
    return call_float(s.pair, first, a[1] - a[0], second, b[1] - b[0], s.traits.similarity)


def _users_kernel(measure: Measure) -> int:
    def define() -> Callable[..., float]:
        function = loop_function(measure)

        def kernel(a: int, a_length: int, b: int, b_length: int, similarity: int) -> float:
            return function(as_str(view(a, np.uint32, a_length)), as_str(view(b, np.uint32, b_length)), 0, similarity)

        return kernel

    return entry_point(("on_strings", measure), types.float64(*[types.int64] * 5), define, stored=False)

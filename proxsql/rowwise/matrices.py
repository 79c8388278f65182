"""The short way for the commonest call of a scalar function: no options, and rows that lie as two plain matrices."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from proxsql.compiler.simd.batches import matrix_rows_kernel
from proxsql.compiler.simd.pairs import ELEMENTS, GROUP, WIDE, Variant
from proxsql.maths.model import Fold, Function, Measure
from proxsql.rows.slow_path import FLOOR

_ELEMENT_OF = {pa.from_numpy_dtype(name): name for name in ELEMENTS}
_INTEGER = ctypes.c_int64
_KERNEL = ctypes.CFUNCTYPE(_INTEGER, *[_INTEGER] * 4, ctypes.c_double, _INTEGER, _INTEGER)


def _as_matrix(rows: pa.Array) -> tuple[int, int, str] | None:
    """The address, width and element type of lists of one length with no NULL."""
    kind = rows.type
    if rows.null_count or not isinstance(kind, pa.FixedSizeListType | pa.ListType | pa.LargeListType):
        return None
    values, element = rows.values, _ELEMENT_OF.get(kind.value_type)
    if element is None or values.null_count or not len(values):
        return None
    if isinstance(kind, pa.FixedSizeListType):
        first, width = rows.offset * kind.list_size, kind.list_size
    else:
        offsets = rows.offsets.to_numpy()
        first, width = int(offsets[0]), int(offsets[1] - offsets[0])
        if (offsets[1:] - offsets[:-1] != width).any():
            return None
    return values.buffers()[1].address + (values.offset + first) * values.type.byte_width, width, element


@cache
def _kernel(measure: Measure, a: str, b: str, width: int, repeats: tuple[bool, bool]) -> Callable[..., int]:
    return _KERNEL(matrix_rows_kernel(measure, Variant(a, b), width, repeats))


def compare_matrices(function: Function, a: pa.Array, b: pa.Array, out: np.ndarray) -> np.ndarray | None:
    """Write the values of ordinary rows and give the positions of the others; None if this way does not apply."""
    measure = function.measure
    if len(out) < GROUP or not isinstance(measure.maths, Fold) or measure.prepare or measure.takes_p:
        return None
    left, right = _as_matrix(a), _as_matrix(b)
    if not (left and right and 0 < left[1] == right[1] == (measure.domain.width or left[1])):
        return None
    kernel = _kernel(measure, left[2], right[2], min(left[1], WIDE), (len(a) == 1, len(b) == 1))
    any_unusual = kernel(len(out), left[0], right[0], left[1], FLOOR, function.similarity, out.ctypes.data)
    return np.flatnonzero(out != out) if any_unusual else np.empty(0, np.int64)

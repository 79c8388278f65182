"""The short way for the commonest call of a scalar function: no options, and rows that lie as two plain matrices.

Polars calls it for every batch, under the GIL, so it runs as little Python as it can.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import Column, whole
from proxsql.columns.describe import as_floats, is_numeric
from proxsql.compiler.simd.batches import Form, matrix_rows_kernel
from proxsql.compiler.simd.pairs import ELEMENTS, GROUP, WIDE, Variant
from proxsql.encodings.base import Options
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.vectors import Vectors
from proxsql.maths.model import Fold, Function, Measure
from proxsql.rows.slow_path import FLOOR

_ELEMENT_OF = {pa.from_numpy_dtype(name).id: name for name in ELEMENTS}
_LISTS = (pa.FixedSizeListType, pa.ListType, pa.LargeListType)
_NO_ROWS = np.empty(0, np.int64)
_INTEGER = ctypes.c_int64
_KERNEL = ctypes.CFUNCTYPE(_INTEGER, *[_INTEGER] * 4, ctypes.c_double, _INTEGER, _INTEGER)


class _Matrix(NamedTuple):
    address: int
    width: int
    element: str
    form: Form
    memory: Any


def _of_lists(column: Column) -> _Matrix | None:
    """Lists of one length with no NULL."""
    kind = column.type
    if type(kind) not in _LISTS or (item := kind.value_type).id not in _ELEMENT_OF or column.null_count:
        return None
    rows = column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else whole(column)
    values = rows.values
    if values.null_count or not len(values):
        return None
    if isinstance(kind, pa.FixedSizeListType):
        first, width = rows.offset * kind.list_size, kind.list_size
    else:
        offsets = rows.offsets.to_numpy()
        first, width = int(offsets[0]), int(offsets[1] - offsets[0])
        if (offsets[1:] - offsets[:-1] != width).any():
            return None
    address = values.buffers()[1].address + (values.offset + first) * item.byte_width
    return _Matrix(address, width, _ELEMENT_OF[item.id], "rows" if len(rows) > 1 else "one row", rows)


def _of_struct(column: Column, encoding: Any) -> _Matrix | None:
    """A few columns of numbers, in the encoding's order."""
    kind = column.type
    if encoding.holds_labels or kind.num_fields >= WIDE or not all(is_numeric(field.type) for field in kind):
        return None
    columns = [as_floats(whole(each)) for each in encoding.arranged(whole(column)).flatten()]
    table = np.array([each.ctypes.data for each in columns] if len(column) > 1 else columns)
    form: Form = "columns" if len(column) > 1 else "one row"
    return _Matrix(table.ctypes.data, len(columns), "float64", form, (table, columns))


@cache
def is_plain_fold(measure: Measure) -> bool:
    """Whether the measure takes one pass over two vectors, and nothing more."""
    is_one_pass = isinstance(measure.maths, Fold) and not (measure.prepare or measure.takes_p)
    return is_one_pass and issubclass(encoding_of(measure), Vectors)


@cache
def _kernel(measure: Measure, a: str, b: str, width: int, forms: tuple[Form, Form]) -> Callable[..., int]:
    return _KERNEL(matrix_rows_kernel(measure, Variant(a, b), width, forms))


def compare_matrices(function: Function, a: Column, b: Column, out: np.ndarray) -> np.ndarray | None:
    """Write the values of ordinary rows and give the positions of the others; None if this way does not apply."""
    measure = function.measure
    if len(out) < GROUP or not is_plain_fold(measure):
        return None
    left, right = _of_lists(a), _of_lists(b)
    if not (left and right):
        encoding = encoding_of(measure).for_scalars(Options(measure), [a, b])
        left = _of_struct(a, encoding) if pa.types.is_struct(a.type) else left
        right = _of_struct(b, encoding) if left and pa.types.is_struct(b.type) else right
    if not (left and right and 0 < left.width == right.width == (measure.domain.width or left.width)):
        return None
    kernel = _kernel(measure, left.element, right.element, min(left.width, WIDE), (left.form, right.form))
    any_unusual = kernel(len(out), left.address, right.address, left.width, FLOOR, function.similarity, out.ctypes.data)
    return np.flatnonzero(out != out) if any_unusual else _NO_ROWS

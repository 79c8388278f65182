"""The compiled loop that compares short strings row by row, where Arrow or DuckDB holds them."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.columns.buffers import span
from proxsql.columns.characters import TABLE
from proxsql.columns.faults import Fault
from proxsql.columns.reading import UNSETTLED, Reading, read
from proxsql.compiler.addresses import Record, call_float, layout, scratch, view
from proxsql.compiler.jit import entry_point, inline
from proxsql.compiler.simd.characters import is_ascii
from proxsql.compiler.simd.text_pairs import text_pair_kernel
from proxsql.encodings.text import reading_of
from proxsql.maths.model import Function
from proxsql.rowwise.arguments import CALL

# A call's `batch` points to this. `narrow` compares ASCII in place, and `wide` compares code points.
_TEXT_KERNELS = layout("narrow wide reading table is_composed similarity")
_LONGEST = 2048  # bytes; it bounds the time before an interrupt is seen
_TEXT_WORDS = 2 * _LONGEST
_DECLINED = 0


@inline
def _string_at(column: Any, row: int) -> tuple[int, int]:
    """Its address and size. For Arrow's views, `loader` lists the buffers that hold strings of over 12 bytes."""
    start, size = span(column, row)
    if not column.loader:
        return column.data + start, size
    is_apart = np.int64(size > 12)
    buffer = view(column.loader + 8 * (start & 0xFFFFFFFF) * is_apart, np.int64, 1)[0]
    return start + is_apart * (buffer + (start >> 32) - start), size


@inline
def _read(kernels: Any, address: int, size: int, out: int) -> int:
    return read(view(address, np.uint8, size), kernels.reading, kernels.table, kernels.is_composed != 0, out)


def _compare_texts(address: int, count: int, out_address: int) -> int:
    call, out = view(address, CALL, 1)[0], view(out_address, np.float64, count)
    kernels, a_text, b_text = view(call.batch, _TEXT_KERNELS, 1)[0], scratch(_TEXT_WORDS), scratch(_TEXT_WORDS)
    for row in range(count):
        call.found = row
        (a, a_size), (b, b_size) = _string_at(call.a, row), _string_at(call.b, row)
        if max(a_size, b_size) > _LONGEST:
            return _DECLINED
        if min(a_size, b_size) < 0:
            out[row] = np.nan
        elif kernels.narrow and is_ascii(a, a_size) & is_ascii(b, b_size):
            out[row] = call_float(kernels.narrow, a, a_size, b, b_size, kernels.similarity)
        else:
            a_length, b_length = _read(kernels, a, a_size, a_text), _read(kernels, b, b_size, b_text)
            if min(a_length, b_length) == UNSETTLED:
                return _DECLINED
            if min(a_length, b_length) == 0 and kernels.reading != Reading.PLAIN:
                out[row] = np.nan
            else:
                out[row] = call_float(kernels.wide, a_text, a_length, b_text, b_length, kernels.similarity)
    call.found = count
    return Fault.NONE.value


@cache
def text_loop(function: Function, is_composed: bool = False) -> tuple[Record, int]:
    """A call without its columns, and the address of `(call, rows, out)`, which may stop at the row `found`."""
    measure, reading = function.measure, reading_of(function.measure)
    kernels = Record(
        _TEXT_KERNELS,
        narrow=text_pair_kernel(measure, 1) if reading == Reading.PLAIN else 0,
        wide=text_pair_kernel(measure),
        reading=reading,
        table=TABLE,
        is_composed=is_composed,
        similarity=function.similarity,
    )
    address = entry_point(("compare_texts",), types.int64(*[types.int64] * 3), lambda: _compare_texts)
    return Record(CALL, batch=kernels.address).keeping(kernels), address

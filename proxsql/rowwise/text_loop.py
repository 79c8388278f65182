"""The compiled loop that compares short strings row by row, where Arrow or DuckDB holds them."""

from functools import cache
from typing import Any

import numpy as np
from numba import types

from proxsql.columns.buffers import span
from proxsql.columns.characters import TABLE
from proxsql.columns.faults import Fault
from proxsql.columns.reading import UNSETTLED, Reading, read
from proxsql.compiler.addresses import Record, call_float, call_int, layout, scratch, view
from proxsql.compiler.jit import entry_point, inline
from proxsql.compiler.simd.characters import is_ascii
from proxsql.compiler.simd.text_pairs import LONGEST_A, LONGEST_B, PAIRS, text_group_kernel, text_pair_kernel
from proxsql.encodings.text import reading_of
from proxsql.maths.model import Function
from proxsql.rowwise.arguments import CALL

# A call's `batch` points to this. `group` and `narrow` compare ASCII in place, and `wide` compares code points.
_TEXT_KERNELS = layout("group narrow wide reading table is_composed similarity")
_LONGEST = 2048  # bytes; it bounds the time before an interrupt is seen
_TEXT_WORDS = 2 * _LONGEST
_DECLINED = 0
# Short pairs wait in a group for each length of b.
_GROUPS, _GROUP_BYTES = LONGEST_B + 1, 32 * PAIRS
_WAITING_WORDS = _GROUPS * _GROUP_BYTES // 8
_Text = tuple[int, int]  # its address and size


@inline
def _string_at(column: Any, row: int) -> _Text:
    """For Arrow's views, `loader` lists the buffers that hold strings of over 12 bytes."""
    start, size = span(column, row)
    if not column.loader:
        return column.data + start, size
    is_apart = np.int64(size > 12)
    buffer = view(column.loader + 8 * (start & 0xFFFFFFFF) * is_apart, np.int64, 1)[0]
    return start + is_apart * (buffer + (start >> 32) - start), size


@inline
def _read(kernels: Any, address: int, size: int, out: int) -> int:
    return read(view(address, np.uint8, size), kernels.reading, kernels.table, kernels.is_composed != 0, out)


@inline
def _add_to_group(kernels: Any, groups: int, counts: np.ndarray, a: _Text, b: _Text, answer: int) -> None:
    size = np.uint64(b[1])
    group = groups + b[1] * _GROUP_BYTES
    pair = view(group + 32 * counts[size], np.int64, 4)
    pair[0], pair[1], pair[2], pair[3] = a[0], a[1], b[0], answer
    counts[size] += 1
    if counts[size] == PAIRS:
        call_int(kernels.group, group, PAIRS, b[1], kernels.similarity)
        counts[size] = 0


def _compare_texts(address: int, count: int, out_address: int) -> int:
    call, out = view(address, CALL, 1)[0], view(out_address, np.float64, count)
    kernels, a_text, b_text = view(call.batch, _TEXT_KERNELS, 1)[0], scratch(_TEXT_WORDS), scratch(_TEXT_WORDS)
    groups, counts = scratch(_WAITING_WORDS), view(scratch(_GROUPS), np.int64, _GROUPS)
    for size in range(_GROUPS):
        counts[size] = 0
    row = 0
    while row < count:
        (a, a_size), (b, b_size) = _string_at(call.a, row), _string_at(call.b, row)
        shorter, longer = min(a_size, b_size), max(a_size, b_size)
        if longer > _LONGEST:
            break
        if shorter < 0:
            out[row] = np.nan
        elif not (kernels.narrow and is_ascii(a, a_size) & is_ascii(b, b_size)):
            a_length, b_length = _read(kernels, a, a_size, a_text), _read(kernels, b, b_size, b_text)
            if min(a_length, b_length) == UNSETTLED:
                break
            if min(a_length, b_length) == 0 and kernels.reading != Reading.PLAIN:
                out[row] = np.nan
            else:
                out[row] = call_float(kernels.wide, a_text, a_length, b_text, b_length, kernels.similarity)
        elif shorter > LONGEST_A or longer > LONGEST_B:
            out[row] = call_float(kernels.narrow, a, a_size, b, b_size, kernels.similarity)
        else:  # the longer is a if it fits, which leaves fewer columns
            swap = int((a_size < b_size) != (longer > LONGEST_A))
            apart, excess = swap * (b - a), swap * (b_size - a_size)
            first, second = (a + apart, a_size + excess), (b - apart, b_size - excess)
            _add_to_group(kernels, groups, counts, first, second, out_address + 8 * row)
        row += 1
    for size in range(_GROUPS):
        if counts[size]:
            call_int(kernels.group, groups + size * _GROUP_BYTES, counts[size], size, kernels.similarity)
    call.found = row
    return Fault.NONE.value if row == count else _DECLINED


@cache
def text_loop(function: Function, is_composed: bool = False) -> tuple[Record, int]:
    """A call without its columns, and the address of `(call, rows, out)`, which may stop at the row `found`."""
    measure, reading = function.measure, reading_of(function.measure)
    kernels = Record(
        _TEXT_KERNELS,
        group=text_group_kernel(measure) if reading == Reading.PLAIN else 0,
        narrow=text_pair_kernel(measure, 1) if reading == Reading.PLAIN else 0,
        wide=text_pair_kernel(measure),
        reading=reading,
        table=TABLE,
        is_composed=is_composed,
        similarity=function.similarity,
    )
    address = entry_point(("compare_texts",), types.int64(*[types.int64] * 3), lambda: _compare_texts)
    return Record(CALL, batch=kernels.address).keeping(kernels), address

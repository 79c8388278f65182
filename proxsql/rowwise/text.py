"""Comparing two columns of text row by row. Short strings are read where Arrow or DuckDB holds them."""

import ctypes
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types

from proxsql.columns.buffers import span
from proxsql.columns.characters import TABLE
from proxsql.columns.faults import Fault
from proxsql.columns.reading import UNSETTLED, Reading, read
from proxsql.columns.text import composed, described
from proxsql.compiler.addresses import Record, call_float, layout, scratch, view
from proxsql.compiler.jit import entry_point, inline
from proxsql.compiler.simd.text_pairs import is_ascii, text_pair_kernel
from proxsql.encodings.base import Options
from proxsql.encodings.text import Text, reading_of
from proxsql.maths.model import Function
from proxsql.rowwise.arguments import CALL
from proxsql.runtime.workers import Workers

# A call's `batch` points to this. `narrow` compares ASCII in place, and `wide` compares code points.
_TEXT_KERNELS = layout("narrow wide reading table is_composed similarity")
_LONGEST_IN_PLACE = 2048  # bytes; with the rows in a piece, it bounds the time before an interrupt is seen
_SCRATCH_WORDS = 2 * _LONGEST_IN_PLACE
_ROWS_IN_A_PIECE = 1 << 16
_CELLS_IN_A_PIECE = 1 << 31
_DECLINED = 0
_LOOP = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


@inline
def _read(kernels: Any, address: int, size: int, out: int) -> int:
    return read(view(address, np.uint8, size), kernels.reading, kernels.table, kernels.is_composed != 0, out)


def _compare_texts(address: int, count: int, out_address: int) -> int:
    call, out = view(address, CALL, 1)[0], view(out_address, np.float64, count)
    kernels = view(call.batch, _TEXT_KERNELS, 1)[0]
    first, second = scratch(_SCRATCH_WORDS), scratch(_SCRATCH_WORDS)
    for row in range(count):
        call.found = row
        (a, a_size), (b, b_size) = span(call.a, row), span(call.b, row)
        a, b = a + call.a.data, b + call.b.data
        if max(a_size, b_size) > _LONGEST_IN_PLACE:
            return _DECLINED
        if min(a_size, b_size) < 0:
            out[row] = np.nan
        elif kernels.narrow and is_ascii(a, a_size) & is_ascii(b, b_size):
            out[row] = call_float(kernels.narrow, a, a_size, b, b_size, kernels.similarity)
        else:
            a_length, b_length = _read(kernels, a, a_size, first), _read(kernels, b, b_size, second)
            if min(a_length, b_length) == UNSETTLED:
                return _DECLINED
            if min(a_length, b_length) == 0 and kernels.reading != Reading.PLAIN:
                out[row] = np.nan
            else:
                out[row] = call_float(kernels.wide, first, a_length, second, b_length, kernels.similarity)
    call.found = count
    return Fault.NONE.value


@cache
def text_loop(function: Function, is_composed: bool = False) -> tuple[Record, int]:
    """A call without its columns, and the address of `(call, rows, out)`, which may decline the row at `found`."""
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


def _rest(sides: list[pa.Array], first: int, stop: int | None = None) -> list[pa.Array]:
    return [side if len(side) == 1 else side[first:stop] for side in sides]


def _in_place(function: Function, sides: list[pa.Array], out: np.ndarray, *, is_composed: bool) -> int:
    """How many rows it compared."""
    shared, address = text_loop(function, is_composed)
    call, (a, b) = shared.copy(), (described(side, constant=len(side) == 1) for side in sides)
    call.update(a=a, b=b)
    _LOOP(address)(call.address, len(out), out.ctypes.data)
    return int(call.value["found"])


def _encoded(function: Function, sides: list[pa.Array], out: np.ndarray) -> None:
    comparison = Text(Options(function.measure)).comparison_of(sides, Workers())
    distances = replace(comparison, similarity=function.similarity).distances
    left, right = (np.arange(len(out)) % len(side) for side in sides)
    cells = np.cumsum(np.diff(comparison.left.offsets)[left] * np.diff(comparison.right.offsets)[right])
    for rows in np.split(np.arange(len(out)), np.flatnonzero(np.diff(cells // _CELLS_IN_A_PIECE)) + 1):
        out[rows] = distances(left[rows], right[rows])


def _compare_piece(function: Function, sides: list[pa.Array], out: np.ndarray) -> None:
    for is_composed in (False, True) if function.measure.built_in else ():
        sides = [*map(composed, sides)] if is_composed else sides
        done = _in_place(function, sides, out, is_composed=is_composed)
        if done == len(out):
            return
        sides, out = _rest(sides, done), out[done:]
    _encoded(function, sides, out)


def compare_text(function: Function, kind: Any, given: Mapping[str, pa.Array], out: np.ndarray) -> bool:
    """Write the function's value for each row, and say if any is NaN. A one-row argument is a constant."""
    columns = [Text.checked(given[role], function.measure) for role in "ab"]
    for first in range(0, len(out), _ROWS_IN_A_PIECE):
        stop = first + _ROWS_IN_A_PIECE
        _compare_piece(function, _rest(columns, first, stop), out[first:stop])
    return bool(np.isnan(out.sum()))

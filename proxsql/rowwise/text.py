"""Comparing two columns of text row by row: in place as far as possible, and encoded where a string is long."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import is_text
from proxsql.columns.buffers import COLUMN, Layout
from proxsql.columns.text import composed, described
from proxsql.compiler.addresses import Record
from proxsql.encodings.base import Options
from proxsql.encodings.text import Text
from proxsql.maths.model import Function
from proxsql.rowwise.arguments import run_loop
from proxsql.rowwise.text_loop import text_loop
from proxsql.runtime.workers import Workers

# An interrupt is seen between pieces.
_ROWS_IN_A_PIECE = 1 << 16
_CELLS_IN_A_PIECE = 1 << 31


def _column(strings: pa.Array) -> Record:
    if strings.type != pa.string_view():
        return described(strings, constant=len(strings) == 1)
    valid, views, *buffers = strings.buffers()
    return Record(
        COLUMN,
        layout=Layout.STRINGS,
        rows=views.address + 16 * strings.offset,
        step=len(strings) > 1,
        valid=valid if strings.null_count else None,
        valid_offset=strings.offset,
        loader=np.array([*(buffer.address if buffer else 0 for buffer in buffers), 0], np.int64),
    ).keeping(strings)


def _rest(sides: list[pa.Array], first: int, stop: int | None = None) -> list[pa.Array]:
    return [side if len(side) == 1 else side[first:stop] for side in sides]


def _in_place(function: Function, sides: list[pa.Array], out: np.ndarray, *, is_composed: bool) -> int:
    """How many rows it compared."""
    shared, address = text_loop(function, is_composed)
    call = shared.copy()
    call.update(a=_column(sides[0]), b=_column(sides[1]))
    run_loop(address, call, out)
    return int(call.value["found"])


def _encoded(function: Function, sides: list[pa.Array], out: np.ndarray) -> None:
    comparison: Any = Text(Options(function.measure)).comparison_of(sides, Workers())
    distances = replace(comparison, similarity=function.similarity).distances
    left, right = (np.arange(len(out)) % len(side) for side in sides)
    cells = np.cumsum(np.diff(comparison.left.offsets)[left] * np.diff(comparison.right.offsets)[right])
    for rows in np.split(np.arange(len(out)), np.flatnonzero(np.diff(cells // _CELLS_IN_A_PIECE)) + 1):
        out[rows] = distances(left[rows], right[rows])


def _compare_piece(function: Function, sides: list[pa.Array], out: np.ndarray) -> None:
    for is_composed in (False, True) if function.measure.built_in else ():
        sides = [composed(Text.checked(side, function.measure)) for side in sides] if is_composed else sides
        done = _in_place(function, sides, out, is_composed=is_composed)
        if done == len(out):
            return
        sides, out = _rest(sides, done), out[done:]
    _encoded(function, sides, out)


def compare_text(function: Function, kind: Any, given: Mapping[str, pa.Array], out: np.ndarray) -> bool:
    """Write the function's value for each row, and say if any is NaN. A one-row argument is a constant."""
    columns = [
        each if is_text(each.type) else Text.checked(each, function.measure) for each in (given["a"], given["b"])
    ]
    for first in range(0, len(out), _ROWS_IN_A_PIECE):
        stop = first + _ROWS_IN_A_PIECE
        _compare_piece(function, _rest(columns, first, stop), out[first:stop])
    return bool(np.isnan(out.sum()))

"""A square or condensed matrix of distances, checked once and then looked up."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from proxsql.encodings import matrices
from proxsql.encodings.base import Encoding, Options
from proxsql.encodings.vectors import Vectors
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Loop, Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.looked_up import CondensedRows, MatrixRows
from proxsql.runtime.workers import Workers

_CELLS_AT_ONCE = 1 << 18
_ROUNDING = {np.dtype(np.float16): 1e-3, np.dtype(np.float32): 1e-5}  # of the largest cell
_DOUBLE_ROUNDING = 1e-7  # a root of a sum that cancelled keeps half the digits


def _no_maths(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> float:
    return math.nan


# It is not in the registry, since it has no scalar function. With a recipe, nothing is assumed about its cells.
PRECOMPUTED: Measure = Measure("precomputed", "precomputed", "given", Loop(_no_maths), recipe=lambda: PRECOMPUTED)


class Needs(NamedTuple):
    """What a function requires of the matrix."""

    symmetric: bool
    non_negative: bool
    zero_diagonal: bool


def row_count(matrix: np.ndarray) -> int:
    if matrix.ndim == 1:
        count = (1 + math.isqrt(1 + 8 * len(matrix))) // 2
        if count * (count - 1) // 2 != len(matrix):
            raise ProxsqlError(f"a condensed matrix of n rows has n(n − 1)/2 cells, which {len(matrix):,} is not")
        return count
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        shape = " × ".join(f"{side:,}" for side in matrix.shape)
        raise ProxsqlError(f"the matrix is {shape}; a precomputed one is square, apart from columns that have a role")
    return len(matrix)


def as_matrix(rows: pa.Array, workers: Workers) -> np.ndarray:
    """A frame's columns, or its column of lists."""
    readable = _Cells(Options(PRECOMPUTED)).readable(rows)
    return matrices.load(readable, PRECOMPUTED, None, workers)


class _Cells(Vectors):
    for_text_column = "name it as id, or leave it out"


@dataclass(frozen=True, eq=False)
class Precomputed(Encoding):
    """It encodes a column of row numbers."""

    matrix: np.ndarray = field(default_factory=lambda: np.empty(0))
    usable: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # the row has a distance to another

    name = "precomputed"
    wanted = "a square or condensed matrix"

    @classmethod
    def of(cls, given: np.ndarray, options: Options, needs: Needs, workers: Workers) -> Self:
        count = row_count(given)
        if given.dtype.kind not in "biuf":
            raise ProxsqlError(f"the matrix holds {given.dtype}, not numbers")
        matrix = np.ma.filled(given.astype(np.float64), np.nan) if np.ma.isMaskedArray(given) else given
        matrix = np.ascontiguousarray(matrix, np.float64)
        cells = matrix.reshape(-1)
        low, high = np.fmin.reduce(cells, initial=0.0), np.fmax.reduce(cells, initial=0.0)
        if math.isinf(low) or math.isinf(high):
            raise ProxsqlError(f"{_first(matrix, np.isinf)}; use NaN for a pair that has no distance")
        slack = max(high, -low) * _ROUNDING.get(given.dtype, _DOUBLE_ROUNDING)
        if needs.non_negative and low < -slack:
            raise ProxsqlError(f"{_first(matrix, lambda part: part < -slack)}; distances cannot be negative here")
        if needs.non_negative and low < 0:
            matrix, low = np.maximum(matrix, 0.0), 0.0
        if needs.zero_diagonal and matrix.ndim == 2:
            for row in np.flatnonzero(abs(matrix.diagonal()) > slack):
                raise ProxsqlError(
                    f"{_cell(matrix, int(row) * (count + 1))}, but a row is at 0 from itself; "
                    "if these are similarities, turn them into distances, as 1 − similarity does"
                )
        if needs.symmetric and matrix.ndim == 2:
            _require_symmetry(matrix, slack, workers)
        measure = replace(options.measure, low=low, symmetric=needs.symmetric or matrix.ndim == 1)
        return cls(replace(options, measure=measure), matrix, _has_distances(matrix, count))

    def encode(self, column: pa.Array, workers: Workers, like: Rows | None = None) -> Rows:
        numbers = column.to_numpy()
        layout = MatrixRows if self.matrix.ndim == 2 else CondensedRows
        return layout(usable=self.usable[numbers], values=numbers.reshape(-1, 1), width=len(self.usable))

    def compare(self, left: Rows, right: Rows) -> Comparison:
        return replace(super().compare(left, right), coefficients=self.matrix.reshape(-1))


def _starts(count: int) -> np.ndarray:
    """Where each row's cells start in a condensed matrix."""
    rows = np.arange(count)
    return rows * (2 * count - rows - 1) // 2


def _cell(matrix: np.ndarray, place: int) -> str:
    count = row_count(matrix)
    if matrix.ndim == 2:
        row, column = divmod(place, count)
    else:
        row = int(np.searchsorted(_starts(count), place, "right")) - 1
        column = place - _starts(count)[row] + row + 1
    return f"cell [{row}, {column}] of the matrix is {matrix.flat[place]:.10g}"


def _first(matrix: np.ndarray, is_bad: Callable[[np.ndarray], np.ndarray]) -> str:
    return _cell(matrix, int(is_bad(matrix).argmax()))


def _tiles(count: int) -> Iterator[tuple[slice, slice]]:
    side = math.isqrt(_CELLS_AT_ONCE) // 2
    for top in range(0, count, side):
        for left in range(top, count, side):
            yield slice(top, top + side), slice(left, left + side)


def _require_symmetry(matrix: np.ndarray, slack: float, workers: Workers) -> None:
    for rows, columns in _tiles(len(matrix)):
        workers.checkpoint()
        upper, lower = matrix[rows, columns], matrix[columns, rows].T
        if np.array_equal(upper, lower):
            continue
        for row, column in np.argwhere((abs(upper - lower) > slack) | (np.isnan(upper) != np.isnan(lower)))[:1]:
            row, column = row + rows.start, column + columns.start
            raise ProxsqlError(
                f"{_cell(matrix, row * len(matrix) + column)}, but [{column}, {row}] is {matrix[column, row]:.10g}; "
                "it needs a symmetric matrix, such as (D + D.T) / 2"
            )


def _has_distances(matrix: np.ndarray, count: int) -> np.ndarray:
    if not np.isnan(matrix.sum()):
        return np.ones(count, bool)
    usable, starts = np.zeros(count, bool), _starts(count)
    for row in range(count):
        if matrix.ndim == 2:
            known = ~(np.isnan(matrix[row, row + 1 :]) & np.isnan(matrix[row + 1 :, row]))
        else:
            known = ~np.isnan(matrix[starts[row] : starts[row] + count - row - 1])
        usable[row] |= known.any()
        usable[row + 1 :] |= known
    return usable

"""Rows that are only places in a matrix of distances that the user brought."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import view
from proxsql.maths.model import Measure
from proxsql.rows.base import SCORER, Rows, of_two_rows


class MatrixRows(Rows):
    """`values` holds each row's number, and `width` is the matrix's side. The matrix travels as coefficients."""

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        return {"distance": of_two_rows(_symmetric if measure.symmetric else _as_given)}


class CondensedRows(Rows):
    """The same for SciPy's layout of the cells above the diagonal."""

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        return {"distance": of_two_rows(_condensed)}


def _as_given(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    row, column = view(s.left.values + 8 * i, np.int64, 1)[0], view(s.right.values + 8 * j, np.int64, 1)[0]
    return view(s.c + 8 * (row * s.width + column), np.float64, 1)[0]


def _symmetric(address: int, i: int, j: int) -> float:
    """Only the upper half is read, so that the two directions cannot differ by a rounding."""
    s = view(address, SCORER, 1)[0]
    a, b = view(s.left.values + 8 * i, np.int64, 1)[0], view(s.right.values + 8 * j, np.int64, 1)[0]
    return view(s.c + 8 * (min(a, b) * s.width + max(a, b)), np.float64, 1)[0] if a != b else 0.0


def _condensed(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a, b = view(s.left.values + 8 * i, np.int64, 1)[0], view(s.right.values + 8 * j, np.int64, 1)[0]
    row, column = min(a, b), max(a, b)
    place = row * (2 * s.width - row - 1) // 2 + column - row - 1
    return view(s.c + 8 * place, np.float64, 1)[0] if a != b else 0.0

"""Laying columns side by side as rows."""

import numpy as np

from proxsql.compiler.addresses import view
from proxsql.compiler.jit import loop

_ROWS_AT_ONCE = 64


def interleave(columns: list[np.ndarray]) -> np.ndarray:
    """Contiguous columns of one type as rows."""
    rows = np.empty((len(columns[0]), len(columns)), columns[0].dtype)
    _interleave(np.array([column.ctypes.data for column in columns]), rows)
    return rows


@loop
def _interleave(columns: np.ndarray, rows: np.ndarray) -> None:
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[first : first + _ROWS_AT_ONCE]
        for position, address in enumerate(columns):
            column = view(address + first * rows.itemsize, rows.dtype, len(block))
            for row in range(len(block)):
                block[row, position] = column[row]

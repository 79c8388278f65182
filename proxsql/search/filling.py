"""What fills blocks of a matrix for one layout of rows, quicker than a distance at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from proxsql.compiler.addresses import layout, view
from proxsql.compiler.jit import inline
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers

# `upper`: only pairs right of the diagonal are computed; they are condensed, or else `mirror`ed below it.
FILL = layout("scorer out columns upper condensed mirror left_rows right_rows stop")
FillKernel = Callable[[Any, int, int], None]  # (fill, first row, end)


class Filler(ABC):
    rows_in_a_task = 32
    mirrors = False  # it writes the lower triangle itself
    is_cheap = False  # computing a cell again is quicker than mirroring it

    @classmethod
    @abstractmethod
    def applies(cls, comparison: Comparison) -> bool: ...

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self.comparison, self.workers = comparison, workers

    @abstractmethod
    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> FillKernel:
        """It writes the `cells_of` each row in its range. Those of unusable rows may hold anything."""


@inline
def row_address(fill: Any, i: int) -> tuple[int, int]:
    """The address that row i's column 0 would have, and the first column to write."""
    if fill.condensed:
        return fill.out + 8 * (i * (2 * fill.columns - i - 3) // 2 - 1), i + 1
    return fill.out + 8 * i * fill.columns, i if fill.upper else 0


@inline
def cells_of(fill: Any, i: int) -> tuple[np.ndarray, int]:
    """Row i by column, and the first column to write."""
    address, first = row_address(fill, i)
    return view(address, np.float64, fill.columns), first

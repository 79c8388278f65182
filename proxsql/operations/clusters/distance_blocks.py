"""Blocks of distances under the rule on gaps: a pair that the rule refuses is NaN, like one with no distance."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.comparison import BOTH_COVER, Comparison, covers
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers
from proxsql.search.all_pairs import Matrices

T = TypeVar("T")
_VALUES_IN_A_TASK = 1 << 19
_ROWS_IN_A_TASK = (32, 256)  # fewer would not repay packing the columns, and more would start threads of their own


class Blocks:
    """Distances between the rows of one table."""

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self.comparison, self.workers, self._matrices = comparison, workers, Matrices(comparison, workers)
        self._known = np.zeros(len(comparison.left))  # each row's share of the attributes, or less
        if comparison.needs_cover and isinstance(comparison.left, DenseRows):
            weights = np.ones(comparison.width) if comparison.weights is None else comparison.weights
            self._known = np.einsum("ij,j->i", ~np.isnan(comparison.left.values), weights / weights.sum())

    def stand_ins(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """From each row to the columns that can stand for it."""
        return self._covered(self._matrices.block(rows, columns), rows, columns, RIGHT_COVERS)

    def links(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Between rows that can stand for each other. The lower row comes first, as in a self-join."""
        block = self._matrices.block(rows, columns)
        if not self.comparison.measure.symmetric:
            block = np.where(rows[:, None] < columns, block, self._matrices.block(columns, rows).T)
        return self._covered(block, rows, columns, BOTH_COVER)

    def condensed_links(self, rows: np.ndarray) -> np.ndarray:
        return self._covered(self._matrices.block(rows, condensed=True), rows, rows, BOTH_COVER)

    def by_rows(self, count: int, columns: int, task: Callable[[slice], T]) -> list[T]:
        """Run `task` on slices of `count` rows, each sized for one block."""
        step = int(np.clip(_VALUES_IN_A_TASK // max(columns, 1), *_ROWS_IN_A_TASK))
        tasks = [partial(task, slice(first, min(first + step, count))) for first in range(0, count, step)]
        return self.workers.run(tasks)

    def _covered(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, needed: int) -> np.ndarray:
        if self.comparison.needs_cover:
            sides = (rows.astype(np.int64), self._known[rows]), (columns.astype(np.int64), self._known[columns])
            blank = partial(_blank, self.comparison.scorer.address, block.reshape(-1), *sides, block.ndim == 1, needed)
            self.workers.by_rows(len(rows), len(columns) // 8, lambda part: blank(part.start, part.stop))
        return block


def link_lengths(comparison: Comparison, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`Blocks.links` for given pairs."""
    lengths = comparison.distances(np.minimum(left, right), np.maximum(left, right))
    return np.where(comparison.covers(left, right) == BOTH_COVER, lengths, np.nan)


@loop
def _blank(
    scorer: int,
    cells: np.ndarray,
    left: tuple[np.ndarray, np.ndarray],
    right: tuple[np.ndarray, np.ndarray],
    condensed: bool,
    needed: int,
    first: int,
    stop: int,
) -> None:
    (rows, rows_known), (columns, columns_known) = left, right
    for i in range(first, stop):
        offset = i * (2 * len(columns) - i - 3) // 2 - 1 if condensed else i * len(columns)
        for j in range(i + 1 if condensed else 0, len(columns)):
            # Rows that lack little must share most of what they have, which spares asking.
            least_shared = rows_known[i] + columns_known[j] - 1
            is_doubtful = 2 * least_shared < max(rows_known[i], columns_known[j]) - 1e-13
            if is_doubtful and covers(scorer, rows[i], columns[j]) & needed != needed:
                cells[offset + j] = np.nan

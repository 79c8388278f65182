"""Every distance, as a matrix."""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.jit import loop
from proxsql.rows.comparison import Comparison, distance
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers
from proxsql.search.collect import item, put, stopped
from proxsql.search.filling import FILL, Filler, FillKernel, row_address
from proxsql.search.strategies.warping import WarpingFiller
from proxsql.search.text.filler import TextFiller
from proxsql.search.tile_filler import TileFiller

_MIRRORED_TOGETHER = 64


class _OneByOne(Filler):
    @classmethod
    def applies(cls, comparison: Comparison) -> bool:
        return True

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> FillKernel:
        return _fill_one_by_one


FILLERS: list[type[Filler]] = [TextFiller, TileFiller, WarpingFiller, _OneByOne]


class Matrices:
    """Blocks of a comparison's distances, with NaN where they are undefined."""

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self._comparison, self._workers = comparison, workers
        self._filler = next(kind for kind in FILLERS if kind.applies(comparison))(comparison, workers)

    @staticmethod
    def require_room(rows: int, columns: int, condensed: bool, remedy: str) -> None:
        require_memory(8 * rows * columns / (1 + condensed), f"the matrix of {rows:,} × {columns:,} rows", remedy)

    def block(
        self, rows: np.ndarray | None = None, columns: np.ndarray | None = None, *, condensed: bool = False
    ) -> np.ndarray:
        """By default all rows, and in a self-join the columns are the rows. `condensed` is SciPy's upper triangle."""
        comparison, filler, workers = self._comparison, self._filler, self._workers
        rows = np.arange(len(comparison.left)) if rows is None else rows
        if columns is None:
            columns = rows if comparison.is_self else np.arange(len(comparison.right))
        out = np.empty(len(rows) * (len(rows) - 1) // 2 if condensed else (len(rows), len(columns)))
        is_symmetric = columns is rows and comparison.is_self and comparison.measure.symmetric
        mirror = is_symmetric and not (filler.is_cheap or condensed)
        fill = Record(
            FILL,
            scorer=comparison.scorer.address,
            out=out,
            columns=len(columns),
            upper=condensed or mirror,
            condensed=condensed,
            mirror=mirror,
            left_rows=rows,
            right_rows=columns,
            stop=workers.stop,
        ).keeping(comparison)

        def on_all_rows(kernel: FillKernel, step: int) -> None:
            def run(first: int) -> None:
                kernel(fill.value, first, min(first + step, len(rows)))

            workers.run([partial(run, first) for first in range(0, len(rows), step)])

        on_all_rows(filler.kernel(rows, columns), filler.rows_in_a_task)
        if mirror and not filler.mirrors:
            on_all_rows(_mirror, _MIRRORED_TOGETHER)
        unusable = ~comparison.left.usable[rows], ~comparison.right.usable[columns]
        if unusable[0].any() or unusable[1].any():  # a filler cannot always tell
            _blank(out, *unusable)
        return out


def _blank(out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    if out.ndim == 2:
        out[rows], out[:, columns] = np.nan, np.nan
        return
    before = np.arange(len(rows))
    starts = before * (2 * len(rows) - before - 3) // 2 - 1
    for row in np.flatnonzero(rows):
        out[starts[:row] + row] = out[starts[row] + row + 1 : starts[row] + len(rows)] = np.nan


@loop
def _fill_one_by_one(fill: Any, first: int, stop: int) -> None:
    for row in range(first, stop):
        (cells, start), i = row_address(fill, row), item(fill.left_rows, np.int64, row)
        for column in range(start, fill.columns):
            if stopped(fill):
                return
            put(cells, np.float64, column, distance(fill.scorer, i, item(fill.right_rows, np.int64, column)))


@loop
def _mirror(fill: Any, first: int, stop: int) -> None:
    for column in range(stop):
        for row in range(max(first, column + 1), stop):
            put(
                fill.out,
                np.float64,
                row * fill.columns + column,
                item(fill.out, np.float64, column * fill.columns + row),
            )

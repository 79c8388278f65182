"""Every distance: as a matrix, or as a stream of pairs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, aligned, layout, lowest_bit, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.rows.comparison import Comparison, distance
from proxsql.rows.groups import Groups, Slots
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers
from proxsql.search.panels import (
    CHUNK,
    aim,
    bench_size,
    no_limits,
    pack_panels,
    pack_strip,
    panel_count,
    run_length,
    run_tile,
    set_up_bench,
    tile_hits,
    tile_values,
)
from proxsql.search.screens import SCREEN, Screen, matrix_screen

# `upper`: only pairs right of the diagonal are computed; they are condensed, or else `mirror`ed below it.
_FILL = layout(
    "scorer out columns upper condensed mirror left_rows right_rows left_sizes right_sizes stop", screen=SCREEN
)
_MIRROR_FROM_WIDTH = 32  # narrower rows are quicker to compare twice than to transpose
_TILES_FROM_PAIRS = 1024
_PAIRS_IN_A_TASK = 1 << 17


class Matrices:
    """Blocks of a space's distances, with NaN where they are undefined."""

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self._comparison, self._workers = comparison, workers
        worth_tiles = len(comparison.left) * len(comparison.right) >= _TILES_FROM_PAIRS and comparison.width
        self._screen = matrix_screen(comparison, workers) if worth_tiles else Screen()

    @staticmethod
    def require_room(rows: int, columns: int, condensed: bool, remedy: str) -> None:
        require_memory(8 * rows * columns / (1 + condensed), f"the matrix of {rows:,} × {columns:,} rows", remedy)

    def block(
        self, rows: np.ndarray | None = None, columns: np.ndarray | None = None, *, condensed: bool = False
    ) -> np.ndarray:
        """By default all rows, and in a self-join the columns are the rows. `condensed` is SciPy's upper triangle."""
        comparison, screen = self._comparison, self._screen
        rows = np.arange(len(comparison.left)) if rows is None else rows
        if columns is None:
            columns = rows if comparison.is_self else np.arange(len(comparison.right))
        out = np.empty(len(rows) * (len(rows) - 1) // 2 if condensed else (len(rows), len(columns)))
        wide = not screen.rows or screen.rows[0].shape[1] >= _MIRROR_FROM_WIDTH
        mirror = columns is rows and comparison.measure.symmetric and wide and not condensed
        sizes = [np.zeros(len(each) + PANEL) for each in (rows, columns)]
        if screen.sizes:
            sizes[0][:-PANEL], sizes[1][:-PANEL] = screen.sizes[0][rows], screen.sizes[-1][columns]
        fill = Record(
            _FILL,
            scorer=comparison.scorer.address,
            screen=screen.record(),
            out=out,
            columns=len(columns),
            upper=condensed or mirror,
            condensed=condensed,
            mirror=mirror,
            left_rows=rows,
            right_rows=columns,
            left_sizes=sizes[0],
            right_sizes=sizes[1],
            stop=self._workers.stop,
        ).keeping(comparison)
        step = CHUNK if screen.rows else 32
        self._workers.run(
            [partial(_fill_rows, fill, at, min(at + step, len(rows))) for at in range(0, len(rows), step)]
        )
        if not all(side.usable.all() for side in comparison.sides):  # a tile cannot always tell
            _blank(out, ~comparison.left.usable[rows], ~comparison.right.usable[columns])
        return out


def _blank(out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    if out.ndim == 2:
        out[rows], out[:, columns] = np.nan, np.nan
        return
    before = np.arange(len(rows))
    starts = before * (2 * len(rows) - before - 3) // 2 - 1
    for row in np.flatnonzero(rows):
        out[starts[:row] + row] = out[starts[row] + row + 1 : starts[row] + len(rows)] = np.nan


def _fill_rows(fill: Record, first: int, stop: int) -> None:
    _fill(fill.value, first, stop)


@inline
def _exact(fill: Any, row: int, column: int) -> float:
    i, j = view(fill.left_rows + 8 * row, np.int64, 1)[0], view(fill.right_rows + 8 * column, np.int64, 1)[0]
    return distance(fill.scorer, i, j)


@inline
def _cells(fill: Any, i: int) -> tuple[int, int]:
    """The address that row i's column 0 would have, and the first column to write."""
    if fill.condensed:
        return fill.out + 8 * (i * (2 * fill.columns - i - 3) // 2 - 1), i + 1
    return fill.out + 8 * i * fill.columns, i if fill.upper else 0


@helper
def _fill_chunk(fill: Any, bench: int, panels: int, strip: int, rows: int, chunk: int, columns: int) -> None:
    count, doubtful = panel_count(columns), False
    in_place = columns % PANEL == 0 and (chunk >= strip + rows or not fill.upper)  # every value has its own cell
    for row in range(STRIP):
        aim(bench, row, _cells(fill, strip + row)[0] + 8 * chunk if in_place and row < rows else 0)
    if fill.screen.tile:
        sizes = fill.left_sizes + 8 * strip, fill.right_sizes + 8 * chunk
        doubtful = run_tile(fill.screen, bench, panels, count, (no_limits(bench), no_limits(bench)), sizes)
    for row in range(rows):
        address, first = _cells(fill, strip + row)
        skipped, values = min(max(first - chunk, 0), columns), tile_values(bench, row)
        if not fill.screen.tile:
            for column in range(skipped, columns):
                values[column] = _exact(fill, strip + row, chunk + column)
        for panel in range(count if doubtful else 0):
            bits = tile_hits(bench, row, count)[panel]
            while bits:
                column = panel * PANEL + lowest_bit(bits)
                bits &= bits - 1
                if skipped <= column < columns:
                    values[column] = _exact(fill, strip + row, chunk + column)
        source, target = values[skipped:columns], view(address + 8 * (chunk + skipped), np.float64, columns - skipped)
        for column in range(0 if in_place else len(target)):
            target[column] = source[column]
    for column in range(max(strip - chunk, 0), columns if fill.mirror else 0):
        target = view(fill.out + 8 * ((chunk + column) * fill.columns + strip), np.float64, rows)
        for row in range(min(rows, chunk + column - strip)):
            target[row] = tile_values(bench, row)[column]


@loop
def _fill(fill: Any, first: int, stop: int) -> None:
    screen = fill.screen
    memory = np.empty(bench_size(screen) + run_length(screen) * screen.width + 8)
    bench, panels = set_up_bench(address_of(memory)), aligned(address_of(memory) + 8 * bench_size(screen))
    for run in range(first if fill.upper else 0, fill.columns, run_length(screen)):
        run_end = min(run + run_length(screen), fill.columns)
        if screen.tile:
            pack_panels(screen, view(fill.right_rows + 8 * run, np.int64, run_end - run), panels)
        for strip in range(first, min(stop, run_end) if fill.upper else stop, STRIP):
            rows = min(STRIP, stop - strip)
            if screen.tile:
                pack_strip(screen, view(fill.left_rows + 8 * strip, np.int64, rows), bench)
            for chunk in range(run, run_end, CHUNK):
                if view(fill.stop, np.int64, 1)[0]:
                    return
                packed = panels + (chunk - run) * screen.width * screen.lane_bytes
                _fill_chunk(fill, bench, packed, strip, rows, chunk, min(CHUNK, run_end - chunk))
    memory[0] = 0.0  # keeps the memory alive until here


class AllPairs:
    """The pairs within each group, by left row and then right row. A self-join has each once, lower row first."""

    def __init__(self, comparison: Comparison, groups: Groups) -> None:
        self._comparison, right = comparison, Slots.of(groups.right, groups.count)
        self._right_rows = right.rows
        self._first = np.append(right.starts[:-1], 0)[groups.left]  # `NO_GROUP` picks the empty range at the end
        if comparison.is_self:
            self._first[right.rows] = np.arange(len(right.rows)) + 1
        self._starts = np.zeros(len(groups.left) + 1, np.int64)
        np.cumsum(np.append(right.starts[1:], 0)[groups.left] - self._first, out=self._starts[1:])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _batch(self, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = min(_PAIRS_IN_A_TASK, len(self) - first)
        left, right, dist = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
        row = int(np.searchsorted(self._starts, first, side="right")) - 1
        _list_pairs(
            self._comparison.scorer.address, self._starts, self._first, self._right_rows, row, first, left, right, dist
        )
        return left, right, dist

    def batches(self, workers: Workers) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        firsts = range(0, len(self), _PAIRS_IN_A_TASK)
        return workers.stream([partial(self._batch, first) for first in firsts], 4 * workers.threads)


@loop
def _list_pairs(
    scorer: int,
    starts: np.ndarray,
    first_slots: np.ndarray,
    right_rows: np.ndarray,
    row: int,
    first: int,
    left: np.ndarray,
    right: np.ndarray,
    dist: np.ndarray,
) -> None:
    for at in range(len(dist)):
        while starts[row + 1] <= first + at:
            row += 1
        left[at], right[at] = row, right_rows[first_slots[row] + first + at - starts[row]]
        dist[at] = distance(scorer, row, right[at])

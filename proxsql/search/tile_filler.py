"""Filling a matrix with tiles, for dense rows and bits."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import lowest_bit
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.tiles import PANEL, STRIP, distance_tile
from proxsql.rows.bits import BitRows
from proxsql.rows.comparison import Comparison, distance
from proxsql.rows.slow_path import FLOOR
from proxsql.runtime.workers import Workers
from proxsql.search.collect import item, put, stopped
from proxsql.search.filling import Filler, FillKernel, row_address
from proxsql.search.panels import CHUNK, pack_panels, panel_start, run_tile, take_strip, with_buffers
from proxsql.search.points import PointMap, longest
from proxsql.search.tiling import Points, TileRows, Tiling, bits_tiling, distance_tiling, has_distance_tiles

_FROM_PAIRS = 1024
_MIRROR_FROM_WIDTH = 32


def _follows_from_squares(comparison: Comparison) -> bool:
    norm = comparison.measure.norm
    return norm is not None and norm.from_square is not None and not comparison.gaps and Points.exist(comparison)


def _square_tiling(comparison: Comparison, workers: Workers) -> Tiling:
    mapping, norm = PointMap(comparison), comparison.measure.norm
    points = [mapping.points(side, workers) for side in comparison.sides]
    # Between unit rows the error is absolute and tiny. Otherwise a gap far below the rows' size has lost digits.
    smallest = 0.0 if norm and norm.unit else max((1e10 * mapping.drift(max(map(longest, points)))) ** 2, FLOOR)
    kernel = distance_tile(comparison.measure, 2, False, False, True)
    return Tiling(kernel, TileRows(points[0]), TileRows(points[-1]), {"smallest_sum": smallest})


class TileFiller(Filler):
    mirrors = True

    @classmethod
    def applies(cls, comparison: Comparison) -> bool:
        if comparison.counts_compared or len(comparison.left) * len(comparison.right) < _FROM_PAIRS:
            return False
        is_bits = isinstance(comparison.right, BitRows) and comparison.width > 0
        return is_bits or has_distance_tiles(comparison) or _follows_from_squares(comparison)

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        if isinstance(comparison.right, BitRows):
            self._tiling = bits_tiling(comparison)
        elif _follows_from_squares(comparison):
            self._tiling = _square_tiling(comparison, workers)
        else:
            self._tiling = distance_tiling(comparison)
        # Each task packs every column, so tasks grow while there are enough to go round.
        self.rows_in_a_task = 512 if len(comparison.left) >= 1536 * workers.threads else 256
        self.is_cheap = self._tiling.right.values.shape[1] < _MIRROR_FROM_WIDTH

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> FillKernel:
        template = self._tiling.workspace(self._tiling.left.sizes_of(rows), self._tiling.right.sizes_of(columns))

        def run(fill: Any, first: int, stop: int) -> None:
            workspace = with_buffers(template)
            _fill(fill, workspace.value, first, stop)

        return run


@helper
def _fill_chunk(fill: Any, workspace: Any, panels: int, strip: int, rows: int, chunk: int, columns: int) -> None:
    targets = workspace.tile.targets
    in_place = columns % PANEL == 0 and (chunk >= strip + rows or not fill.upper)  # every value has its own cell
    for row in range(STRIP):
        cells = row_address(fill, strip + row)[0] + 8 * chunk
        put(targets, np.int64, row, cells if in_place and row < rows else workspace.values + 8 * row * CHUNK)
    doubtful = run_tile(workspace, panels, strip, chunk, columns)
    count = workspace.tile.panel_count
    for row in range(rows):
        address, first = row_address(fill, strip + row)
        skipped, values = min(max(first - chunk, 0), columns), item(targets, np.int64, row)
        for panel in range(count if doubtful else 0):
            bits = item(workspace.tile.hits, np.int64, row * count + panel)
            while bits:
                column = panel * PANEL + lowest_bit(bits)
                bits &= bits - 1
                if skipped <= column < columns:
                    i, j = item(fill.left_rows, np.int64, strip + row), item(fill.right_rows, np.int64, chunk + column)
                    put(values, np.float64, column, distance(fill.scorer, i, j))
        for column in range(skipped, 0 if in_place else columns):
            put(address, np.float64, chunk + column, item(values, np.float64, column))
    for column in range(max(strip - chunk, 0), columns if fill.mirror else 0):
        target = fill.out + 8 * ((chunk + column) * fill.columns + strip)
        for row in range(min(rows, chunk + column - strip)):
            put(target, np.float64, row, item(item(targets, np.int64, row), np.float64, column))


@loop
def _fill(fill: Any, workspace: Any, first: int, stop: int) -> None:
    for run in range(first if fill.upper else 0, fill.columns, workspace.run_length):
        run_end = min(run + workspace.run_length, fill.columns)
        pack_panels(workspace, fill.right_rows + 8 * run, run_end - run, workspace.packed)
        for strip in range(first, min(stop, run_end) if fill.upper else stop, STRIP):
            rows = min(STRIP, stop - strip)
            take_strip(workspace, fill.left_rows + 8 * strip, rows)
            for chunk in range(panel_start(run, strip) if fill.upper else run, run_end, CHUNK):
                if stopped(fill):
                    return
                panels = workspace.packed + (chunk - run) * workspace.row_bytes
                _fill_chunk(fill, workspace, panels, strip, rows, chunk, min(CHUNK, run_end - chunk))

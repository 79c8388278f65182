"""The strategy that works for every measure: screen all pairs, a cache-sized block at a time."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import address_of, aligned, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.tiles import STRIP
from proxsql.rows.base import SCORER
from proxsql.rows.bits import from_counts
from proxsql.search.collect import UNKNOWN, confirm, item, stopped, visit
from proxsql.search.panels import CHUNK, bench_size, pack_panels, pack_strip, run_length, set_up_bench

_TOO_FEW_ROWS = 3  # packing costs about as much as comparing with this many rows


@helper
def _pair_by_pair(search: Any, block: np.ndarray) -> None:
    for first in range(block[2], block[3], CHUNK):
        for a in range(block[0], block[1]):
            if stopped(search):
                return
            for b in range(max(first, a + 1) if search.mirror else first, min(first + CHUNK, block[3])):
                confirm(search, a, b, UNKNOWN)


@helper
def _counts_rule_out(search: Any, first_row: int, rows: int, first_column: int, columns: int) -> bool:
    """With slots sorted by their counts of ones, whether even the closest counts are too far apart."""
    row_sizes = view(search.left_sizes + 8 * first_row, np.float64, rows)
    column_sizes = view(search.right_sizes + 8 * first_column, np.float64, columns)
    fewer, more = min(row_sizes[-1], column_sizes[-1]), max(row_sizes[0], column_sizes[0])
    if fewer >= more:
        return False
    closest = from_counts(view(search.scorer, SCORER, 1)[0], fewer, fewer, more, search.screen.total)
    for slot in range(first_row, first_row + rows):
        if not closest > item(search.limits, np.float64, slot):
            return False
    for slot in range(first_column, first_column + columns if search.mirror and search.starts else 0):
        if not closest > item(search.limits, np.float64, slot):
            return False
    return True


@helper
def _screened(search: Any, block: np.ndarray, bench: int, panels: int) -> None:
    screen = search.screen
    for run in range(block[2], block[3], run_length(screen)):
        run_end = min(run + run_length(screen), block[3])
        pack_panels(screen, view(search.right_rows + 8 * run, np.int64, run_end - run), panels)
        for strip in range(block[0], min(block[1], run_end) if search.mirror else block[1], STRIP):
            if stopped(search):
                return
            rows = min(STRIP, block[1] - strip)
            pack_strip(screen, view(search.left_rows + 8 * strip, np.int64, rows), bench)
            for chunk in range(run, run_end, CHUNK):
                columns = min(CHUNK, run_end - chunk)
                if search.mirror and chunk + columns <= strip:
                    continue
                if not (screen.count_bound and _counts_rule_out(search, strip, rows, chunk, columns)):
                    packed = panels + (chunk - run) * screen.width * screen.lane_bytes
                    visit(search, bench, packed, strip, rows, chunk, columns)


@loop
def search_blocks(search: Any, blocks: np.ndarray) -> None:
    """Search blocks given as (first left slot, end, first right slot, end)."""
    screen = search.screen
    memory = np.empty(bench_size(screen) + run_length(screen) * screen.width + 8)
    bench, panels = set_up_bench(address_of(memory)), aligned(address_of(memory) + 8 * bench_size(screen))
    for index in range(len(blocks)):
        block = blocks[index]
        if screen.tile and min(block[1] - block[0], block[3] - block[2]) > _TOO_FEW_ROWS:
            _screened(search, block, bench, panels)
        else:
            _pair_by_pair(search, block)
    memory[0] = 0.0  # keeps the memory alive until here

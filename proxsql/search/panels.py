"""Packing a screen's rows into strips and panels, and running its tile on them."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import aligned, call_int, view
from proxsql.compiler.jit import helper, inline
from proxsql.compiler.simd.tiles import PANEL, STRIP

CHUNK = 256  # columns in one call of a tile; their values stay in the first cache
_RUN_BYTES = 1 << 18  # packed columns that every strip passes over stay in the second

# A tile's buffers in one block of float64: values, hits, limits that no value is under, where each row's values
# go, and the strip.
_HITS = STRIP * CHUNK
_NO_LIMITS = _HITS + STRIP * CHUNK // PANEL
_TARGETS = _NO_LIMITS + CHUNK
_STRIP = _TARGETS + STRIP


@inline
def bench_size(screen: Any) -> int:
    return _STRIP + STRIP * screen.width + 8


@helper
def set_up_bench(memory: int) -> int:
    """The aligned address of a block of `bench_size` words."""
    bench = aligned(memory)
    view(no_limits(bench), np.float64, CHUNK)[:] = -np.inf
    for row in range(STRIP):
        aim(bench, row, 0)
    return bench


@inline
def no_limits(bench: int) -> int:
    return bench + 8 * _NO_LIMITS


@inline
def aim(bench: int, row: int, address: int) -> None:
    """Send a row's values to an address, or with 0 to the bench."""
    view(bench + 8 * _TARGETS, np.int64, STRIP)[row] = address or bench + 8 * row * CHUNK


@inline
def tile_values(bench: int, row: int) -> np.ndarray:
    return view(view(bench + 8 * _TARGETS, np.int64, STRIP)[row], np.float64, CHUNK)


@inline
def tile_hits(bench: int, row: int, panels: int) -> np.ndarray:
    return view(bench + 8 * (_HITS + row * panels), np.int64, panels)


@inline
def panel_count(columns: int) -> int:
    return (columns + PANEL - 1) // PANEL


@inline
def run_length(screen: Any) -> int:
    """How many columns to pack at a time."""
    return max(_RUN_BYTES // max(screen.width * screen.lane_bytes, 1) // PANEL, 2) * PANEL


@helper
def _scatter(source: np.ndarray, target: np.ndarray, step: int) -> None:
    if step == 1:
        for i in range(len(source)):
            target[i] = source[i]
    else:
        for i in range(len(source)):
            target[np.uint64(i * step)] = source[i]


@helper
def copy_row(screen: Any, table: int, row: int, target: int, step: int) -> None:
    width, item_bytes = screen.width, screen.left_bytes if table == screen.left else screen.right_bytes
    source, reach = table + row * width * item_bytes, (width - 1) * step + 1
    if screen.lane_bytes == 4:
        _scatter(view(source, np.int32, width), view(target, np.int32, reach), step)
    elif item_bytes == 4:
        _scatter(view(source, np.float32, width), view(target, np.float64, reach), step)
    else:
        _scatter(view(source, np.int64, width), view(target, np.int64, reach), step)


@helper
def pack_strip(screen: Any, rows: np.ndarray, bench: int) -> None:
    """Copy up to `STRIP` left rows; the last stands in for any that are lacking."""
    for i in range(STRIP):
        target = bench + 8 * _STRIP + i * screen.width * screen.lane_bytes
        copy_row(screen, screen.left, rows[min(i, len(rows) - 1)], target, 1)


@helper
def pack_panels(screen: Any, rows: np.ndarray, panels: int) -> None:
    for i in range(panel_count(len(rows)) * PANEL):
        target = panels + (i // PANEL * PANEL * screen.width + i % PANEL) * screen.lane_bytes
        copy_row(screen, screen.right, rows[min(i, len(rows) - 1)], target, PANEL)


@inline
def run_tile(screen: Any, bench: int, panels: int, count: int, limits: tuple[int, int], sizes: tuple[int, int]) -> bool:
    """Compare the packed strip with `count` panels; True if there is any hit. Pairs are for rows, then columns."""
    strip, hits, s = bench + 8 * _STRIP, bench + 8 * _HITS, screen
    buffers = (strip, panels, count, s.width, limits[0], limits[1], sizes[0], sizes[1], bench + 8 * _TARGETS, hits)
    return call_int(s.tile, *buffers, s.w, s.c, s.p, s.floor, s.total) != 0

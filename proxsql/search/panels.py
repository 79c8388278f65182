"""A task's workspace for tiles: its strip and its packed panels, and running the tile on them."""

from functools import cache
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, layout
from proxsql.compiler.jit import inline
from proxsql.compiler.prefetch import prefetch
from proxsql.compiler.simd.tiles import PANEL, STRIP, TILE
from proxsql.search.collect import item, of_integers, put

CHUNK = 512  # columns in one call of a tile; their values stay in the first cache
NO_LIMITS = np.full(CHUNK, -np.inf)
_RUN_BYTES = 1 << 19  # packed columns that every strip passes over stay in the second cache
_TRANSPOSED_TOGETHER = 32  # positions, so that the lines being written stay in the first cache

WORKSPACE = layout(
    "address kernel left right widen_left pack_right row_bytes "  # tables of rows, and the bytes of a packed one
    "left_sizes right_sizes no_limits "  # sizes are by slot, and padded to whole panels
    "values packed run_length "  # room for a tile's values, and for a run of columns
    "exact rules_out "  # values are the distances to the last bit; a function that can tell a chunk is too far
    "hold lists "  # the function and record of `WaitingLists`, if hits are to wait
    "take_hits promising rank tighten sieve",
    tile=TILE,
)
_AT_TILE = WORKSPACE.fields["tile"][1]  # type: ignore[index]


def run_length(row_bytes: int) -> int:
    """How many columns to pack at a time."""
    return max(_RUN_BYTES // max(row_bytes, 1) // PANEL, 2) * PANEL


def with_buffers(template: Record) -> Record:
    """A workspace that one task may write to."""
    workspace, row_bytes = template.copy(), int(template.value["row_bytes"])
    memory = np.empty(64 + 8 * STRIP * (CHUNK + CHUNK // PANEL) + (run_length(row_bytes) + STRIP) * row_bytes, np.uint8)
    values = (memory.ctypes.data + 63) & -64
    hits = values + 8 * STRIP * CHUNK
    packed = hits + 8 * STRIP * (CHUNK // PANEL)
    targets, strip = np.arange(values, hits, 8 * CHUNK), np.empty(STRIP, np.int64)
    tile = workspace.value["tile"]
    tile["hits"], tile["strip"], tile["targets"] = hits, strip.ctypes.data, targets.ctypes.data
    workspace.update(address=workspace.address, values=values, packed=packed)
    return workspace.keeping((template, memory, targets, strip))


@cache
def pack_kernel(stored: np.dtype) -> int:
    """`(table, width, rows, count, target, lanes, groups)`: transpose each group of `lanes` rows.

    The last row stands in for any that are lacking, and float32 is widened.
    """
    source = {"float32": np.float32, "int32": np.int32}.get(stored.name, np.int64)
    packed, item_bytes = np.float64 if source is np.float32 else source, stored.itemsize

    def _pack(table: int, width: int, rows: int, count: int, target: int, lanes: int, groups: int) -> int:
        step = width if lanes == 1 else _TRANSPOSED_TOGETHER
        for group in range(groups):
            for place in range(group * lanes, min((group + 1) * lanes, count) if lanes > 1 else 0):
                prefetch(table + item(rows, np.int64, place) * width * item_bytes, min(width * item_bytes, 256))
            for start in range(0, width, max(step, 1)):
                for lane in range(lanes):
                    place, first = group * lanes + lane, group * lanes * width + lane
                    row = table + item(rows, np.int64, place if place < count else count - 1) * width * item_bytes
                    if lanes == 1:  # this copy is vectorised
                        for position in range(width):
                            put(target, packed, first + position, item(row, source, position))
                    else:
                        for position in range(start, min(start + step, width)):
                            put(target, packed, first + position * lanes, item(row, source, position))
        return 0

    return of_integers(_pack, source.__name__)


@inline
def panel_count(columns: int) -> int:
    return (columns + PANEL - 1) // PANEL


@inline
def panel_start(run: int, column: int) -> int:
    """The first column of a run's first panel that does not lie wholly before this column."""
    return run + max(column - run, 0) // PANEL * PANEL


@inline
def take_strip(workspace: Any, rows: int, count: int) -> None:
    """`rows` is the address of up to `STRIP` left rows' numbers. Only float32 needs a copy, which follows the run."""
    widened = workspace.packed + workspace.run_length * workspace.row_bytes
    if workspace.widen_left:
        call_int(workspace.widen_left, workspace.left, workspace.tile.width, rows, count, widened, 1, STRIP)
    for place in range(STRIP):
        own = workspace.left + item(rows, np.int64, min(place, count - 1)) * workspace.row_bytes
        put(
            workspace.tile.strip,
            np.int64,
            place,
            widened + place * workspace.row_bytes if workspace.widen_left else own,
        )


@inline
def pack_panels(workspace: Any, rows: int, count: int, target: int) -> None:
    call_int(
        workspace.pack_right, workspace.right, workspace.tile.width, rows, count, target, PANEL, panel_count(count)
    )


@inline
def run_tile(workspace: Any, panels: int, first_row: int, first_column: int, columns: int) -> bool:
    """Compare the strip with packed columns, under the tile's limits; True if there is any hit."""
    tile = workspace.tile
    tile.panels, tile.panel_count = panels, panel_count(columns)
    tile.row_sizes, tile.column_sizes = workspace.left_sizes + 8 * first_row, workspace.right_sizes + 8 * first_column
    return call_int(workspace.kernel, workspace.address + _AT_TILE) != 0

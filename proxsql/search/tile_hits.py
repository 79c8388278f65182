"""From a tile's hits to confirmed pairs."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, lowest_bit, popcount, scratch, view
from proxsql.compiler.jit import helper, inline
from proxsql.compiler.simd.selection import promising_kernel, rank_kernel, sieve_kernel, tighten_kernel
from proxsql.compiler.simd.tiles import PANEL
from proxsql.search.collect import SEARCH, UNKNOWN, confirm, item, limit_of, of_integers, put
from proxsql.search.confirming import confirm_batch
from proxsql.search.heaps import NO_ROW
from proxsql.search.panels import CHUNK, WORKSPACE, run_tile
from proxsql.search.strategy import Job

_CHUNK_PANELS = CHUNK // PANEL


def for_searching(workspace: Record, job: Job) -> Record:
    workspace.update(
        take_hits=of_integers(_take_hits),
        promising=promising_kernel(),
        rank=rank_kernel(),
        tighten=tighten_kernel(),
        sieve=sieve_kernel(),
    )
    return workspace


@inline
def visit(search: Any, workspace: Any, panels: int, first_row: int, rows: int, first_column: int, columns: int) -> None:
    """Compare the strip with packed columns, and confirm the hits."""
    both_keep = search.mirror != 0 and search.k != 0
    workspace.tile.row_limits = search.limits + 8 * first_row
    workspace.tile.column_limits = search.limits + 8 * first_column if both_keep else workspace.no_limits
    if run_tile(workspace, panels, first_row, first_column, columns):
        call_int(workspace.take_hits, search.address, workspace.address, first_row, rows, first_column, columns)


@helper
def _may_keep(search: Any, a: int, b: int, value: float) -> bool:
    """The limits may have tightened since the tile ran."""
    own, other = search.left_spans, search.right_spans
    if value > limit_of(search, a):
        return False
    return not own.lows or (
        (item(own.lows, np.int64, a) <= item(other.highs, np.int64, b))
        & (item(other.lows, np.int64, b) <= item(own.highs, np.int64, a))
    )


def _take_hits(address: int, at_workspace: int, first_row: int, rows: int, first_column: int, columns: int) -> int:
    search, workspace = view(address, SEARCH, 1)[0], view(at_workspace, WORKSPACE, 1)[0]
    count, chosen = workspace.tile.panel_count, scratch(_CHUNK_PANELS)
    slots, dists = scratch(CHUNK), scratch(CHUNK)
    for row in range(rows):
        a, hits, values = first_row + row, workspace.tile.hits + 8 * row * count, workspace.values + 8 * row * CHUNK
        found = 0
        for panel in range(count):
            found += popcount(item(hits, np.uint64, panel))
        if found == 0:
            continue
        if found > 1 and not search.mirror:
            own, others, ceiling = search.left_spans, search.right_spans, item(search.ceilings, np.int64, a)
            if own.lows:
                lows, highs = others.lows + 8 * first_column, others.highs + 8 * first_column
                low, high = item(own.lows, np.int64, a), item(own.highs, np.int64, a)
                found = call_int(workspace.sieve, values, columns, hits, lows, highs, low, high)
            if ceiling != NO_ROW or columns % PANEL:  # this also drops the lanes that pad the last panel
                numbers = search.right_rows + 8 * first_column
                found = call_int(workspace.sieve, values, columns, hits, numbers, numbers, 0, ceiling)
        # Taking the best of a flood first fills the heap with rows that will stay, and rules out most of the others.
        is_flood = (
            search.k != 0 and not search.mirror and found > min(search.k + 2, columns - 1) and 8 * found > columns
        )
        if is_flood:
            call_int(workspace.promising, values, count, search.k + search.self_join, hits, chosen)
        for turn in range(1 - is_flood, 2):
            listed = 0
            for panel in range(count):
                bits = item(hits if turn else chosen, np.int64, panel)
                while bits:
                    column = panel * PANEL + lowest_bit(bits)
                    bits &= bits - 1
                    b, value = first_column + column, item(values, np.float64, column)
                    if column >= columns or (search.mirror and b <= a):
                        continue
                    dist = value if workspace.exact else UNKNOWN
                    if workspace.hold and value == value:
                        for side in range(1 + search.mirror):
                            keeper, kept = (b, a) if side else (a, b)
                            if not search.mirror or _may_keep(search, keeper, kept, value):
                                call_int(workspace.hold, search.address, workspace.lists, keeper, kept, value)
                    elif not turn:
                        put(slots, np.int64, listed, b)
                        put(dists, np.float64, listed, dist)
                        listed += 1
                    elif _may_keep(search, a, b, value) or (search.mirror and _may_keep(search, b, a, value)):
                        confirm(search, a, b, dist)
            if not turn:
                confirm_batch(search, workspace.rank, a, slots, dists, listed)
                call_int(workspace.tighten, values, count, limit_of(search, a), hits)
    return 0

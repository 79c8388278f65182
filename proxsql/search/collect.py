"""What every search strategy feeds: it confirms a proposed pair and keeps it in a bounded heap or a list.

Strategies name rows by slot, their place in the order of the search. Each left slot has a limit: the value of its
screen above which a pair cannot be kept.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import address_of, call_float, call_int, layout, lowest_bit, popcount, scratch, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.tiles import PANEL
from proxsql.rows.comparison import distance_of_usable
from proxsql.search.panels import CHUNK, no_limits, panel_count, run_tile, tile_hits, tile_values
from proxsql.search.screens import SCREEN

NO_NEIGHBOUR = -1
_CHUNK_PANELS = CHUNK // PANEL
NO_ROW = np.iinfo(np.int64).max
_KEPT_SORTED = 32  # a short heap is kept in descending order, which costs fewer mispredicted branches
ENTRY = np.dtype([("dist", np.float64), ("row", np.int64)])
PAIR = np.dtype([("left", np.int64), ("right", np.int64), ("dist", np.float64)])

SEARCH = layout(
    # With `starts`, each slot keeps its nearest in `heaps`; without, all pairs within the radius go to `pairs`.
    # `mirror`: both sides have the same slots, and a pair is proposed once.
    "scorer left_rows right_rows left_sizes right_sizes limits starts heaps pairs capacity found self_join mirror stop "
    "promising tighten",
    "radius tolerance",
    screen=SCREEN,
)


@inline
def item(address: int, dtype: Any, index: int) -> Any:
    return view(address + 8 * index, dtype, 1)[0]


@inline
def stopped(search: Any) -> bool:
    return item(search.stop, np.int64, 0) != 0


@inline
def limit_at(search: Any, dist: float) -> float:
    if search.screen.limit:
        return call_float(search.screen.limit, dist, search.screen.p, search.screen.slack)
    return dist + abs(dist) * 1e-9 + search.tolerance if dist > -np.inf else -1e308


@loop
def first_limit(search: Any) -> float:
    return limit_at(search, search.radius)


@inline
def _before(dist: float, row: int, entry: Any) -> bool:
    return (dist < entry.dist) | ((dist == entry.dist) & (row < entry.row))


@inline
def replace_worst(heap: np.ndarray, size: int, dist: float, row: int) -> None:
    """Put an entry in place of the root of a max-heap ordered by (dist, row)."""
    hole = 0
    if len(heap) <= _KEPT_SORTED:
        while hole + 1 < size and _before(dist, row, heap[hole + 1]):
            heap[hole].dist, heap[hole].row = heap[hole + 1].dist, heap[hole + 1].row
            hole += 1
    while len(heap) > _KEPT_SORTED and 2 * hole + 1 < size:
        child = 2 * hole + 1
        sibling = min(child + 1, size - 1)
        child += _before(heap[child].dist, heap[child].row, heap[sibling])
        if not _before(dist, row, heap[child]):
            break
        heap[hole].dist, heap[hole].row = heap[child].dist, heap[child].row
        hole = child
    heap[hole].dist, heap[hole].row = dist, row


@helper
def sort_heap(heap: np.ndarray) -> None:
    """Nearest first."""
    is_sorted = len(heap) <= _KEPT_SORTED
    for last in range(len(heap) - 1, (len(heap) - 1) // 2 if is_sorted else 0, -1):
        first = len(heap) - 1 - last if is_sorted else 0
        dist, row = heap[last].dist, heap[last].row
        heap[last].dist, heap[last].row = heap[first].dist, heap[first].row
        if is_sorted:
            heap[first].dist, heap[first].row = dist, row
        else:
            replace_worst(heap, last, dist, row)


@inline
def heap_of(search: Any, slot: int) -> np.ndarray:
    ends = view(search.starts + 8 * slot, np.int64, 2)
    return view(search.heaps + 16 * ends[0], ENTRY, ends[1] - ends[0])


@helper
def _keep(search: Any, slot: int, row: int, dist: float) -> bool:
    heap = heap_of(search, slot)
    if not _before(dist, row, heap[0]):
        return False
    replace_worst(heap, len(heap), dist, row)
    if heap[0].row != NO_ROW:
        view(search.limits + 8 * slot, np.float64, 1)[0] = limit_at(search, heap[0].dist)
    return True


UNKNOWN = np.nan
KEPT, TOO_FAR, NOT_A_PAIR = 0, 1, 2


@helper
def confirm(search: Any, a: int, b: int, dist: float) -> int:
    """Keep a pair of slots if its true distance qualifies. That is computed here unless the caller has it."""
    i, j = item(search.left_rows, np.int64, a), item(search.right_rows, np.int64, b)
    if search.self_join and (i == j or (i > j and not search.starts and not search.mirror)):
        return NOT_A_PAIR
    if dist != dist:
        dist = distance_of_usable(search.scorer, i, j)
    if not dist <= search.radius:
        return TOO_FAR if dist == dist else NOT_A_PAIR
    if search.starts:
        if search.mirror:
            _keep(search, b, i, dist)
        return KEPT if _keep(search, a, j, dist) else TOO_FAR
    if search.found < search.capacity:  # past it, pairs are only counted and the caller tries again with room
        pair = view(search.pairs, PAIR, search.capacity)[search.found]
        pair.left, pair.right = (j, i) if search.self_join and j < i else (i, j)
        pair.dist = dist
    search.found += 1
    return KEPT


@inline
def _confirm_hits(
    search: Any, a: int, first_column: int, hits: np.ndarray, values: np.ndarray, column_limits: int
) -> None:
    for panel in range(len(hits)):
        bits = hits[panel]
        while bits:
            column = panel * PANEL + lowest_bit(bits)
            bits &= bits - 1
            b = first_column + column
            if column >= len(values) or (search.mirror and b <= a):
                continue
            # The limits may have tightened since the tile ran.
            if not values[column] > max(item(search.limits, np.float64, a), item(column_limits, np.float64, column)):
                confirm(search, a, b, values[column] if search.screen.exact else UNKNOWN)


@helper
def visit(search: Any, bench: int, panels: int, first_row: int, rows: int, first_column: int, columns: int) -> None:
    """Screen the packed strip against packed columns, and confirm the hits."""
    count, both_keep = panel_count(columns), search.mirror != 0 and search.starts != 0
    limits = search.limits + 8 * first_row, search.limits + 8 * first_column if both_keep else no_limits(bench)
    sizes = search.left_sizes + 8 * first_row, search.right_sizes + 8 * first_column
    if not run_tile(search.screen, bench, panels, count, limits, sizes):
        return
    chosen = view(scratch(_CHUNK_PANELS), np.int64, count)
    for row in range(rows):
        a, hits, values = first_row + row, tile_hits(bench, row, count), tile_values(bench, row)[:columns]
        # Taking the best of a flood first fills the heap with rows that will stay, and rules out most of the others.
        if search.starts and not both_keep and popcount(np.uint64(hits[0])) > len(heap_of(search, a)) + 2:
            k = len(heap_of(search, a)) + search.self_join
            call_int(search.promising, address_of(values), count, k, address_of(hits), address_of(chosen))
            _confirm_hits(search, a, first_column, chosen, values, limits[1])
            call_int(search.tighten, address_of(values), count, item(search.limits, np.float64, a), address_of(hits))
        _confirm_hits(search, a, first_column, hits, values, limits[1])


@loop
def count_nearest(search: Any, first: int, stop: int, slots: np.ndarray, counts: np.ndarray) -> None:
    """Sort each heap, and note each left row's slot and how many neighbours it has."""
    for slot in range(first, stop):
        heap, row = heap_of(search, slot), item(search.left_rows, np.int64, slot)
        sort_heap(heap)
        found = len(heap)
        while found and heap[found - 1].row == NO_ROW:
            found -= 1
        slots[row], counts[row] = slot, found


@loop
def gather_nearest(
    search: Any, first: int, stop: int, slots: np.ndarray, counts: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Write the rows' neighbours as left, right, the distance's bits and rank."""
    left, right, dist, rank = out[0], out[1], out[2].view(np.float64), out[3]
    for row in range(first, stop):
        at = starts[row]
        left[at], right[at], dist[at], rank[at] = row, NO_NEIGHBOUR, np.nan, NO_NEIGHBOUR
        for place in range(counts[row]):
            entry = heap_of(search, slots[row])[place]
            left[at + place], right[at + place], dist[at + place], rank[at + place] = (
                row,
                entry.row,
                entry.dist,
                place + 1,
            )

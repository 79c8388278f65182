"""Searching the cells that may hold a query's neighbours, and confirming the best estimates with true distances.

A query first searches its home: the cell with the nearest centre. Every point of another cell lies beyond the plane
halfway between the two centres, so that cell is searched only if the plane is within `reach` times the distance of the
kth neighbour so far. A reach of 1 would miss nothing.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import address_of, call_float, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import allocating, helper, inline, loop
from proxsql.compiler.prefetch import prefetch
from proxsql.compiler.simd.rounded import TERMS, Term
from proxsql.compiler.simd.selection import KEYS_TOGETHER
from proxsql.compiler.simd.tiles import PANEL, STRIP
from proxsql.rows.base import SCORER
from proxsql.rows.comparison import distance
from proxsql.rows.conditions import meets
from proxsql.search.approximate.cells import (
    CELLS,
    CENTRE_ERROR,
    centre_bench,
    padded_count,
    panel_address,
    smallest,
    to_centres,
)

# `shortlist` is how many estimates a query keeps. `work` counts estimates, and `HIT_WORK` for each that is looked at.
PROBE = layout("scorer allowed conditions self_join k shortlist insert stop", "reach radius", cells=CELLS)
HIT_WORK = 4
_PANELS_IN_A_TILE = 8
_ROWS_AHEAD = 4
_VALUE_WORDS, _HIT_WORDS = STRIP * _PANELS_IN_A_TILE * PANEL // 2, STRIP * _PANELS_IN_A_TILE
# A shortlist's entry is the bits of an estimate, then a row, so that ties go to the lower row. Read as floats,
# entries keep their order, and `_NORMAL` keeps them from being subnormal, which some programs have the processor zero.
_ROW_MASK = (1 << 32) - 1
_NORMAL = 1 << 52
_EMPTY = _NORMAL + (0x7F800000 << 32)  # an estimate of infinity


@inline
def _estimate(shortlist: np.ndarray, place: int) -> np.float32:
    return np.int32((shortlist[place] - _NORMAL) >> 32).view(np.float32)


@inline
def _may_pair(probe: Any, left: int, right: int) -> bool:
    if (probe.self_join and left == right) or (probe.allowed and not view(probe.allowed + right, np.uint8, 1)[0]):
        return False
    return meets(probe.conditions, left, right)


@helper
def _take_hits(probe: Any, left: int, shortlist: np.ndarray, hits: np.ndarray, values: int, first_place: int) -> int:
    estimates = view(values, np.int32, len(hits) * PANEL)
    rows, looked_at = view(probe.cells.rows + 8 * first_place, np.int64, len(estimates)), 0
    for panel in range(len(hits)):
        bits = hits[panel]
        while bits:
            column = panel * PANEL + lowest_bit(bits)
            bits &= bits - 1
            entry = _NORMAL + (np.int64(estimates[column]) << 32 | rows[column])
            looked_at += 1
            is_wanted = len(shortlist) < 32 or entry < shortlist[probe.shortlist - 1]  # a short list needs no test
            if is_wanted and _may_pair(probe, left, rows[column]):
                call_float(probe.insert, address_of(shortlist), len(shortlist), np.int64(entry).view(np.float64))
                looked_at += len(shortlist) >> 5
    return looked_at


@helper
def _search_cell(
    probe: Any, cell: int, queries: np.ndarray, points: np.ndarray, rows: np.ndarray, lists: np.ndarray, strip: int
) -> int:
    """Search one cell for up to `STRIP` queries, and return the work done."""
    cells, shelf = probe.cells, probe.cells.fine
    line, centre = 4 * (shelf.words + TERMS), cells.centres + 4 * cell * cells.width
    for at in range(len(queries)):
        call_int(shelf.round_query, address_of(points[queries[at]]), centre, cells.width, strip + at * line)
    values, hits, ends = scratch(_VALUE_WORDS), scratch(_HIT_WORDS), view(cells.first_panels + 8 * cell, np.int64, 2)
    tile, work = shelf.single_tile if len(queries) == 1 else shelf.strip_tile, 0
    first, is_home = ends[0], lists[queries[0], 0] == _EMPTY
    while first < ends[1]:
        # In its home a query's limit falls fast, so its tiles start small.
        count = min(max(first - ends[0], 1) if is_home else _PANELS_IN_A_TILE, _PANELS_IN_A_TILE, ends[1] - first)
        for at in range(STRIP):
            limit = _estimate(lists[queries[at]], probe.shortlist - 1) if at < len(queries) else np.float32(0)
            view(strip + at * line + 4 * (shelf.words + Term.LIMIT), np.float32, 1)[0] = limit
        work += len(queries) * count * PANEL
        if call_int(tile, strip, panel_address(shelf, first), count, shelf.words, values, hits):
            for at in range(len(queries)):
                own_hits, own_values = view(hits + 8 * at * count, np.int64, count), values + 4 * at * count * PANEL
                query = queries[at]
                work += HIT_WORK * _take_hits(probe, rows[query], lists[query], own_hits, own_values, first * PANEL)
        first += count
    return work


@inline
def _horizon(probe: Any, shortlist: np.ndarray) -> np.float32:
    """How far away a cell's plane may be."""
    return np.float32(probe.reach) * np.sqrt(_estimate(shortlist, probe.k - 1))


@allocating
def _search_visits(
    probe: Any, visits: np.ndarray, planes: np.ndarray, points: np.ndarray, rows: np.ndarray, lists: np.ndarray
) -> int:
    """Visits are a query and a cell in one word. They are made cell by cell, so that a cell is read once."""
    starts, queries = np.zeros(probe.cells.count + 2, np.int64), np.empty(len(visits), np.int64)
    for visit in visits:
        starts[(visit & _ROW_MASK) + 2] += 1
    for cell in range(probe.cells.count):
        starts[cell + 2] += starts[cell + 1]
    for visit in visits:
        queries[starts[(visit & _ROW_MASK) + 1]] = visit >> 32
        starts[(visit & _ROW_MASK) + 1] += 1
    strip, work = np.zeros(STRIP * (probe.cells.fine.words + TERMS), np.int32), 0
    for cell in range(probe.cells.count):
        wanted = starts[cell]
        for query in queries[starts[cell] : starts[cell + 1]]:  # the horizons have shrunk since the visits were listed
            queries[wanted] = query
            wanted += planes[query, cell] <= _horizon(probe, lists[query])
        for first in range(starts[cell], wanted, STRIP):
            together = queries[first : min(first + STRIP, wanted)]
            work += _search_cell(probe, cell, together, points, rows, lists, address_of(strip))
        if view(probe.stop, np.int64, 1)[0]:
            break
    strip[0] = 0  # keeps the memory alive until here
    return work


@helper
def _to_planes(cells: Any, home: int, squares: np.ndarray) -> None:
    """Turn a query's squared distances to the centres into its distances to the planes, less what rounding hides."""
    closeness = view(cells.closeness + 4 * home * cells.count, np.float32, cells.count)
    length = view(cells.lengths, np.float32, cells.count)[home]
    nearest = squares[home] + np.float32(CENTRE_ERROR) * length * (length + np.sqrt(squares[home]))
    for cell in range(cells.count):
        squares[cell] = (squares[cell] - nearest) * closeness[cell]
    squares[home] = 0.0


@helper
def _confirm(probe: Any, left: int, shortlist: np.ndarray, right: np.ndarray, dist: np.ndarray) -> None:
    found, stored = 0, view(probe.scorer, SCORER, 1)[0].right
    for ahead in range(len(shortlist) + _ROWS_AHEAD):
        if ahead < len(shortlist):
            prefetch(stored.ready + (shortlist[ahead] & _ROW_MASK) * stored.ready_stride, stored.ready_stride)
        if ahead < _ROWS_AHEAD:
            continue
        entry = shortlist[ahead - _ROWS_AHEAD]
        row = entry & _ROW_MASK
        true = distance(probe.scorer, left, row) if entry < _EMPTY else np.nan
        if not true <= probe.radius:
            continue
        place = found
        while place and (true < dist[place - 1] or (true == dist[place - 1] and row < right[place - 1])):
            if place < len(right):
                right[place], dist[place] = right[place - 1], dist[place - 1]
            place -= 1
        if place < len(right):
            right[place], dist[place] = row, true
        found = min(found + 1, len(right))


@loop
def search_cells(probe: Any, points: np.ndarray, rows: np.ndarray, right: np.ndarray, dist: np.ndarray) -> int:
    """Write the neighbours of left `rows`, which lie at `points`, nearest first. Returns the work done."""
    cells, count = probe.cells, len(points)
    planes, bench = np.empty((count + STRIP, padded_count(cells)), np.float32), centre_bench(cells)
    lists, homes = (
        np.full((count, -(-probe.shortlist // KEYS_TOGETHER) * KEYS_TOGETHER), _EMPTY),
        np.empty(count, np.int64),
    )
    for first in range(0, count, STRIP):
        to_centres(cells, points[first : first + STRIP], bench, planes[first:])
        for query in range(first, min(first + STRIP, count)):
            home = int(smallest(planes[query, : cells.count]))
            _to_planes(cells, home, planes[query])
            homes[query] = query << 32 | home
    work = _search_visits(probe, homes, planes, points, rows, lists)
    visits, listed = np.empty(count * cells.count + 1, np.int64), 0
    for query in range(count):
        own, horizon = planes[query], _horizon(probe, lists[query])
        own[homes[query] & _ROW_MASK] = np.nan
        for cell in range(cells.count):
            visits[listed] = query << 32 | cell
            listed += own[cell] <= horizon
    work += _search_visits(probe, visits[:listed], planes, points, rows, lists)
    for query in range(count):
        _confirm(probe, rows[query], lists[query, : probe.shortlist], right[query], dist[query])
    return work + 2 * count * cells.count

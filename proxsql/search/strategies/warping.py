"""Searches and matrices under dtw: a series is warped against a panel of others at once, until all are too far."""

from functools import partial
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, address_of, aligned, call_int, layout, view
from proxsql.compiler.jit import helper, inline, loop
from proxsql.compiler.simd.warping import LANES, warp_kernel
from proxsql.maths.series import DTW, LEAST_SAFE_SUM
from proxsql.rows.base import SCORER, Rows
from proxsql.rows.comparison import Comparison, distance
from proxsql.rows.groups import Slots
from proxsql.rows.series import series
from proxsql.search.collect import UNKNOWN, confirm, item, limit_of, stopped
from proxsql.search.filling import Filler, FillKernel, cells_of
from proxsql.search.strategy import Job, Plan, Strategy, tasks_by_rows

# Panel p holds the rows from `edges[p]` to `edges[p + 1]`, transposed, in `values` from `starts[p]` on.
_PANELS = layout("kernel count longest values starts edges lengths means")
_STEPS_IN_A_TASK = 1 << 27
_COLUMNS_SORTED_TOGETHER = 256  # sorting all of a matrix's columns by length would spoil its triangle


def _panels(rows: Rows, chosen: np.ndarray, edges: np.ndarray, means: np.ndarray | None = None) -> Record:
    """Pack rows whose lengths ascend within each panel. The last row of a short panel fills its spare lanes."""
    assert rows.offsets is not None
    members = chosen[np.minimum(edges[:-1, None] + np.arange(LANES), edges[1:, None] - 1)]
    lengths = rows.offsets[members + 1] - rows.offsets[members]
    starts = np.append(0, np.cumsum(lengths[:, -1] * LANES))
    values = np.full(starts[-1], np.inf)
    _transpose(rows.values, rows.offsets, members, starts, values)
    fields = {"values": values, "starts": starts, "edges": edges, "lengths": lengths.astype(float), "means": means}
    return Record(_PANELS, kernel=warp_kernel(), count=len(members), longest=rows.width, **fields)


@loop
def _transpose(
    source: np.ndarray, offsets: np.ndarray, members: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    for panel in range(len(members)):
        for lane, row in enumerate(members[panel]):
            for step in range(offsets[row + 1] - offsets[row]):
                out[starts[panel] + step * LANES + lane] = source[offsets[row] + step]


@inline
def _warp(panels: Any, panel: int, scorer: Any, row: int, limit: float, sums: int) -> bool:
    """Whether any of the panel's rows may be within the limit of a left row."""
    own, band = series(scorer.left, row), int(item(scorer.c, np.float64, 0))
    values, lengths = panels.values + 8 * item(panels.starts, np.int64, panel), panels.lengths + 8 * LANES * panel
    return (
        call_int(panels.kernel, address_of(own), len(own), values, lengths, band, limit * limit + LEAST_SAFE_SUM, sums)
        != 0
    )


@inline
def _lane(panels: Any, panel: int, lane: int, sums: int) -> float:
    """A lane's distance, or `UNKNOWN` if its sum left float64's range."""
    total = item(sums, np.float64, int(item(panels.lengths, np.float64, panel * LANES + lane)) * LANES + lane)
    return np.sqrt(total) if LEAST_SAFE_SUM <= total < np.inf else UNKNOWN


def _lengths_and_means(rows: Rows, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    assert rows.offsets is not None
    starts, stops = rows.offsets[chosen], rows.offsets[chosen + 1]
    with np.errstate(all="ignore"):  # the means only set the order of work
        sums = np.append(0, np.cumsum(rows.values))
        return stops - starts, (sums[stops] - sums[starts]) / (stops - starts)


class Warping(Strategy):
    """Panels hold series of a similar level, and a search works outwards from its own, so its limit falls early."""

    name = "warping"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return job.comparison.measure is DTW

    @classmethod
    def pays(cls, job: Job) -> bool:
        return job.pairs >= 4 * len(job.left.rows)

    def __init__(self, job: Job) -> None:
        slots, groups = job.right, job.right.groups
        lengths, means = _lengths_and_means(job.comparison.right, slots.rows)
        order = np.lexsort((means, groups))
        is_edge = (np.arange(len(order)) - slots.starts[groups]) % LANES == 0
        edges, by_level = np.append(np.flatnonzero(is_edge), len(order)), means[order]
        order = order[np.lexsort((lengths[order], np.cumsum(is_edge)))]
        self.right = Slots(slots.rows[order], slots.starts)
        self._panels = _panels(job.comparison.right, self.right.rows, edges, by_level[edges[:-1]])

    def search(self, job: Job) -> Plan:
        mirror = job.mirror and job.k is None
        left, steps = self.right if mirror else job.left, job.comparison.width**2 * job.pairs // len(job.left.rows)
        rows = min(max(_STEPS_IN_A_TASK // steps, 1), -(-len(left.rows) // (4 * job.workers.threads)))
        return Plan(left, tasks_by_rows(partial(_search, self._panels.value), left, self.right, rows, mirror))


@helper
def _try_panel(search: Any, panels: Any, panel: int, a: int, sums: int) -> None:
    first, stop = item(panels.edges, np.int64, panel), item(panels.edges, np.int64, panel + 1)
    scorer, start = view(search.scorer, SCORER, 1)[0], max(first, a + 1) if search.mirror else first
    if start < stop and _warp(panels, panel, scorer, item(search.left_rows, np.int64, a), limit_of(search, a), sums):
        for b in range(start, stop):
            dist = _lane(panels, panel, b - first, sums)
            if not dist > limit_of(search, a):
                confirm(search, a, b, dist)


@loop
def _search(panels: Any, search: Any, blocks: np.ndarray) -> None:
    memory = np.empty((panels.longest + 2) * LANES)
    sums, edges = aligned(address_of(memory)), view(panels.edges, np.int64, panels.count + 1)
    for block in blocks:
        first, stop = np.searchsorted(edges, block[2]), np.searchsorted(edges, block[3])
        for a in range(block[0], block[1]):
            own = series(view(search.scorer, SCORER, 1)[0].left, item(search.left_rows, np.int64, a))
            middle = first + np.searchsorted(view(panels.means, np.float64, stop)[first:], own.mean())
            for step in range(2 * max(middle - first, stop - middle)):
                panel = middle + step // 2 if step % 2 else middle - 1 - step // 2
                if first <= panel < stop and not stopped(search):
                    _try_panel(search, panels, panel, a, sums)
    memory[0] = 0.0  # keeps the memory alive until here


class WarpingFiller(Filler):
    rows_in_a_task = 8

    @classmethod
    def applies(cls, comparison: Comparison) -> bool:
        return comparison.measure is DTW

    def kernel(self, rows: np.ndarray, columns: np.ndarray) -> FillKernel:
        right = self.comparison.right
        places = np.flatnonzero(right.usable[columns])
        lengths = _lengths_and_means(right, columns[places])[0]
        places = places[np.lexsort((lengths, np.arange(len(places)) // _COLUMNS_SORTED_TOGETHER))]
        panels = _panels(right, columns[places], np.append(np.arange(0, len(places), LANES), len(places)))
        return lambda fill, first, stop: _fill(panels.value, places, fill, first, stop)


@loop
def _fill(panels: Any, places: np.ndarray, fill: Any, first: int, stop: int) -> None:
    memory = np.empty((panels.longest + 2) * LANES)
    sums, scorer = aligned(address_of(memory)), view(fill.scorer, SCORER, 1)[0]
    for panel in range(panels.count):
        columns = places[panel * LANES : (panel + 1) * LANES]
        for i in range(first, stop):
            row, (cells, start) = item(fill.left_rows, np.int64, i), cells_of(fill, i)
            if columns.max() < start or item(fill.stop, np.int64, 0):
                continue
            _warp(panels, panel, scorer, row, np.inf, sums)
            for lane, column in enumerate(columns):
                if column >= start:
                    dist = _lane(panels, panel, lane, sums)
                    cells[column] = (
                        dist if dist == dist else distance(fill.scorer, row, item(fill.right_rows, np.int64, column))
                    )
    memory[0] = 0.0  # keeps the memory alive until here

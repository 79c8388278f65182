"""The strategy for a few queries against many wide rows, where the time goes into reading the rows.

It keeps them rounded to 8 bits, each with the size of its rounding error, which gives a proven lower bound.
"""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, call_int, layout, lowest_bit, scratch, view
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.dot_tiles import byte_panel_kernel
from proxsql.compiler.simd.tiles import PANEL, QUANTUM, limit_kernel
from proxsql.search.blocks import shuffled
from proxsql.search.collect import SEARCH, UNKNOWN, confirm, item, limit_of, of_integers, stopped
from proxsql.search.one_row import OneRow, OneRowStrategy
from proxsql.search.points import PointMap, longest, place_row, quantise, trusted_length
from proxsql.search.strategies.shortlist import has_dot_products
from proxsql.search.strategy import Job, Limit, Plan, tasks_by_rows
from proxsql.search.tiling import has_few_gaps

_UP_TO_QUERIES = 8
_FROM_ROWS = 256
_WIDEST = 1 << 17  # a row's integer product then fits 32 bits
_TOP = 127
_ROUNDED = layout("kernel panels panel_bytes width group_starts")
_QUERIES = layout("points direction")  # by left slot, and room for one as int16


class Scan(OneRowStrategy):
    name = "scan"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return has_dot_products(job.comparison) and job.comparison.width <= _WIDEST

    @classmethod
    def pays(cls, job: Job) -> bool:
        is_few = job.kept and len(job.left.rows) <= _UP_TO_QUERIES
        return is_few and job.pairs >= _FROM_ROWS * len(job.left.rows) and has_few_gaps(job.comparison)

    def __init__(self, job: Job) -> None:
        comparison, self.right = job.comparison, shuffled(job.right)
        self._map = job.once(PointMap, lambda: PointMap(comparison, centred=comparison.measure.norm is not None))
        width, rows, ready = self._map.width, self.right.rows, comparison.right.ready
        panels = np.zeros((-(-len(rows) // PANEL), (width + width % 2 + 24) * PANEL), np.int8)

        def round_panels(part: slice) -> float:
            chosen = rows[part.start * PANEL : part.stop * PANEL]
            source, chosen = (
                (self._map.embedded(ready[chosen]), np.arange(len(chosen))) if self._map.embeds else (ready, chosen)
            )
            return _round_rows(
                source, chosen, self._map.steps.value, self._map.quantising_error, np.empty(width), panels[part]
            )

        self._longest = max(job.workers.by_rows(len(panels), width * PANEL, round_panels))
        self._rounded = Record(
            _ROUNDED,
            kernel=byte_panel_kernel(comparison.measure),
            panels=panels,
            panel_bytes=panels.shape[1],
            width=width,
            group_starts=self.right.starts,
        )

    def _queries(self, points: np.ndarray) -> Record:
        return Record(_QUERIES, points=points, direction=np.empty(self._map.width + 1, np.int16))

    def _limit(self, job: Job, points: np.ndarray) -> Limit:
        if job.comparison.measure.norm is None:
            return Limit()
        return Limit(limit_kernel(job.comparison.measure, 2), 2.0, self._map.slack(max(longest(points), self._longest)))

    def one_row(self, job: Job) -> OneRow:
        points = np.zeros((1, self._map.width))
        records = (self._queries(points), self._rounded)
        return OneRow(of_integers(_scan), records, self._limit(job, points), self._map, points[0], self._longest)

    def search(self, job: Job) -> Plan:
        points, groups = self._map.place(job.comparison.left.ready[job.left.rows]), job.left.groups

        def run(search: Any, blocks: np.ndarray) -> None:
            queries, a = self._queries(points), int(blocks[0, 0])
            _call(of_integers(_scan), int(search["address"]), queries.address, self._rounded.address, a, int(groups[a]))

        return Plan(job.left, tasks_by_rows(run, job.left, self.right, 1), self._limit(job, points))


@loop
def _call(kernel: int, search: int, queries: int, rounded: int, a: int, group: int) -> None:
    call_int(kernel, search, queries, rounded, a, a + 1, group)


@loop
def _round_rows(
    rows: np.ndarray, chosen: np.ndarray, steps: Any, error: float, point: np.ndarray, panels: np.ndarray
) -> float:
    """Write the chosen rows as `byte_panel_kernel` reads them, and return the length of the longest."""
    most = 0.0
    for slot in range(len(chosen)):
        place_row(rows[chosen[slot]], steps, point)
        panel, lane = panels[slot // PANEL], slot % PANEL
        length, largest, lost = trusted_length(point), 0.0, 0.0
        for i in range(len(point) if length > 0 else 0):
            largest = max(largest, abs(point[i]))
        step, scale = largest / _TOP, _TOP / largest
        for i in range(len(point) if length > 0 else 0):
            whole = np.rint(point[i] * scale)
            panel[np.uint64((i >> 1) * 2 * PANEL + 2 * lane + (i & 1))] = np.int32(whole)
            lost += (point[i] * scale - whole) ** 2
        lost, terms = np.sqrt(lost) * step, panel[-24 * PANEL :].view(np.float64)
        terms[lane], terms[2 * PANEL + lane] = step / QUANTUM, length * length
        terms[PANEL + lane] = lost + (error + 1e-9) * (length + lost)
        most = length if length > most else most
    return most


def _scan(address: int, at_queries: int, at_rounded: int, first: int, stop: int, group: int) -> int:
    search, queries = view(address, SEARCH, 1)[0], view(at_queries, _QUERIES, 1)[0]
    rounded, values = view(at_rounded, _ROUNDED, 1)[0], scratch(PANEL)
    start, end = item(rounded.group_starts, np.int64, group), item(rounded.group_starts, np.int64, group + 1)
    width, pairs = rounded.width, (rounded.width + 1) // 2
    for a in range(first, stop):
        point = view(queries.points + 8 * a * width, np.float64, width)
        length = quantise(point, view(queries.direction, np.int16, 2 * pairs))
        for panel in range(start // PANEL, (end + PANEL - 1) // PANEL):
            if stopped(search):
                break
            packed = rounded.panels + panel * rounded.panel_bytes
            bits = call_int(rounded.kernel, queries.direction, length, packed, pairs, limit_of(search, a), values)
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                if start <= panel * PANEL + lane < end and not item(values, np.float64, lane) > limit_of(search, a):
                    confirm(search, a, panel * PANEL + lane, UNKNOWN)
    return 0

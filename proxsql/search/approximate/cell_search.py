"""One partition's right rows in cells, searched with a given effort."""

import math
import threading
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.selection import insert_kernel
from proxsql.rows.comparison import Comparison
from proxsql.rows.conditions import Conditions
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.calibration import Effort
from proxsql.search.approximate.cells import Cells
from proxsql.search.approximate.euclidean_points import EuclideanPoints
from proxsql.search.approximate.probe import PROBE, search_cells
from proxsql.search.approximate.sketches import sketched
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.lookup import with_one_left_row
from proxsql.search.radius import widened

_PLANES_IN_A_TASK = 1 << 21


class Request(NamedTuple):
    """What a search asks, of whichever left rows."""

    comparison: Comparison
    k: int
    radius: float = math.inf
    allowed: np.ndarray | None = None
    conditions: Conditions | None = None

    def blank(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full((count, self.k), NO_NEIGHBOUR), np.full((count, self.k), np.nan)


class CellSearch:
    def __init__(self, comparison: Comparison, rows: np.ndarray, workers: Workers) -> None:
        self.points = EuclideanPoints(comparison, rows)
        self.cells = Cells(self.points.stored(comparison.right, rows, workers), rows, workers)
        self.ordered_rows = self.cells.ordered_rows

    @cached_property
    def _sketches(self) -> Record:
        return sketched(self.cells, Workers())

    def record(self, request: Request, effort: Effort, workers: Workers) -> Record:
        return Record(
            PROBE,
            cells=self._sketches if effort.sketches else self.cells.record,
            scorer=request.comparison.scorer.address,
            self_join=request.comparison.is_self,
            allowed=request.allowed,
            conditions=request.conditions and request.conditions.record.address,
            k=request.k,
            radius=request.radius,
            reach=effort.reach,
            shortlist=effort.shortlist,
            insert=insert_kernel(),
            stop=workers.stop,
        ).keeping(request)

    def search(
        self, request: Request, rows: np.ndarray, effort: Effort, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """A line of neighbours and one of distances for each of these left rows, and the work done."""
        probe, (right, dist) = self.record(request, effort, workers), request.blank(len(rows))

        def run(part: slice) -> int:
            points = self.points.queries(request.comparison.left, rows[part])
            return search_cells(probe.value, points, rows[part], right[part], dist[part])

        rounds = math.ceil(len(rows) * self.cells.count / _PLANES_IN_A_TASK / workers.threads)
        step = max(math.ceil(len(rows) / (rounds * workers.threads)), 32)
        work = workers.run([partial(run, slice(first, first + step)) for first in range(0, len(rows), step)])
        return right, dist, sum(work)


class OneRow:
    """Searches the cells for one vector at a time, on records that each thread sets up once."""

    def __init__(self, cells: CellSearch, comparison: Comparison, k: int, effort: Effort) -> None:
        self._cells, self._comparison, self._k, self._effort = cells, comparison, k, effort
        self._local = threading.local()

    def _set_up(self) -> tuple[Any, ...]:
        request = Request(with_one_left_row(self._comparison), self._k)
        record, point = self._cells.record(request, self._effort, Workers()), self._cells.points.room(1)
        return record, request.comparison.left.values, point, np.zeros(1, np.int64), *request.blank(1)

    def __call__(self, vector: np.ndarray, radius: float, allowed: np.ndarray | None) -> tuple[list[int], list[float]]:
        own = self._local.__dict__
        record, values, point, first_row, right, dist = own.get("call") or own.setdefault("call", self._set_up())
        if own.get("radius") != radius or own.get("allowed") is not allowed:
            own.update(radius=radius, allowed=allowed)
            record.update(radius=widened(radius), allowed=0 if allowed is None else allowed)
        values[0] = vector
        right.fill(NO_NEIGHBOUR)
        search_cells(record.value, self._cells.points.place(values, point, True), first_row, right, dist)
        rows = right[0].tolist()
        count = len(rows) if rows[-1] != NO_NEIGHBOUR else rows.index(NO_NEIGHBOUR)
        return rows[:count], dist[0, :count].tolist()

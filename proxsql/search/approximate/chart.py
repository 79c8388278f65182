"""One partition's right rows in cells, searched with a given effort."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.rows.comparison import Comparison
from proxsql.rows.conditions import Conditions
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.calibration import Effort
from proxsql.search.approximate.cells import Cells
from proxsql.search.approximate.probe import PROBE, search_cells
from proxsql.search.approximate.space import Space
from proxsql.search.collect import NO_NEIGHBOUR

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


class Chart:
    def __init__(self, comparison: Comparison, rows: np.ndarray, workers: Workers) -> None:
        self.space = Space(comparison, rows)
        self.cells = Cells(self.space.stored(comparison.right, rows, workers), rows, workers)

    def record(self, request: Request, effort: Effort, workers: Workers) -> Record:
        return Record(
            PROBE,
            cells=self.cells.record,
            scorer=request.comparison.scorer.address,
            self_join=request.comparison.is_self,
            allowed=request.allowed,
            conditions=request.conditions and request.conditions.record.address,
            k=request.k,
            radius=request.radius,
            reach=effort.reach,
            shortlist=effort.shortlist,
            stop=workers.stop,
        ).keeping(request)

    def search(
        self, request: Request, rows: np.ndarray, effort: Effort, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """A line of neighbours and one of distances for each of these left rows, and the work done."""
        probe, (right, dist) = self.record(request, effort, workers), request.blank(len(rows))

        def run(part: slice) -> int:
            points = self.space.queries(request.comparison.left, rows[part])
            return search_cells(probe.value, points, rows[part], right[part], dist[part])

        rounds = math.ceil(len(rows) * self.cells.count / _PLANES_IN_A_TASK / workers.threads)
        step = max(math.ceil(len(rows) / (rounds * workers.threads)), 32)
        work = workers.run([partial(run, slice(first, first + step)) for first in range(0, len(rows), step)])
        return right, dist, sum(work)

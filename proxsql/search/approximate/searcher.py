"""Searching at a stated recall: each large partition by its cells if that proves quicker, and the rest exactly."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups, Slots
from proxsql.runtime.memory import require_memory
from proxsql.runtime.workers import Workers
from proxsql.search import search
from proxsql.search.approximate.calibration import Effort, assured_recall, calibrate, sample_size
from proxsql.search.approximate.cell_search import CellSearch, OneRow, Request
from proxsql.search.approximate.euclidean_points import EuclideanPoints
from proxsql.search.approximate.strangers import wary_effort
from proxsql.search.merging import as_table, from_table, merged
from proxsql.search.radius import widened
from proxsql.search.results import Nearest
from proxsql.search.searcher import Searcher

Exact = Callable[[np.ndarray, float], Nearest]  # (each left row's group, radius)

_FEWEST_ROWS = 8192
_ROWS_A_NEIGHBOUR = 50
_EXACT_WORK = 1.6  # of one pair, in estimates
_BUILDING_WORK = 20  # of one row, in estimates, over the root of the number of rows
_SAMPLES_IN_A_BATCH = 8  # fewer queries than this many samples cannot pay for measuring one
_USUAL_SAMPLE = 1024
_MOSTLY_ALLOWED = 0.7
_SKETCHES_FROM_BYTES = 1 << 21
_SKETCH_WORK = 2.5  # sketches stay the quicker up to this many times the estimates


def nearest(
    comparison: Comparison, groups: Groups, k: int, radius: float, recall: float | None, workers: Workers
) -> Nearest:
    """`search.nearest`, allowed to find only this share of the true neighbours."""

    def exact(left: np.ndarray, radius: float) -> Nearest:
        return search.nearest(comparison, groups._replace(left=left), k, radius, workers)

    request = Request(comparison, k, radius, None, groups.conditions)
    return ApproximateSearcher(comparison, groups.right).nearest(request, groups.left, recall, exact, workers)


class ApproximateSearcher:
    """The cells of a table's partitions, made as they are needed. With `exact`, it is kept for later searches."""

    def __init__(self, comparison: Comparison, groups: np.ndarray, exact: Searcher | None = None) -> None:
        self._comparison, self._groups, self._exact = comparison, groups, exact
        self._right: Slots | None = None
        self._cells: dict[int, CellSearch] = {}
        self._usual: dict[tuple[int, int, float], Effort | None] = {}
        self._unmeasured: dict[tuple[int, int, float, bool], Effort | None] = {}
        self._one_row: dict[tuple[int, int, float], OneRow | None] = {}
        self._last_mask: tuple[np.ndarray | None, bool] = (None, True)
        self._building = threading.RLock()

    @property
    def right(self) -> Slots:
        if self._right is None:
            groups = np.where(self._comparison.right.usable, self._groups, NO_GROUP)
            self._right = Slots.of(groups, int(groups.max(initial=NO_GROUP)) + 1)
        return self._right

    def large_groups(self, comparison: Comparison, k: int, recall: float | None) -> list[int]:
        if (
            recall is None
            or recall == 1
            or not _FEWEST_ROWS <= len(self._groups) < 2**32
            or not EuclideanPoints.serves(comparison)
        ):
            return []
        return np.flatnonzero(self.right.sizes >= max(_FEWEST_ROWS, min(k, 2**32) * _ROWS_A_NEIGHBOUR)).tolist()

    def build(self, recall: float | None, workers: Workers) -> None:
        for group in self.large_groups(self._comparison, 1, recall):
            self.cells_of(group, workers)

    def cells_of(self, group: int, workers: Workers) -> CellSearch:
        if group not in self._cells:
            with self._building:
                if group not in self._cells:
                    self._cells[group] = CellSearch(self._comparison, self.right.in_group(group), workers)
        return self._cells[group]

    def nearest(
        self, request: Request, groups: np.ndarray, recall: float | None, exact: Exact, workers: Workers
    ) -> Nearest:
        """`groups` are those of the left rows."""
        large = self.large_groups(request.comparison, request.k, recall)
        if not large or recall is None:
            return exact(groups, request.radius)
        usable = np.where(request.comparison.left.usable & (groups <= max(large)), groups, NO_GROUP)
        left = Slots.of(usable, max(large) + 1)
        queries = {group: left.in_group(group) for group in large if len(left.in_group(group))}
        efforts = self._efforts(request, queries, recall, exact, workers)
        if not efforts:
            return exact(groups, request.radius)

        require_memory(len(groups) * request.k * 64, f"a result of {len(groups) * request.k:,} rows", "lower k")
        (right, dist), rest = request.blank(len(groups)), groups.copy()
        for group, effort in efforts.items():
            cells, rows = self.cells_of(group, workers), queries[group]
            if request.comparison.is_self and np.array_equal(rows, self.right.in_group(group)):
                rows = cells.ordered_rows  # neighbouring queries then read the same cells
            bounded = request._replace(radius=widened(request.radius))
            right[rows], dist[rows], _ = cells.search(bounded, rows, effort, workers)
            rest[rows] = NO_GROUP
        found, is_whole = from_table(right, dist), (rest[request.comparison.left.usable] == NO_GROUP).all()
        return found if is_whole else merged(found, exact(rest, request.radius), request.k)

    def _efforts(
        self, request: Request, queries: dict[int, np.ndarray], recall: float, exact: Exact, workers: Workers
    ) -> dict[int, Effort]:
        """The effort for each group whose cells meet the recall with less work than an exact search."""
        efforts: dict[int, Effort | None] = {}
        samples, sampled = {}, np.full(len(request.comparison.left), NO_GROUP)
        is_plain = not request.conditions and self._allows_most(request.allowed)
        for group, rows in queries.items():
            size = sample_size(len(rows), recall)
            if len(rows) < _SAMPLES_IN_A_BATCH * size or (budget := self._budget(request, rows, group)) <= 0:
                efforts[group] = self._unmeasured_effort(group, request.k, recall, workers, False) if is_plain else None
                continue
            usual = self._usual_effort(group, request.k, recall, workers) if is_plain else None
            sample = _Sample(
                request._replace(radius=math.inf), self.cells_of(group, workers), _some(rows, size), budget
            )
            if usual:  # the cells have met exact answers before, so their utmost can stand in for them
                truth = sample.cells.search(sample.request, sample.rows, usual.utmost(), workers)[0]
                efforts[group] = calibrate(partial(sample.trial, truth, workers), usual, recall, may_lower=False)
            else:
                samples[group], sampled[sample.rows] = sample, group
        if samples:
            found = exact(sampled, math.inf)
            efforts |= {group: sample.effort(found, recall, workers) for group, sample in samples.items()}
        return {group: effort for group, effort in efforts.items() if effort is not None}

    def _budget(self, request: Request, rows: np.ndarray, group: int) -> float:
        """The work for one query at which cells stop being quicker than an exact search."""
        right = self.right.in_group(group)
        pairs = float(len(right) if request.allowed is None else np.count_nonzero(request.allowed[right]))
        if request.conditions and request.conditions.windows:  # an exact search skips what lies outside
            random = np.random.default_rng(0)
            pairs *= request.conditions.met(random.choice(rows, 4096), random.choice(right, 4096)).mean()
        elif request.comparison.is_self and len(rows) == len(right):
            pairs /= 2
        building = 0 if self._exact else _BUILDING_WORK * len(right) ** 1.5 / len(rows)
        return pairs * _EXACT_WORK - building

    def _allows_most(self, allowed: np.ndarray | None) -> bool:
        if allowed is None:
            return True
        last, verdict = self._last_mask
        if allowed is not last:
            verdict = bool(np.count_nonzero(allowed) >= _MOSTLY_ALLOWED * len(allowed))
            self._last_mask = allowed, verdict
        return verdict

    def _usual_effort(self, group: int, k: int, recall: float, workers: Workers) -> Effort | None:
        """The effort that the stored rows need to find each other."""
        if self._exact is not None and (group, k, recall) not in self._usual:
            right, sampled = self.right.in_group(group), np.full(len(self._groups), NO_GROUP)
            rows = _some(right, _usual_size(len(right), recall))
            if len(right) < _SAMPLES_IN_A_BATCH * len(rows):  # so high a recall takes too long to measure
                return None
            sampled[rows] = group
            found = self._exact.nearest(self._comparison, Groups(sampled, self._groups), k, math.inf, workers)
            sample = _Sample(Request(self._comparison, k), self.cells_of(group, workers), rows, len(right))
            self._usual[group, k, recall] = sample.effort(found, recall, workers)
        return self._usual.get((group, k, recall))

    def _unmeasured_effort(self, group: int, k: int, recall: float, workers: Workers, alone: bool) -> Effort | None:
        """For queries that are too few to measure, and may be of any kind. `alone`: they come one at a time."""
        if (group, k, recall, alone) not in self._unmeasured:
            effort = usual = self._usual_effort(group, k, recall, workers)
            if usual:
                own, cells, right = (
                    Request(self._comparison, k),
                    self.cells_of(group, workers),
                    self.right.in_group(group),
                )
                start = _lightest(cells, own, right, usual, recall, workers) if alone else usual
                effort = wary_effort(
                    cells, own, _some(right, 2 * sample_size(0, recall)), usual, start, recall, workers
                )
            self._unmeasured[group, k, recall, alone] = effort
        return self._unmeasured[group, k, recall, alone]

    def one_row(self, group: int, k: int, recall: float, allowed: np.ndarray | None, threads: int) -> OneRow | None:
        """The search for one plain vector; None if an exact one serves better."""
        if (group, k, recall) not in self._one_row:
            workers, is_large = Workers(threads), group in self.large_groups(self._comparison, k, recall)
            effort = self._unmeasured_effort(group, k, recall, workers, True) if is_large else None
            self._one_row[group, k, recall] = effort and OneRow(
                self.cells_of(group, workers), self._comparison, k, effort
            )
        return self._one_row[group, k, recall] if self._allows_most(allowed) else None


def _lightest(
    cells: CellSearch, own: Request, right: np.ndarray, usual: Effort, recall: float, workers: Workers
) -> Effort:
    """Where a query reads much memory, sketches serve if they meet the recall with not much more work."""
    rows = _some(right, _usual_size(len(right), recall))
    work = cells.search(own, rows, usual, workers)[2] / len(rows)
    if work * cells.points.width <= _SKETCHES_FROM_BYTES:
        return usual
    truth = cells.search(own, rows, usual.utmost(), workers)[0]
    trial = partial(_Sample(own, cells, rows, _SKETCH_WORK * work).trial, truth, workers)
    return calibrate(trial, usual.on_sketches(), recall) or usual


class _Sample(NamedTuple):
    request: Request
    cells: CellSearch
    rows: np.ndarray
    budget: float

    def trial(self, truth: np.ndarray, workers: Workers, effort: Effort) -> tuple[float, float]:
        found, _, work = self.cells.search(self.request, self.rows, effort, workers)
        return assured_recall(found, truth), work / len(self.rows) / self.budget

    def effort(self, exact: Nearest, recall: float, workers: Workers) -> Effort | None:
        truth = as_table(exact, self.rows, self.request.k)[0]
        return calibrate(partial(self.trial, truth, workers), Effort.first(self.request.k), recall)


def _usual_size(count: int, recall: float) -> int:
    return max(sample_size(count, recall), _USUAL_SAMPLE)


def _some(rows: np.ndarray, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(1).choice(rows, min(size, len(rows)), replace=False))

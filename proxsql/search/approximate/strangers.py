"""An effort for queries that are too few to measure, found on made-up queries that are unlike the stored rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.calibration import Effort, assured_recall
from proxsql.search.approximate.cell_search import CellSearch, Request

_MOST_STEPS = 12


def _strangers(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Blends of rows, faint rows, opposite rows, and rows with their columns shuffled."""
    middle = rows.mean(axis=0)
    yield (rows + np.roll(rows, len(rows) // 3, axis=0) + np.roll(rows, 2 * len(rows) // 3, axis=0)) / 3
    yield middle + (rows - middle) / 4
    yield 2 * middle - rows
    yield np.random.default_rng(0).permutation(rows, axis=1)


def _as_left(comparison: Comparison, values: np.ndarray) -> Comparison:
    right, values = comparison.right, np.ascontiguousarray(values)
    usable = np.count_nonzero(values, axis=1) > 0  # a row of zeros has no direction
    prepared, magnitudes = None if right.prepared is None else values, (0.0, 3 * right.magnitudes[1])
    left = replace(right, usable=usable, values=values, prepared=prepared, magnitudes=magnitudes)
    return replace(comparison, left=left)


def wary_effort(
    cells: CellSearch, own: Request, rows: np.ndarray, usual: Effort, start: Effort, recall: float, workers: Workers
) -> Effort | None:
    """From `start`, raise whichever of reach and shortlist gains more, until each kind of stranger meets the recall."""
    effort = start
    for values in _strangers(own.comparison.right.ready[rows].astype(np.float64)):
        request = own._replace(comparison=_as_left(own.comparison, values))
        queries = np.flatnonzero(request.comparison.left.usable)
        if not len(queries):
            continue
        truth = cells.search(request, queries, usual.utmost(), workers)[0]
        choices = [effort]
        for _ in range(_MOST_STEPS):
            found = (cells.search(request, queries, each, workers)[0] for each in choices)
            assured, effort = max(zip((assured_recall(each, truth) for each in found), choices, strict=True))
            if assured >= recall:
                break
            choices = [effort._replace(reach=effort.reach * 1.2), effort._replace(shortlist=effort.shortlist * 3 // 2)]
        else:
            return None
    return effort

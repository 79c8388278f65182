"""Outlier scores; higher is stranger."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.operations.checks import require_non_negative, require_rows
from proxsql.operations.joins import count
from proxsql.operations.numbering import roots
from proxsql.operations.operation import REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import Nearest, nearest

SCORE_COLUMNS = {"id": Taken.LEFT_ID, "score": pa.float64()}


def _neighbours(problem: Problem, k: int) -> Nearest:
    if len(problem.left):
        require_rows(k, len(problem.right))
    return nearest(problem.comparison, problem.groups, k, math.inf, problem.workers)


def _furthest(found: Nearest) -> np.ndarray:
    return found.dist[found.starts[1:] - 1]


def _knn_outliers(problem: Problem, k: int) -> Iterator[Batch]:
    yield np.arange(len(problem.left)), _furthest(_neighbours(problem, k))


def _reach(problem: Problem, found: Nearest, k: int) -> np.ndarray:
    """Each row's distance to its kth neighbour; for a pile of more than k copies, to the kth distinct row.

    A reach of 0 would make the pile infinitely dense, and every row beside it an extreme outlier.
    """
    reach, rows = _furthest(found), np.arange(len(problem.left))
    zero = 1e-12 if problem.options.measure.high <= 2 else 0.0  # rounding, between multiples of one row
    piled = reach <= zero
    if not piled.any():
        return reach
    originals = np.minimum(
        rows, np.minimum.reduceat(np.where(found.dist <= zero, found.right, len(rows)), found.starts[:-1])
    )
    originals = roots(originals)
    asked = np.zeros(len(rows), bool)
    asked[originals[piled]] = True
    distinct = nearest(problem.comparison, problem.groups.only(asked, originals == rows), k, math.inf, problem.workers)
    beyond = _furthest(distinct)[originals]
    return np.where(piled, np.where(beyond > zero, beyond, 1.0), reach)  # with no distinct row, any reach gives 1


def _lof(problem: Problem, k: int) -> Iterator[Batch]:
    require_non_negative(problem, "a local outlier factor")
    found = _neighbours(problem, k)
    if len(problem.left):

        def mean(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(np.where(found.right == NO_NEIGHBOUR, np.nan, values), found.starts[:-1]) / np.diff(
                found.starts
            )

        sparsity = mean(np.maximum(found.dist, _reach(problem, found, k)[found.right]))
        with np.errstate(invalid="ignore"):
            scores = mean(sparsity[found.left] / sparsity[found.right])
        yield np.arange(len(problem.left)), scores


KNN_OUTLIERS = Operation(
    "knn_outliers", _knn_outliers, SCORE_COLUMNS, {"k": Argument(count, REQUIRED)}, other="optional", per_row=True
)
LOF = Operation("lof", _lof, SCORE_COLUMNS, {"k": Argument(count, 20)}, per_row=True)

"""Outlier scores; higher is stranger."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.operations.checks import require_non_negative, require_rows
from proxsql.operations.equal_rows import equal_rows
from proxsql.operations.joins import count
from proxsql.operations.lof.steps import factor, sparsity, tighten_piles
from proxsql.operations.lof.survey import Survey
from proxsql.operations.operation import REQUIRED, Argument, Batch, Taken
from proxsql.operations.problem import Problem
from proxsql.operations.votes import Lists, lists_of, prediction

_COLUMNS = {"id": Taken.LEFT_ID, "score": pa.float64()}


def furthest(lists: Lists) -> np.ndarray:
    return lists.dist[lists.starts[1:] - 1]


def _knn_outliers(problem: Problem, k: int) -> Iterator[Batch]:
    if len(problem.left):
        require_rows(k, len(problem.right))
    yield np.arange(len(problem.left)), furthest(lists_of(problem.nearest(k)))


def _lof(problem: Problem, k: int) -> Iterator[Batch]:
    require_non_negative(problem, "a local outlier factor")
    if not len(problem.left):
        return
    require_rows(k, len(problem.right))
    equal = equal_rows(problem.comparison, problem.groups)
    scored = known = Survey(problem, equal, k)
    if problem.other is None:
        known.add(equal.sizes > 0)
    else:
        alone = problem.of_other()
        if problem.groups.conditions is not None:  # which can tell more rows apart when they stand on both sides
            equal = equal_rows(alone.comparison, alone.groups)
        scored, known = Survey(problem, equal, k), Survey(alone, equal, k)
        neighbours = scored.add(np.ones(len(problem.left), bool))
        if 4 * neighbours.sum() > len(neighbours):
            known.add(equal.sizes > 0)
        else:
            _survey_around(known, neighbours)
    reach = known.apply(tighten_piles, known.reach, known.reach) if known.has_piles else known.reach
    theirs = known.apply(sparsity, reach, reach)
    own = theirs if scored is known else scored.apply(sparsity, scored.reach, reach)
    scores = scored.apply(factor, own, theirs)
    yield np.arange(len(problem.left)), scores[equal.first] if scored is known else scores


def _survey_around(known: Survey, neighbours: np.ndarray) -> None:
    """A few new rows need little of a large table: their neighbours, theirs, and the rows around piles among those."""
    further = known.add(neighbours) & ~neighbours
    around = known.add(further) & ~further & ~neighbours
    if known.has_piles:
        known.add(around)


KNN_OUTLIERS = prediction("knn_outliers", _knn_outliers, _COLUMNS, {"k": Argument(count, REQUIRED)})
LOF = prediction("lof", _lof, _COLUMNS, {"k": Argument(count, 20)})

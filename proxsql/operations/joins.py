"""matrix, pairwise, knn_join and radius_join."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.encodings.options import Options, distance_option
from proxsql.errors import ProxsqlError, whole_number
from proxsql.operations.operation import REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.rows.groups import NO_GROUP
from proxsql.runtime.memory import require_memory
from proxsql.search import search
from proxsql.search.all_pairs import AllPairs, Matrices

PAIR_COLUMNS = {"left_id": Taken.LEFT_ID, "right_id": Taken.RIGHT_ID, "dist": pa.float64()}
NEIGHBOUR_COLUMNS = PAIR_COLUMNS | {"rank": pa.int64()}


def count(name: str, value: object, options: Options) -> int:
    return min(whole_number(name, value), 2**62)


def distance(name: str, value: object, options: Options) -> float:
    return distance_option(name, value, options.measure)


def matrix(problem: Problem, condensed: bool) -> np.ndarray:
    """Rows stay in the input's order; pairs from different partitions are NaN."""
    if condensed and problem.other is not None:
        raise ProxsqlError("a condensed matrix is of one table with itself; leave out other or condensed")
    Matrices.require_room(len(problem.left), len(problem.right), condensed, "use knn_join, or pairwise on a lazy table")
    out = Matrices(problem.comparison, problem.workers).block(condensed=condensed)
    problem.options.measure.check()
    if problem.left.partition is not None:
        left, right = problem.groups[:2]
        at = 0
        for row, group in enumerate(left):
            others = right[row + 1 :] if condensed else right
            out.reshape(-1)[at : at + len(others)][(others != group) | (group == NO_GROUP)] = np.nan
            at += len(others)
    return out


def _pairwise(problem: Problem) -> Iterator[Batch]:
    pairs = AllPairs(problem.comparison, problem.groups)
    if not problem.streams:
        row_bytes = 16 + sum(table.ids.nbytes / max(len(table), 1) for table in (problem.left, problem.right))
        remedy = "use knn_join, or stream them from SQL or a LazyFrame"
        require_memory(len(pairs) * row_bytes, f"a result of {len(pairs):,} pairs", remedy)
    return pairs.batches(problem.workers)


def _knn_join(problem: Problem, k: int, radius: float | None) -> Iterator[Batch]:
    yield search.nearest(
        problem.comparison, problem.groups, k, math.inf if radius is None else radius, problem.workers
    )[:4]


def _radius_join(problem: Problem, radius: float) -> Iterator[Batch]:
    batches, total = [], 0
    for batch in search.within(problem.comparison, problem.groups, radius, problem.workers):
        batches.append(batch)
        total += len(batch)
        require_memory(total * 64, f"a result of over {total:,} pairs", "lower the radius, or use knn_join")
    if total:
        pairs = np.concatenate(batches)
        batches.clear()
        order = np.argsort(pairs["left"] * len(problem.right) + pairs["right"])
        yield [pairs[name][order] for name in ("left", "right", "dist")]


PAIRWISE = Operation("pairwise", _pairwise, PAIR_COLUMNS, other="optional")
KNN_JOIN = Operation(
    "knn_join", _knn_join, NEIGHBOUR_COLUMNS, {"k": Argument(count, REQUIRED), "radius": Argument(distance)}, "optional"
)
RADIUS_JOIN = Operation("radius_join", _radius_join, PAIR_COLUMNS, {"radius": Argument(distance, REQUIRED)}, "optional")

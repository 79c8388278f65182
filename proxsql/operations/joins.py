"""matrix, pairwise, knn_join and radius_join."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.options import distance_option
from proxsql.errors import ProxsqlError, whole_number
from proxsql.operations.operation import REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.rows.groups import NO_GROUP
from proxsql.runtime.memory import ALWAYS_FITS, require_memory
from proxsql.search.all_pairs import Matrices
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.listing import AllPairs
from proxsql.tables.table import Table

PAIR_COLUMNS = {"left_id": Taken.LEFT_ID, "right_id": Taken.RIGHT_ID, "dist": pa.float64()}
NEIGHBOUR_COLUMNS = PAIR_COLUMNS | {"rank": pa.int64()}
_ID_SAMPLE = 1024
_BYTES_TO_SORT_A_PAIR = 64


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
    if problem.left.partition is not None:
        left, right = problem.groups[:2]
        at = 0
        for row, group in enumerate(left):
            others = right[row + 1 :] if condensed else right
            out.reshape(-1)[at : at + len(others)][(others != group) | (group == NO_GROUP)] = np.nan
            at += len(others)
    return out


def _mean_id_bytes(table: Table) -> float:
    return table.ids.nbytes / max(len(table), 1)


def _id_bytes(table: Table, rows: np.ndarray) -> float:
    """What these rows' ids take in a result, where one long id may be repeated many times."""
    if pa.types.is_primitive(table.ids.type):
        return len(rows) * _mean_id_bytes(table)
    sample = rows[:: 1 + len(rows) // _ID_SAMPLE]
    sample = sample[sample != NO_NEIGHBOUR]
    return len(rows) / max(len(sample), 1) * table.ids.take(sample).nbytes


def _with_room_for_ids(problem: Problem, columns: Sequence[np.ndarray], remedy: str) -> Batch:
    size = len(columns[0])
    if size * sum(table.ids.get_total_buffer_size() for table in (problem.left, problem.right)) > ALWAYS_FITS:
        needed = _id_bytes(problem.left, columns[0]) + _id_bytes(problem.right, columns[1])
        require_memory(needed + 16 * size, f"a result of {size:,} pairs", remedy)
    return columns


def _pairwise(problem: Problem) -> Iterator[Batch]:
    pairs = AllPairs(problem.comparison, problem.groups)
    if not problem.streams:
        row_bytes = 16 + _mean_id_bytes(problem.left) + _mean_id_bytes(problem.right)
        remedy = "use knn_join, or stream them from SQL or a LazyFrame"
        require_memory(pairs.count * row_bytes, f"a result of {pairs.count:,} pairs", remedy)
    return pairs.batches(problem.workers)


def _knn_join(problem: Problem, k: int, radius: float | None) -> Iterator[Batch]:
    yield _with_room_for_ids(problem, problem.nearest(k, radius)[:4], "lower k")


def _radius_join(problem: Problem, radius: float) -> Iterator[Batch]:
    batches, total, remedy = [], 0, "lower the radius, or use knn_join"
    id_bytes = _mean_id_bytes(problem.left) + _mean_id_bytes(problem.right)
    for batch in problem.within(radius):
        batches.append(batch)
        total += len(batch)
        require_memory(total * (_BYTES_TO_SORT_A_PAIR + id_bytes), f"a result of over {total:,} pairs", remedy)
    if total:
        pairs = np.concatenate(batches)
        batches.clear()
        order = np.argsort(pairs["left"] * len(problem.right) + pairs["right"])
        columns = [pairs[name][order] for name in ("left", "right", "dist")]
        del pairs, order
        yield _with_room_for_ids(problem, columns, remedy)


_join = partial(Operation, other="optional", takes_conditions=True)
PAIRWISE = _join("pairwise", _pairwise, PAIR_COLUMNS)
KNN_JOIN = _join(
    "knn_join", _knn_join, NEIGHBOUR_COLUMNS, {"k": Argument(count, REQUIRED), "radius": Argument(distance)}
)
RADIUS_JOIN = _join("radius_join", _radius_join, PAIR_COLUMNS, {"radius": Argument(distance, REQUIRED)})

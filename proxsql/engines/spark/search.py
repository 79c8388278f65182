"""What an executor does with a block, or a pair of blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Encoding
from proxsql.engines.spark.sides import Reader
from proxsql.operations.joins import KNN_JOIN, PAIRWISE, RADIUS_JOIN
from proxsql.operations.operation import Batch
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers
from proxsql.search.search import within

REPORTED_HERE = -1
_PAIRS_IN_A_BATCH = 1 << 17


def _pairs_as_found(problem: Problem, radius: float) -> Iterator[Batch]:
    """A DataFrame has no order, so the pairs need not be held for sorting."""
    for pairs in within(problem.comparison, problem.groups, radius, problem.workers):
        yield [pairs[name] for name in ("left", "right", "dist")]


OPERATIONS = {each.name: each for each in (PAIRWISE, KNN_JOIN, replace(RADIUS_JOIN, run=_pairs_as_found))}


@dataclass(frozen=True)
class Search:
    """Gives a join's own columns or, `as_lists`, each left id with its (dist, right_id) list for Spark to merge."""

    name: str
    arguments: Mapping[str, Any]
    encoding: Encoding
    readers: Sequence[Reader]
    threads: int
    as_lists: bool
    schema: pa.Schema

    def __call__(self, blocks: Sequence[pa.Table], cells: np.ndarray | None = None) -> Iterator[pa.RecordBatch]:
        """`cells` holds each row's cell in a self-join, or `REPORTED_HERE` if the pairs inside it are this task's."""
        options = self.encoding.options
        left, *other = (reader.table(block, options) for reader, block in zip(self.readers, blocks, strict=True))
        problem = Problem(
            left,
            other[0] if other else None,
            options,
            Workers(self.threads, label=self.name),
            streams=True,
            fitted=self.encoding,
        )
        for columns in OPERATIONS[self.name].batches(problem, self.arguments):
            found = pa.record_batch(columns, list(OPERATIONS[self.name].columns))
            if self.as_lists:
                found = found.drop_null()
            if cells is not None:
                a, b = (cells[column.to_numpy()] for column in found.columns[:2])
                found = found.filter((a != b) | (a == REPORTED_HERE))
            yield from self._lists(found, problem) if self.as_lists else self._rows(found, problem)

    def _rows(self, found: pa.RecordBatch, problem: Problem) -> Iterator[pa.RecordBatch]:
        for first in range(0, len(found), _PAIRS_IN_A_BATCH):
            left, right, *rest = found.slice(first, _PAIRS_IN_A_BATCH).columns
            yield pa.record_batch([problem.left.ids.take(left), problem.right.ids.take(right), *rest], self.schema)

    def _lists(self, found: pa.RecordBatch, problem: Problem) -> Iterator[pa.RecordBatch]:
        """Every left row gets a list, so one with no neighbour is not lost."""
        rows, ids = found["left_id"].to_numpy(), problem.left.ids
        order, starts = np.argsort(rows, kind="stable"), np.append(0, np.bincount(rows, minlength=len(ids)).cumsum())
        step = max(_PAIRS_IN_A_BATCH // self.arguments["k"], 1)
        for first in range(0, len(ids), step):
            offsets = starts[first : first + step + 1]
            part = found.take(order[offsets[0] : offsets[-1]])
            entries = [part["dist"], problem.right.ids.take(part["right_id"])]
            lists = pa.ListArray.from_arrays(offsets - offsets[0], pa.StructArray.from_arrays(entries, ["dist", "id"]))
            yield pa.record_batch([ids[first : first + step], lists], self.schema)

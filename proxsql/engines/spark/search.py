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
from proxsql.tables.conditions import PairRules
from proxsql.tables.table import Table

REPORTED_HERE = -1
_PAIRS_IN_A_BATCH = 1 << 17


def _pairs_as_found(problem: Problem, radius: float) -> Iterator[Batch]:
    """A DataFrame has no order, so the pairs need not be held for sorting."""
    for pairs in problem.within(radius):
        yield [pairs[name] for name in ("left", "right", "dist")]


JOINS = {each.name: each for each in (PAIRWISE, KNN_JOIN, replace(RADIUS_JOIN, run=_pairs_as_found))}


@dataclass(frozen=True)
class Terms:
    """How all of a call's tasks compare rows."""

    function: str
    encoding: Encoding
    rules: PairRules
    threads: int

    def problem(self, readers: Sequence[Reader], blocks: Sequence[pa.Table]) -> Problem:
        options = self.encoding.options
        return self.problem_of(*(reader.table(block, options) for reader, block in zip(readers, blocks, strict=True)))

    def problem_of(self, left: Table, right: Table | None = None) -> Problem:
        options, workers = self.encoding.options, Workers(self.threads, label=self.function)
        return Problem(left, right, options, workers, streams=True, rules=self.rules, fitted=self.encoding)

    def exact(self) -> "Terms":
        return replace(self, encoding=replace(self.encoding, options=replace(self.encoding.options, recall=None)))


@dataclass(frozen=True)
class Search:
    """Gives a join's own columns or, `as_lists`, each left id with its list of neighbours for Spark to merge."""

    join: str
    arguments: Mapping[str, Any]
    terms: Terms
    readers: Sequence[Reader]
    as_lists: bool
    schema: pa.Schema

    def __call__(self, blocks: Sequence[pa.Table], cells: np.ndarray | None = None) -> Iterator[pa.RecordBatch]:
        """`cells` holds each row's cell in a self-join, or `REPORTED_HERE` if the pairs inside it are this task's."""
        problem = self.terms.problem(self.readers, blocks)
        left_ids = problem.left.ids
        if problem.other is not None:  # left ids then decide nothing, and one may come with several keys
            problem.left = replace(problem.left, ids=pa.array(np.arange(len(left_ids))))
        for columns in JOINS[self.join].batches(problem, self.arguments):
            found = pa.record_batch(columns, list(JOINS[self.join].columns))
            if self.as_lists:
                found = found.drop_null()
            if cells is not None:
                a, b = (cells[column.to_numpy()] for column in found.columns[:2])
                found = found.filter((a != b) | (a == REPORTED_HERE))
            yield from (self._lists if self.as_lists else self._rows)(found, left_ids, problem)

    def _rows(self, found: pa.RecordBatch, ids: pa.Array, problem: Problem) -> Iterator[pa.RecordBatch]:
        for first in range(0, len(found), _PAIRS_IN_A_BATCH):
            left, right, *rest = found.slice(first, _PAIRS_IN_A_BATCH).columns
            yield pa.record_batch([ids.take(left), problem.right.ids.take(right), *rest], self.schema)

    def _lists(self, found: pa.RecordBatch, ids: pa.Array, problem: Problem) -> Iterator[pa.RecordBatch]:
        """Every left row gets a list, so one with no neighbour is not lost."""
        rows, carried = found["left_id"].to_numpy(), {"id": problem.right.ids, "value": problem.right.label}
        order, starts = np.argsort(rows, kind="stable"), np.append(0, np.bincount(rows, minlength=len(ids)).cumsum())
        step = max(_PAIRS_IN_A_BATCH // self.arguments["k"], 1)
        for first in range(0, len(ids), step):
            offsets = starts[first : first + step + 1]
            part = found.take(order[offsets[0] : offsets[-1]])
            fields = {"dist": part["dist"]}
            fields |= {name: column.take(part["right_id"]) for name, column in carried.items() if column is not None}
            entries = pa.StructArray.from_arrays(list(fields.values()), list(fields))
            lists = pa.ListArray.from_arrays(offsets - offsets[0], entries)
            yield pa.record_batch([ids[first : first + step], lists], self.schema)

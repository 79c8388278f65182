"""One call of a table macro: from its options and inputs to a problem, and from that to batches for SQL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.names import rearranged
from proxsql.encodings.options import Options, read_options
from proxsql.encodings.registry import encoding_of
from proxsql.engines.duckdb.macros.batches import Slotted, slots_of
from proxsql.engines.duckdb.macros.held import Gathered
from proxsql.engines.duckdb.macros.inputs import Input
from proxsql.engines.duckdb.macros.roles import column_options
from proxsql.errors import blame
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers
from proxsql.tables.conditions import PairRules
from proxsql.tables.table import Table

_BATCH_ROWS = 1 << 17  # DuckDB copies a batch several times, so it should fit a cache


@dataclass(frozen=True)
class Call:
    operation: Operation
    given: Mapping[str, Any]
    left: Gathered | None  # None in a self-join
    right: Gathered
    as_written: bool
    pairs: pa.Array | None

    @property
    def name(self) -> str:
        return self.operation.sql_name or self.operation.name

    def _problem(self, options: Options, workers: Workers) -> Problem:
        inputs = [Input(self.operation, side.rows) for side in (self.left, self.right) if side]
        names = {role: each.names[role] for each in inputs for role in each.names}
        conditions = {role: ", ".join(names[role]) for role in column_options(self.operation) if role in names}
        conditions.pop("partition_by", None)
        extras = {name: role for role, name in conditions.items()}
        extras |= {str(name): f"within {name}" for name in self.given.get("within") or ()}
        left, *others = (each.table(options, extras) for each in inputs)
        other = _paired_as_written(left, others[0], options) if self.as_written else next(iter(others), None)
        problem = Problem(left, other, options, workers, True, rules=PairRules.read({**self.given, **conditions}))
        return problem if self.pairs is None else replace(problem, pairs=tuple(self.pairs.flatten()))

    def batches(self, workers: Workers) -> Iterator[Slotted]:
        with blame(self.name):
            options = read_options(self.operation.with_defaults(self.given))
            arguments = self.operation.read_arguments(self.given, options)
            problem = self._problem(options, workers)
        for batch in self.operation.batches(problem, arguments):
            for first in range(0, len(batch[0]), _BATCH_ROWS):
                yield self._in_slots([column.slice(first, _BATCH_ROWS) for column in batch])

    def _in_slots(self, batch: list[pa.Array]) -> Slotted:
        slotted = {}
        for slot, kind, column in zip(slots_of(self.operation), self.operation.columns.values(), batch, strict=True):
            if isinstance(kind, Taken):  # place 0 is outside a list, which SQL reads as NULL
                side = self.left if kind is Taken.LEFT_ID and self.left else self.right
                column = pc.take(side.places, column).fill_null(0)
            slotted[slot] = column
        return slotted


def _paired_as_written(left: Table, right: Table, options: Options) -> Table:
    """Only columns written out in the call pair by their order; those in a struct column of a table pair by name."""
    if not all(pa.types.is_struct(table.rows.type) for table in (left, right)) or _is_one_column(right):
        return right
    names = encoding_of(options.measure).names_as_written(left.rows.type.names, right.rows.type.names)
    return replace(right, rows=rearranged(right.rows, range(len(names)), names))


def _is_one_column(table: Table) -> bool:
    return bool(table.name) and "(" not in table.name and table.rows.type.names != [table.name]

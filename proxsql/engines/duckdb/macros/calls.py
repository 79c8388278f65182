"""One call of a table macro: from its options and inputs to a problem, and from that to batches for SQL."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import whole
from proxsql.columns.names import rearranged
from proxsql.encodings.base import Options
from proxsql.encodings.options import read_options
from proxsql.encodings.registry import encoding_of
from proxsql.engines.duckdb.macros.argument_text import is_list_of_values
from proxsql.engines.duckdb.macros.batches import Slotted, slots_of
from proxsql.engines.duckdb.macros.fed_rows import Gathered
from proxsql.engines.duckdb.macros.filling import new_values
from proxsql.engines.duckdb.macros.indexes import posed_to_index
from proxsql.engines.duckdb.macros.inputs import Input
from proxsql.engines.duckdb.macros.roles import column_options, sql_name
from proxsql.errors import blame
from proxsql.index.snapshot import Snapshot
from proxsql.operations.operation import Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.runtime.workers import Workers
from proxsql.tables.conditions import PairRules
from proxsql.tables.table import Table

_BATCH_ROWS = 1 << 17  # DuckDB copies a batch several times, so it should fit a cache


@dataclass(frozen=True)
class Call:
    """All but the left table, which a self-join lacks and a stream brings in parts."""

    operation: Operation
    given: Mapping[str, Any]
    right: Gathered | Snapshot
    threads: int
    as_written: bool = False
    pairs: pa.Array | None = None
    label: str | None = None  # a column that the index keeps

    @cached_property
    def options(self) -> Options:
        if isinstance(self.right, Snapshot):
            return self.right.options_for(self.given)
        return read_options(self.operation.with_defaults(self.given))

    @cached_property
    def _right_input(self) -> Input:
        assert isinstance(self.right, Gathered)
        return Input(self.operation, self.right.rows)

    def _between_tables(self, left: Input | None, workers: Workers) -> Problem:
        inputs = [left, self._right_input] if left else [self._right_input]
        names = {role: each.names[role] for each in inputs for role in each.names}
        conditions = {role: ", ".join(names[role]) for role in column_options(self.operation) if role in names}
        conditions.pop("partition_by", None)
        extras = {name: role for role, name in conditions.items()}
        extras |= {str(name): f"within {name}" for name in self.given.get("within") or ()}
        first, *others = (
            each.table(self.options, extras, facing) for each, facing in zip(inputs, inputs[::-1], strict=True)
        )
        other = _paired_as_written(first, others[0], self.options) if self.as_written else next(iter(others), None)
        return Problem(first, other, self.options, workers, True, rules=PairRules.read({**self.given, **conditions}))

    def problem(self, left: Gathered | None, workers: Workers) -> Problem:
        with blame(sql_name(self.operation)):
            rows = Input(self.operation, left.rows) if left else None
            if isinstance(self.right, Snapshot) and rows:
                problem = posed_to_index(rows, self.right, self.label, self.given, self.options, workers)
            else:
                problem = self._between_tables(rows, workers)
        return problem if self.pairs is None else replace(problem, pairs=tuple(self.pairs.flatten()))

    def solved(self, problem: Problem, left: Gathered | None) -> Iterator[Slotted]:
        with blame(sql_name(self.operation)):
            arguments = self.operation.read_arguments(self.given, self.options)
        slots = slots_of(self.operation, indexed=isinstance(self.right, Snapshot))
        listed = sum(len(side.places) for side in (left, self.right) if isinstance(side, Gathered))
        size = max(_BATCH_ROWS, listed // 2)  # DuckDB copies the lists of ids for each batch too
        for batch in self.operation.batches(problem, arguments):
            if self.operation.fills and len(problem.left):
                with blame(sql_name(self.operation)):
                    batch[-1] = new_values(problem.left, batch[-1])
            for first in range(0, len(batch[0]), size):
                columns = zip(self.operation.columns.values(), batch, strict=True)
                values = [self._for_sql(kind, each[first : first + size], problem, left) for kind, each in columns]
                yield dict(zip(slots, values, strict=True))

    def batches(self, left: Gathered | None, workers: Workers) -> Iterator[Slotted]:
        return self.solved(self.problem(left, workers), left)

    def _for_sql(
        self, kind: Taken | pa.DataType, column: pa.Array, problem: Problem, left: Gathered | None
    ) -> pa.Array:
        if not isinstance(kind, Taken):
            return column
        side = left if kind is Taken.LEFT_ID and left else self.right
        if isinstance(side, Gathered):
            return pc.take(side.places, column)
        values = (problem.right.label if kind is Taken.LABEL else problem.right.ids).take(column)  # type: ignore[union-attr]
        return values if values.type == pa.uuid() else whole(values)


def _paired_as_written(left: Table, right: Table, options: Options) -> Table:
    """Only columns written out in the call pair by their order; those in a struct column of a table pair by name."""
    if not all(pa.types.is_struct(table.rows.type) for table in (left, right)):
        return right
    if right.name and not is_list_of_values(right.name) and right.rows.type.names != [right.name]:
        return right
    names = encoding_of(options.measure).names_as_written(left.rows.type.names, right.rows.type.names)
    return replace(right, rows=rearranged(right.rows, range(len(names)), names))

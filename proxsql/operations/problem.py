"""A table function's inputs: rows in the order of their ids, so that the lower row is the lower id everywhere."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL
from proxsql.encodings.encode import encode
from proxsql.encodings.options import Options
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.runtime.workers import Workers
from proxsql.tables.keys import group_codes
from proxsql.tables.table import Table


@dataclass
class Problem:
    """Everything an operation works from. Without `other` it is a self-join."""

    left: Table
    other: Table | None
    options: Options
    workers: Workers
    streams: bool = False  # the consumer takes batches as they come, so the whole result need not fit in memory
    pairs: tuple[pa.Array, pa.Array] = field(default_factory=lambda: (pa.nulls(0), pa.nulls(0)))  # ids, for explain

    def by_id(self) -> "Problem":
        return replace(self, left=self.left.by_id(), other=None if self.other is None else self.other.by_id())

    def afresh(self, streams: bool) -> "Problem":
        """The same problem for another run, which an interrupted one must not stop."""
        return replace(
            self, workers=Workers(self.workers.threads, self.workers.progress, self.workers.label), streams=streams
        )

    @property
    def right(self) -> Table:
        return self.left if self.other is None else self.other

    @property
    def tables(self) -> list[Table]:
        return [self.left] if self.other is None else [self.left, self.other]

    @cached_property
    def comparison(self) -> Comparison:
        return encode([table.rows for table in self.tables], self.options, self.workers)

    @cached_property
    def groups(self) -> Groups:
        if any(table.partition is None for table in self.tables):
            numbers = [np.zeros(len(table), np.int64) for table in self.tables]
        else:
            numbers = group_codes([table.partition for table in self.tables])
        assert NO_LABEL == NO_GROUP
        return Groups(numbers[0], numbers[-1])

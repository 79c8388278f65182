"""A table function's inputs: rows in the order of their ids, so that the lower row is the lower id everywhere."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL
from proxsql.encodings.base import Encoding, InMemory
from proxsql.encodings.options import Options
from proxsql.encodings.registry import fit
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.runtime.workers import Workers
from proxsql.search import search
from proxsql.tables.conditions import PairRules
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
    rules: PairRules = field(default_factory=PairRules)
    fits_on_other: bool = False
    fitted: Encoding | None = None  # a fit that was made elsewhere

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
    def encoding(self) -> Encoding:
        tables = [self.right] if self.fits_on_other and len(self.right) else self.tables
        return self.fitted or fit(self.options, [InMemory(table.rows, self.workers, table.name) for table in tables])

    @cached_property
    def comparison(self) -> Comparison:
        return self.encoding.comparison_of([table.rows for table in self.tables], self.workers)

    @cached_property
    def groups(self) -> Groups:
        if any(table.partition is None for table in self.tables):
            numbers = [np.zeros(len(table), np.int64) for table in self.tables]
        else:
            numbers = group_codes([table.partition for table in self.tables])
        assert NO_LABEL == NO_GROUP
        return Groups(numbers[0], numbers[-1], self.rules.between([table.extras for table in self.tables]))

    def of_other(self) -> "Problem":
        """The self-join of the right table, under the same fit and conditions."""
        return replace(self, left=self.right, other=None, fitted=self.encoding)

    def nearest(self, k: int, radius: float | None = None, groups: Groups | None = None) -> search.Nearest:
        """Each left row's k nearest; `groups` narrows down who meets whom."""
        reach = math.inf if radius is None else radius
        return search.nearest(self.comparison, groups or self.groups, k, reach, self.workers)

    def within(self, radius: float, groups: Groups | None = None) -> Iterator[np.ndarray]:
        return search.within(self.comparison, groups or self.groups, radius, self.workers)

"""A table function's inputs: rows in the order of their ids, so that the lower row is the lower id everywhere."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL
from proxsql.encodings.base import Encoding, InMemory, Options
from proxsql.encodings.registry import fit
from proxsql.index import searching
from proxsql.index.searching import Queries
from proxsql.index.snapshot import Snapshot
from proxsql.rows.comparison import Comparison
from proxsql.rows.conditions import NOWHERE, Conditions
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.runtime.workers import Workers
from proxsql.search import search
from proxsql.search.approximate import searcher as approximate
from proxsql.search.results import Nearest
from proxsql.tables.conditions import PairRules
from proxsql.tables.keys import group_codes
from proxsql.tables.table import Table

T = TypeVar("T")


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
    index: Snapshot | None = None  # the index whose table `other` is

    def by_id(self, fits_on_other: bool = False) -> "Problem":
        other = self.other if self.other is None or self.index is not None else self.other.by_id()
        return replace(self, left=self.left.by_id(), other=other, fits_on_other=fits_on_other)

    @property
    def right(self) -> Table:
        return self.left if self.other is None else self.other

    @property
    def tables(self) -> list[Table]:
        return [self.left] if self.other is None else [self.left, self.other]

    @cached_property
    def encoding(self) -> Encoding:
        if self.index is not None:
            return self.index.encoding
        tables = [self.right] if self.fits_on_other and len(self.right) else self.tables
        return self.fitted or fit(self.options, [InMemory(table.rows, self.workers, table.name) for table in tables])

    @cached_property
    def comparison(self) -> Comparison:
        if self.index is not None:
            return self.index.whole.compared_with(self.left.rows, self.workers)
        return self.encoding.comparison_of([table.rows for table in self.tables], self.workers)

    @cached_property
    def groups(self) -> Groups:
        if self.index is not None and self.index.is_compact:
            numbers = [self.index.whole.groups_of(self.left.partition, len(self.left)), self.index.whole.groups]
        elif any(table.partition is None for table in self.tables):
            numbers = [np.zeros(len(table), np.int64) for table in self.tables]
        else:
            numbers = group_codes([table.partition for table in self.tables])
        assert NO_LABEL == NO_GROUP
        groups = Groups(numbers[0], numbers[-1], self._conditions)
        return groups.only(*self._without_nulls) if self._without_nulls else groups

    @cached_property
    def _conditions(self) -> Conditions | None:
        return self.rules.between([table.extras for table in self.tables])

    @cached_property
    def _without_nulls(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Masks of the left and right rows, if some have a NULL in a condition. Those would search all rows in vain."""
        if self._conditions is None:
            return None
        windows, differing = self._conditions.windows, self._conditions.differing
        right = np.all([each.position != NOWHERE for each in windows] + [each.right >= 0 for each in differing], axis=0)
        left = np.all([each.low < each.high for each in windows] + [each.left >= 0 for each in differing], axis=0)
        return None if left.all() and right.all() else (right if self.other is None else left, right)

    def labels(self, read: Callable[[pa.Array], T]) -> T:
        """The right table's labels, as `read` gives them. They are shared, so do not change them."""
        return read(self.right.label) if self.index is None else self.index.reading_of(self.right.label, read)

    def of_other(self) -> "Problem":
        """The self-join of the right table, under the same fit and conditions."""
        return replace(self, left=self.right, other=None, fitted=self.encoding, index=None)

    def nearest(self, k: int, radius: float | None = None, groups: Groups | None = None) -> Nearest:
        """Each left row's k nearest; `groups` narrows down who meets whom."""
        reach = math.inf if radius is None else radius
        if self.index is not None and (queries := self._queries(groups)):
            return searching.nearest(self.index, queries, k, reach, self.options.recall, self.workers)
        if self.options.recall is None:
            return search.nearest(self.comparison, groups or self.groups, k, reach, self.workers)
        return approximate.nearest(self.comparison, groups or self.groups, k, reach, self.options.recall, self.workers)

    def within(self, radius: float, groups: Groups | None = None) -> Iterator[np.ndarray]:
        if self.index is not None and (queries := self._queries(groups)):
            return searching.within(self.index, queries, radius, self.workers)
        return search.within(self.comparison, groups or self.groups, radius, self.workers)

    def _queries(self, groups: Groups | None) -> Queries | None:
        """The search as an index takes it; None if `groups` does more than leave rows out."""
        if groups is None or groups is self.groups:
            asked, allowed = self._without_nulls or (None, None)
            return Queries(self.left, asked, allowed, self._conditions)
        masks = [side != NO_GROUP for side in groups[:2]]
        if any((mask & (side != own)).any() for mask, side, own in zip(masks, groups, self.groups, strict=False)):
            return None
        return Queries(self.left, masks[0], None if masks[1].all() else masks[1], groups.conditions)

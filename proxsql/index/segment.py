"""Rows that entered an index together: encoded, with all that has been built for searching them. They never change."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import whole
from proxsql.encodings.base import Encoding
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups
from proxsql.runtime.workers import Workers
from proxsql.search.approximate.cell_search import Request
from proxsql.search.approximate.searcher import ApproximateSearcher
from proxsql.search.lookup import Lookup
from proxsql.search.results import Nearest
from proxsql.search.searcher import Searcher
from proxsql.tables.keys import group_codes
from proxsql.tables.table import Table


class Segment:
    """`table` is in the order of its ids."""

    def __init__(self, encoding: Encoding, table: Table, workers: Workers, hint: np.ndarray | None = None) -> None:
        self.encoding, self.table = encoding, table
        self.rows = encoding.encode(table.rows, workers)
        self.groups = np.zeros(len(table), np.int64) if table.partition is None else group_codes([table.partition])[0]
        self.searcher = Searcher(self.rows, self.groups, hint)
        self._comparison = encoding.compare(self.rows, self.rows)
        self.approximate = ApproximateSearcher(self._comparison, self.groups, self.searcher)

    def __len__(self) -> int:
        return len(self.table)

    def build(self, workers: Workers) -> None:
        """Build now what the first search would."""
        if len(self):
            self.searcher.build(self._comparison, workers)
            self.approximate.build(self.encoding.options.recall, workers)

    def nearest(self, request: Request, groups: np.ndarray, recall: float | None, workers: Workers) -> Nearest:
        """`groups` are those of the request's left rows."""

        def exact(left: np.ndarray, radius: float) -> Nearest:
            both = Groups(left, self.groups, request.conditions)
            return self.searcher.nearest(request.comparison, both, request.k, radius, workers, request.allowed)

        return self.approximate.nearest(request, groups, recall, exact, workers)

    @cached_property
    def lookup(self) -> Lookup | None:
        """The exact search for one vector, if the rows have one."""
        return self.searcher.lookup(self._comparison, Workers()) if len(self) else None

    def compared_with(self, column: pa.Array, workers: Workers) -> Comparison:
        return self.encoding.compare(self.encoding.encode(column, workers, self.rows), self.rows)

    @cached_property
    def _keys(self) -> tuple[np.ndarray, pa.Array]:
        """The groups that have rows, and the partition key of each."""
        assert self.table.partition is not None
        groups, examples = np.unique(self.groups, return_index=True)
        return groups[groups != NO_GROUP], self.table.partition.take(examples[groups != NO_GROUP])

    def groups_of(self, keys: pa.Array | None, count: int) -> np.ndarray:
        """The group here of each of `count` other rows, from their partition keys."""
        if keys is None or self.table.partition is None:
            return np.zeros(count, np.int64)
        groups, own_keys = self._keys
        asked, own = group_codes([keys, own_keys])
        by_code = np.full(max(asked.max(initial=0), own.max(initial=0)) + 2, NO_GROUP)
        by_code[own] = groups
        by_code[NO_GROUP] = NO_GROUP
        return by_code[asked]

    @cached_property
    def ids_at(self) -> Callable[[Sequence[int]], list[Any]]:
        """Gives the ids of a few rows as Python values; those of several parts are tuples, as pandas has them."""
        ids = self.table.ids
        if pa.types.is_integer(ids.type):
            numbers = memoryview(ids.to_numpy())
            return lambda rows: [numbers[row] for row in rows]
        if getattr(ids.type, "extension_name", "").startswith("pandas."):
            return lambda rows: list(ids.take(pa.array(rows, pa.int64())).to_pandas())
        if pa.types.is_struct(ids.type):
            return lambda rows: [tuple(ids[row].as_py().values()) for row in rows]
        plain = ids if ids.type == pa.uuid() else whole(ids)
        return lambda rows: [plain[row].as_py() for row in rows]

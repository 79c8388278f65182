"""A table function's inputs: rows in the order of their ids, so that the lower row is the lower id everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Column, fields, is_list, is_packed, is_text, vectors, whole
from proxsql.columns.labels import NO_LABEL, codes, hashable
from proxsql.errors import ProxsqlError
from proxsql.kernels.groups import NO_GROUP, Groups
from proxsql.kernels.space import Space
from proxsql.kernels.work import Work
from proxsql.tables.encode import encode
from proxsql.tables.options import Options


@dataclass(frozen=True)
class Table:
    """One input. `rows` is a vector column or a struct of plain columns; `label` holds labels or clusters."""

    rows: pa.Array
    ids: pa.Array
    partition: pa.Array | None = None
    label: pa.Array | None = None
    order: np.ndarray | None = None  # each row's position in the input, if they have been reordered

    def __len__(self) -> int:
        return len(self.ids)

    def by_id(self) -> "Table":
        order = _id_order(self.ids)
        if order is None:
            return self
        columns = (self.rows, self.ids, self.partition, self.label)
        return Table(*(None if column is None else column.take(order) for column in columns), order)  # type: ignore[call-arg]


def as_rows(columns: pa.StructArray, options: Options) -> pa.Array:
    """The `on` columns as rows. A single one that holds whole rows is itself."""
    if columns.type.num_fields > 1:
        return columns
    array = whole(columns.field(0))
    kind, family = array.type, options.measure.family
    is_string = (is_text(kind) and family == "position") or (is_packed(kind) and family != "mixed")
    if pa.types.is_struct(kind):
        return array if family == "mixed" else vectors(array)
    return array if is_list(kind) or is_string or (pa.types.is_null(kind) and family != "mixed") else columns


def one_chunk(column: Column) -> pa.Array:
    """One array that keeps a dictionary type, whose order may matter."""
    if pa.types.is_dictionary(column.type):
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return whole(column)


def _id_order(ids: pa.Array) -> np.ndarray | None:
    """The positions that sort the ids, or None if they are sorted. An enum sorts as it was declared."""
    keys = ids.indices if getattr(ids.type, "ordered", False) else whole(ids)
    if keys.null_count or (pa.types.is_floating(keys.type) and hashable(keys).null_count):
        raise ProxsqlError("an id is NULL; every row needs an id of its own")
    if pa.types.is_nested(keys.type) or pa.types.is_interval(keys.type):
        values = [_sortable(value) for value in keys.to_pylist()]
        order = np.array(sorted(range(len(values)), key=values.__getitem__), np.int64)
        repeats = np.array([values[a] == values[b] for a, b in pairwise(order)], bool)
    elif len(keys) < 2 or pc.all(pc.less(keys[:-1], keys[1:])).as_py():
        return None
    else:
        order = pc.sort_indices(keys).to_numpy().astype(np.int64)
        keys = keys.take(order)
        repeats = pc.equal(keys[:-1], keys[1:]).to_numpy(zero_copy_only=False)
    if repeats.any():
        raise ProxsqlError(
            f"the id {ids[int(order[repeats.argmax()])].as_py()!r} is not unique; every row needs its own"
        )
    return order


def _sortable(value: Any) -> Any:
    """A nested value in SQL's order, with NULL last."""
    if isinstance(value, dict | list):
        value = tuple(map(_sortable, value.values() if isinstance(value, dict) else value))
    return (value is None, value)


def _group_codes(keys: Sequence[pa.Array]) -> list[np.ndarray]:
    """Number the partitions. A key of several columns is NULL if any of them is."""
    keys = [whole(key) for key in keys]
    if not any(pa.types.is_struct(key.type) for key in keys):
        return codes(keys, "partition keys")[0]
    count = max(key.type.num_fields for key in keys)
    tables = [list(fields(key).values()) if pa.types.is_struct(key.type) else [key] * count for key in keys]
    if count == 1:
        return codes([table[0] for table in tables], "partition keys")[0]
    combined = [np.zeros(len(key), np.int64) for key in keys]
    for columns in zip(*tables, strict=True):
        parts, size = codes(columns, "partition keys")
        joined = [
            pa.array(a * size + b, mask=(a == NO_LABEL) | (b == NO_LABEL)) for a, b in zip(combined, parts, strict=True)
        ]
        combined = codes(joined, "partition keys")[0]
    return combined


@dataclass
class Problem:
    """Everything an operation works from. Without `other` it is a self-join."""

    left: Table
    other: Table | None
    options: Options
    work: Work
    streams: bool = False  # the consumer takes batches as they come, so the whole result need not fit in memory
    pairs: tuple[pa.Array, pa.Array] = field(default_factory=lambda: (pa.nulls(0), pa.nulls(0)))  # ids, for explain

    def by_id(self) -> "Problem":
        return replace(self, left=self.left.by_id(), other=None if self.other is None else self.other.by_id())

    def afresh(self, streams: bool) -> "Problem":
        """The same problem for another run, which an interrupted one must not stop."""
        return replace(self, work=Work(self.work.threads, self.work.progress, self.work.label), streams=streams)

    @property
    def right(self) -> Table:
        return self.left if self.other is None else self.other

    @property
    def tables(self) -> list[Table]:
        return [self.left] if self.other is None else [self.left, self.other]

    @cached_property
    def space(self) -> Space:
        return encode([table.rows for table in self.tables], self.options, self.work)

    @cached_property
    def groups(self) -> Groups:
        if any(table.partition is None for table in self.tables):
            numbers = [np.zeros(len(table), np.int64) for table in self.tables]
        else:
            numbers = _group_codes([table.partition for table in self.tables])
        assert NO_LABEL == NO_GROUP
        return Groups(numbers[0], numbers[-1])

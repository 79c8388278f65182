"""One input of a table function. In the order of its ids, the lower row is the lower id everywhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Column, whole
from proxsql.columns.labels import hashable
from proxsql.encodings.options import Options
from proxsql.encodings.registry import encoding_of
from proxsql.errors import ProxsqlError


@dataclass(frozen=True)
class Table:
    """One input. `rows` is a vector column or a struct of plain columns; `label` holds labels or clusters."""

    rows: pa.Array
    ids: pa.Array
    partition: pa.Array | None = None
    label: pa.Array | None = None
    order: np.ndarray | None = None  # each row's position in the input, if they have been reordered
    extras: Mapping[str, pa.Array] = field(default_factory=dict)  # the conditions' columns, and kept ones
    name: str = ""  # of the column that `rows` is, for messages

    def __len__(self) -> int:
        return len(self.ids)

    def by_id(self) -> "Table":
        order = _id_order(self.ids)
        if order is None:
            return self
        columns = (self.rows, self.ids, self.partition, self.label)
        rows, ids, partition, label = (None if column is None else column.take(order) for column in columns)
        extras = {name: column.take(order) for name, column in self.extras.items()}
        return Table(rows, ids, partition, label, order, extras, self.name)


def as_rows(columns: pa.StructArray, options: Options) -> pa.Array:
    """The `on` columns as rows. A single one that holds whole rows is itself."""
    rows = None if columns.type.num_fields > 1 else encoding_of(options.measure).whole_rows(whole(columns.field(0)))
    return columns if rows is None else rows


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

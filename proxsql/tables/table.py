"""One input of a table function. In the order of its ids, the lower row is the lower id everywhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import Column, fields, in_one_type, whole
from proxsql.columns.labels import NO_LABEL, codes, hashable
from proxsql.encodings.base import Options
from proxsql.encodings.registry import encoding_of
from proxsql.errors import ProxsqlError

_LONG = (
    "A long table, with a row for each id and item, first needs a map for each id: "
    "SELECT id, map(list(item), list(value)) AS v FROM t GROUP BY id, "
    "or in Polars t.group_by('id').agg(v=pl.struct(key='item', value='value'))"
)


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
    id_note: str = ""  # for messages: how the id was chosen, if the caller did not name it

    def __len__(self) -> int:
        return len(self.ids)

    def by_id(self) -> "Table":
        order = id_order(self.ids, self.id_note)
        return self if order is None else replace(self.take(order), order=order)

    def take(self, order: np.ndarray) -> "Table":
        columns = (self.rows, self.ids, self.partition, self.label)
        rows, ids, partition, label = (None if column is None else column.take(order) for column in columns)
        extras = {name: column.take(order) for name, column in self.extras.items()}
        return replace(self, rows=rows, ids=ids, partition=partition, label=label, extras=extras)


def as_rows(columns: pa.StructArray, options: Options) -> pa.Array:
    """The `on` columns as rows. A single one that holds whole rows is itself."""
    rows = None if columns.type.num_fields > 1 else encoding_of(options.measure).whole_rows(whole(columns.field(0)))
    return columns if rows is None else rows


def one_chunk(column: Column) -> pa.Array:
    """One array that keeps a dictionary type, whose order may matter."""
    if pa.types.is_dictionary(column.type):
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return whole(column)


def as_given(column: Column) -> pa.Array:
    """`one_chunk` for values that come back in a result, which also keep a type such as UUID."""
    if not isinstance(column.type, pa.BaseExtensionType):
        return one_chunk(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def id_order(ids: pa.Array, note: str = "") -> np.ndarray | None:
    """The positions that sort the ids, or None if they are sorted. An enum sorts as it was declared."""
    keys = ids.indices if getattr(ids.type, "ordered", False) else whole(ids)
    if keys.null_count or (pa.types.is_floating(keys.type) and hashable(keys).null_count):
        raise ProxsqlError("an id is NULL; every row needs an id of its own" + f". {note}" * bool(note))
    if len(keys) < 2:
        return None
    if pa.types.is_struct(keys.type) and all(_has_order(each.type) for each in fields(keys).values()):
        ranks = [codes([each], "ids", ordered=True)[0][0] for each in fields(keys).values()]
        order = np.lexsort([np.where(each == NO_LABEL, len(keys), each) for each in reversed(ranks)])
        repeats = np.all([np.diff(each[order]) == 0 for each in ranks], axis=0)
    elif not _has_order(keys.type):
        values = [_sortable(value) for value in in_one_type([keys], "ids")[0].to_pylist()]
        order = np.array(sorted(range(len(values)), key=values.__getitem__), np.int64)
        repeats = np.array([values[a] == values[b] for a, b in pairwise(order)], bool)
    elif _rises(keys):
        return None
    else:
        order = pc.sort_indices(keys).to_numpy().astype(np.int64)
        keys = keys.take(order)
        repeats = pc.equal(keys[:-1], keys[1:]).to_numpy(zero_copy_only=False)
    if repeats.any():
        repeated = ids[int(order[repeats.argmax()])].as_py()
        raise ProxsqlError(
            f"the id {repeated!r} is not unique; every row needs its own. {note}{'. ' * bool(note)}{_LONG}"
        )
    return None if (order[:-1] < order[1:]).all() else order


def _has_order(kind: pa.DataType) -> bool:
    """Whether Arrow sorts it."""
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind))


def _rises(keys: pa.Array) -> bool:
    if pa.types.is_integer(keys.type):  # the usual ids, on which NumPy's fixed cost is a fifth of Arrow's
        numbers = keys.to_numpy()
        return bool((numbers[:-1] < numbers[1:]).all())
    return pc.all(pc.less(keys[:-1], keys[1:])).as_py()


def _sortable(value: Any) -> Any:
    """A nested value in SQL's order, with NULL last."""
    if isinstance(value, dict | list):
        value = tuple(map(_sortable, value.values() if isinstance(value, dict) else value))
    return (value is None, value)

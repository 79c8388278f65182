"""Joining the tables of several additions, whose columns may have come in different types."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import example, in_one_type, is_list, is_number, is_text, ragged, whole
from proxsql.columns.labels import codes
from proxsql.columns.names import paired
from proxsql.errors import ProxsqlError
from proxsql.tables.table import Table

_SEARCH_BELOW = 256  # with this many times more ids than are sought, a binary search in Python beats hashing them all


def by_column(tables: Sequence[Table], combine: Callable[[list[pa.Array], str], pa.Array]) -> Table:
    """A table made by combining each column of several. `combine` also gets the column's name for messages."""
    first = tables[0]
    return replace(
        first,
        rows=combine([table.rows for table in tables], "rows"),
        ids=combine([table.ids for table in tables], "ids"),
        partition=None if first.partition is None else combine([table.partition for table in tables], "partition keys"),
        extras={
            name: combine([table.extras[name] for table in tables], f"values of {name!r}") for name in first.extras
        },
        label=None,
        order=None,
    )


def widened(old: Table, new: Table) -> Table:
    """`old` in types that also hold the values of `new`; itself if its own do."""
    wider = by_column([old, new], lambda arrays, what: _alike(arrays[0], arrays[1], what)[0])
    return old if _types(wider) == _types(old) else wider


def conformed(new: Table, old: Table) -> Table:
    """`new` in the types of `old`, which has been widened for it."""
    return by_column([old, new], lambda arrays, what: _alike(arrays[0], arrays[1], what)[1])


def _types(table: Table) -> list[pa.DataType]:
    return [each.type for each in (table.rows, table.ids, table.partition, *table.extras.values()) if each is not None]


def _alike(old: pa.Array, new: pa.Array, what: str) -> tuple[pa.Array, pa.Array]:
    """Both in one type, which is that of `old` if it can be."""
    kind = old.type
    if pa.types.is_struct(kind) and pa.types.is_struct(new.type) and kind.num_fields == new.type.num_fields:
        return _alike_structs(old, new)
    if pa.types.is_dictionary(kind):
        labels, values = _alike(whole(old.dictionary), whole(new), what)
        places = pc.index_in(values, labels)
        if places.null_count > values.null_count:
            return labels.take(old.indices), values
        return old, pa.DictionaryArray.from_arrays(places.cast(kind.index_type), old.dictionary, ordered=kind.ordered)
    if kind == new.type:
        return old, new
    if new.null_count == len(new):
        return old, pa.nulls(len(new), kind)
    if old.null_count == len(old):
        return pa.nulls(len(old), new.type), new
    if (
        isinstance(kind, pa.BaseExtensionType)
        and (plain := _alike(whole(old), whole(new), what))[0].type == kind.storage_type
    ):
        return old, kind.wrap_array(plain[1])
    old, new = whole(old), whole(new)
    if is_list(kind) and is_list(new.type):
        return _alike_lists(old, new, what)
    if is_text(kind) and is_text(new.type):
        return old, new.cast(old.type)
    if pa.types.is_nested(kind) or pa.types.is_nested(new.type):
        raise ProxsqlError(f"the index has {what} of {example(old)}, so it cannot take {example(new)}")
    if is_number(kind) and is_number(new.type) and (narrow := _without_loss(new, old.type)) is not None:
        return old, narrow
    wide_old, wide_new = in_one_type([old, new], what)
    return wide_old, wide_new


def _without_loss(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        narrow = values.cast(kind)
        return narrow if narrow.cast(values.type).equals(values) else None
    except pa.ArrowException:
        return None


def _alike_structs(old: pa.Array, new: pa.Array) -> tuple[pa.Array, pa.Array]:
    order = paired(new.type.names, old.type.names)
    pairs = [_alike(old.field(i), new.field(at), f"values of {old.type[i].name!r}") for i, at in enumerate(order)]
    fields = [
        field if field.type == own.type else pa.field(field.name, own.type)
        for field, (own, _) in zip(old.type, pairs, strict=True)
    ]
    first, second = (
        pa.StructArray.from_arrays(columns, fields=fields, mask=array.is_null() if array.null_count else None)
        for array, columns in zip((old, new), zip(*pairs, strict=True), strict=True)
    )
    return first, second


def _alike_lists(old: pa.Array, new: pa.Array, what: str) -> tuple[pa.Array, pa.Array]:
    lists = [ragged(old), ragged(new)]
    values = _alike(lists[0].values, lists[1].values, what)
    first, second = (each._replace(values=own).as_array() for each, own in zip(lists, values, strict=True))
    if values[0].type != lists[0].values.type:
        return first, second
    if pa.types.is_map(old.type):
        offsets, absent = pa.array(lists[1].offsets, pa.int32()), new.is_null()
        return old, pa.MapArray.from_arrays(offsets, *values[1].flatten(), type=old.type, mask=absent)
    try:
        return old, second.cast(old.type)
    except pa.ArrowException:
        return first, second


def find_ids(ids: pa.Array, sought: pa.Array) -> np.ndarray:
    """The rows of sorted `ids` that are among those sought."""
    is_plain = ids.type == sought.type and not sought.null_count and len(ids) > 0
    if is_plain and pa.types.is_integer(ids.type):
        own, wanted = ids.to_numpy(), sought.to_numpy()
        rows = np.searchsorted(own, wanted).clip(max=len(own) - 1)
        return rows[own[rows] == wanted]
    if is_plain and is_text(ids.type) and len(sought) * _SEARCH_BELOW < len(ids):
        rows = np.array([bisect_left(ids, each, key=_as_python) for each in sought.to_pylist()], np.int64)
        rows = rows.clip(max=len(ids) - 1)
        return rows[pc.equal(ids.take(rows), sought).to_numpy(zero_copy_only=False)]
    return rows_among(ids, sought)


def rows_among(ids: pa.Array, sought: pa.Array) -> np.ndarray:
    """The same for ids in any order."""
    if pa.types.is_boolean(ids.type) != pa.types.is_boolean(sought.type) and len(ids) and len(sought):
        raise ProxsqlError("ids are needed, not a mask of true and false")
    if pa.types.is_struct(ids.type) and pa.types.is_struct(sought.type):  # a tuple has no names of its own
        ids, sought = _alike(ids, sought, "ids")
    own, wanted = codes([whole(ids), whole(sought)], "ids")[0]
    return np.flatnonzero(np.isin(own, wanted))


def _as_python(value: pa.Scalar) -> object:
    return value.as_py()

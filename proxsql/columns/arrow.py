"""Bringing Arrow's many layouts down to the few that the kernels read."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from proxsql.errors import ProxsqlError

Column: TypeAlias = pa.Array | pa.ChunkedArray
BIT = pa.opaque(pa.binary(), "bit", "DuckDB")  # plain binary is a BLOB
_LISTS = (pa.MapType, pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_PLAIN_LISTS = (pa.LargeListType, pa.FixedSizeListType)
_PLAIN = {
    kind.id for kind in (pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string())
}  # a short cut


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bit(kind: pa.DataType) -> bool:
    return getattr(kind, "type_name", None) == "bit"


def is_packed(kind: pa.DataType) -> bool:
    return is_bit(kind) or kind in (pa.binary(), pa.large_binary())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_sparse(kind: pa.DataType) -> bool:
    """A map, or its spelling as a list of (key, value) structs."""
    if pa.types.is_map(kind):
        return True
    return is_list(kind) and pa.types.is_struct(kind.value_type) and kind.value_type.names == ["key", "value"]


def whole(column: Column) -> pa.Array:
    """One array in a plain type: no chunks, dictionary, views or extension (but BIT)."""
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks != 1 and column.nbytes >= 2**31:
            column = column.cast(_with_long_offsets(column.type))
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if kind.id in _PLAIN or (isinstance(kind, _PLAIN_LISTS) and kind.value_type.id in _PLAIN):
        return column
    if isinstance(kind, pa.BaseExtensionType) and not is_bit(kind):
        if getattr(kind, "type_name", None) in ("hugeint", "uhugeint"):
            return column.storage.view(pa.decimal128(38, 0))
        return column.storage.cast(pa.bool_()) if kind == pa.bool8() else whole(column.storage)
    if pa.types.is_dictionary(kind):
        return whole(column.dictionary).take(column.indices)
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        return ragged(column).as_array()
    if pa.types.is_fixed_size_binary(kind):
        return column.cast(pa.large_binary())
    if (plain := _without_views(kind)) != kind:
        return column.cast(plain)
    if pa.types.is_decimal(kind) and kind.bit_width != 128:
        return column.cast(pa.decimal128(38, kind.scale) if kind.precision <= 38 else pa.float64())
    return column.cast(pa.float32()) if kind == pa.float16() else column


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's functions take the string views that Polars exports."""

    def field(each: pa.Field) -> pa.Field:
        return each.with_type(_without_views(each.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(field, kind))
    if pa.types.is_map(kind):
        return pa.map_(field(kind.key_field), field(kind.item_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(field(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(field(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    return pa.large_string() if kind == pa.string_view() else pa.large_binary() if kind == pa.binary_view() else kind


def _with_long_offsets(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.large_list(kind.value_type)
    return {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(kind, kind)


def vectors(column: Column) -> pa.Array:
    """`whole`, and a struct that only wraps one vector column gives that column."""
    array = whole(column)
    if pa.types.is_struct(array.type) and array.type.num_fields == 1:
        inner = whole(array.flatten()[0])
        if is_list(inner.type) or is_packed(inner.type):
            return inner
    return array


def fields(array: pa.StructArray) -> dict[str, pa.Array]:
    """A struct's columns by name; those of an unnamed struct are numbered."""
    names = [name or f"v{position + 1}" for position, name in enumerate(array.type.names)]
    return dict(zip(names, map(whole, array.flatten()), strict=True))


def present(array: pa.Array) -> np.ndarray:
    if array.null_count == 0:
        return np.ones(len(array), bool)
    return array.is_valid().to_numpy(zero_copy_only=False)


class Ragged(NamedTuple):
    """Rows of any length. A NULL row has no values."""

    offsets: np.ndarray
    values: pa.Array
    present: np.ndarray

    def as_array(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.offsets, self.values, mask=pa.array(~self.present))


def ragged(array: pa.Array) -> Ragged:
    if pa.types.is_map(array.type):
        entries = pa.list_(pa.struct([("key", array.type.key_type), ("value", array.type.item_type)]))
        array = array.cast(entries)
    if pa.types.is_null(array.type):
        return Ragged(np.zeros(len(array) + 1, np.int64), pa.nulls(0), present(array))
    offsets = np.zeros(len(array) + 1, np.int64)
    np.cumsum(array.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    return Ragged(offsets, whole(array.flatten()), present(array))


def example(array: pa.Array) -> str:
    """A column's type and first value, for a message."""
    first = array.slice(0, 1000).drop_null().slice(0, 1).to_pylist()
    shown = repr(first[0]) if first else ""
    return f"{array.type}" + (f" ({shown if len(shown) <= 60 else shown[:57] + '...'})" if first else "")


def in_one_type(arrays: Sequence[pa.Array], what: str) -> list[pa.Array]:
    """The arrays in a type that can hold them all."""
    kinds = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    if len(kinds) > 1 and all(map(pa.types.is_integer, kinds)):
        kinds = {pa.decimal128(38, 0) if pa.uint64() in kinds else pa.int64()}
    try:
        schemas = [pa.schema({"value": kind}) for kind in kinds]
        common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        return [
            pa.nulls(len(array), common) if array.null_count == len(array) else array.cast(common, safe=False)
            for array in arrays
        ]
    except pa.ArrowException:
        shown = " and ".join({array.type: example(array) for array in arrays}.values())
        raise ProxsqlError(f"cannot compare {what} of types {shown}; cast them to one type") from None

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
_INTERVAL = pa.month_day_nano_interval()
INTERVAL_PARTS = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])
_TICKS_A_DAY = {unit: 86_400 * 1000**power for power, unit in enumerate(("s", "ms", "us", "ns"))}


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bit(kind: pa.DataType) -> bool:
    return getattr(kind, "type_name", None) == "bit"


def is_period(kind: pa.DataType) -> bool:
    """pandas' periods, which Arrow holds as counts."""
    return getattr(kind, "extension_name", None) == "pandas.period"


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
    if pa.types.is_decimal(kind) and (kind.bit_width != 128 or kind.scale < 0):
        fits = kind.precision - min(kind.scale, 0) <= 38
        return column.cast(pa.decimal128(38, max(kind.scale, 0))) if fits else _cast(column, pa.float64())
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


def printed(values: pa.Array) -> pa.Array:
    """Each value as Python prints it."""
    cells = values.to_pandas() if is_period(values.type) else values.to_pylist()
    return pa.array(list(map(str, cells)), pa.string(), mask=~present(values))


def example(array: pa.Array) -> str:
    """A column's type and first value, for a message."""
    first = array.slice(0, 1000).drop_null().slice(0, 1).to_pylist()
    shown = repr(first[0]) if first else ""
    return f"{array.type}" + (f" ({shown if len(shown) <= 60 else shown[:57] + '...'})" if first else "")


def broken_text(error: UnicodeEncodeError) -> ProxsqlError:
    """Python's strings may hold what Arrow's cannot."""
    return ProxsqlError(
        f"the text {error.object[:60]!a} holds a lone surrogate, which is no character; "
        "decode it with its own encoding, or with errors='replace'"
    )


def in_one_type(arrays: Sequence[pa.Array], what: str) -> list[pa.Array]:
    """The arrays in a type that can hold them all, with equal values wherever SQL's = says that they are."""
    kinds = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    try:
        common = _common_type(kinds)
        return [
            pa.nulls(len(array), common) if array.null_count == len(array) else _cast(array, common) for array in arrays
        ]
    except pa.ArrowException:
        shown = " and ".join({array.type: example(array) for array in arrays}.values())
        raise ProxsqlError(f"cannot compare {what} of types {shown}; cast them to one type") from None


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return next(iter(kinds))
    if all(is_number(kind) or kind == pa.bool_() for kind in kinds):
        scale = max(getattr(kind, "scale", 0) for kind in kinds)
        if any(map(pa.types.is_floating, kinds)):  # a FLOAT's 0.1 equals a DECIMAL's only as a FLOAT
            is_single = all(kind == pa.float32() or pa.types.is_decimal(kind) for kind in kinds)
            return pa.float32() if is_single else pa.float64()
        if not any(pa.types.is_decimal(kind) or kind == pa.uint64() for kind in kinds):
            return pa.int64()
        digits = max(getattr(kind, "precision", 20) - getattr(kind, "scale", 0) for kind in kinds)
        return pa.decimal128(38, scale) if digits + scale <= 38 else pa.decimal256(76, scale)
    if _INTERVAL in kinds and all(kind == _INTERVAL or pa.types.is_duration(kind) for kind in kinds):
        return _INTERVAL
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        # Instants are equal in any zone. A time without a zone is no instant, so it stays a type of its own.
        kinds = {pa.timestamp(getattr(kind, "unit", "s"), getattr(kind, "tz", None) and "UTC") for kind in kinds}
    return pa.unify_schemas([pa.schema({"v": kind}) for kind in kinds], promote_options="permissive").field(0).type


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == _INTERVAL:
        return _as_days(array)
    if array.type == kind:
        return array
    if pa.types.is_decimal(array.type) and pa.types.is_floating(kind):
        array = array.cast(pa.large_string())  # Arrow's direct cast can miss the nearest float
    elif array.type == pa.bool_() and is_number(kind):
        array = array.cast(pa.int8())
    return array.cast(kind, safe=False)


def _as_days(spans: pa.Array) -> pa.Array:
    """Intervals or durations as days and a part of a day. As in SQL, a month equals 30 days, and a day 24 hours."""
    parts = np.zeros(len(spans), INTERVAL_PARTS)
    if spans.type == _INTERVAL:
        given = np.frombuffer(spans.buffers()[1] or b"", INTERVAL_PARTS, len(spans), spans.offset * parts.itemsize)
        days, parts["nanoseconds"] = np.divmod(given["nanoseconds"], _TICKS_A_DAY["ns"])
        parts["days"] = days + given["days"] + 30 * given["months"]
    else:
        ticks_a_day = _TICKS_A_DAY[spans.type.unit]
        parts["days"], ticks = np.divmod(spans.view(pa.int64()).fill_null(0).to_numpy(), ticks_a_day)
        parts["nanoseconds"] = ticks * (_TICKS_A_DAY["ns"] // ticks_a_day)
    valid = pa.array(present(spans)).buffers()[1]
    return pa.Array.from_buffers(_INTERVAL, len(spans), [valid, pa.py_buffer(parts)])

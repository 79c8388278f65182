"""Describing an Arrow column's buffers to the kernels, without copying them where the layout allows."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import fields, is_bit, is_list, is_number, is_packed, is_text, whole
from proxsql.columns.buffers import COLUMN, Layout, element_fields
from proxsql.columns.interleave import interleave
from proxsql.compiler.addresses import Record
from proxsql.errors import ProxsqlError


class Described(NamedTuple):
    record: Record
    element: str


def is_numeric(kind: pa.DataType) -> bool:
    return is_number(kind) or kind in (pa.bool_(), pa.null())


def holds_numbers(array: pa.Array) -> bool:
    """Whether this is a list or struct of numbers or booleans."""
    if pa.types.is_struct(array.type):
        return all(is_numeric(column.type) for column in fields(array).values())
    kind = array.type
    if not is_list(kind) or isinstance(kind, pa.MapType):
        return False
    return is_numeric(kind.value_type) or is_numeric(whole(array.values.slice(0, 0)).type)


def _buffer(array: pa.Array, index: int) -> Any:
    return array.buffers()[index]


def _validity(array: pa.Array) -> Any:
    return _buffer(array, 0) if array.null_count else None


def describe(array: pa.Array, *, exact: bool = False, constant: bool = False) -> Described:
    """Describe vectors, strings, or plain numbers (as rows of one). `exact` flags integers that float64 would merge."""
    if pa.types.is_null(array.type):
        return Described(Record(COLUMN), "float64")
    if pa.types.is_struct(array.type):
        array = as_list(list(fields(array).values()), array)
    kind = array.type
    shape: dict[str, Any] = {"valid": _validity(array), "valid_offset": array.offset, "step": not constant}
    if is_text(kind) or is_packed(kind):
        element = "text" if is_text(kind) else "bit" if is_bit(kind) else "blob"
        large = getattr(kind, "storage_type", kind) in (pa.large_string(), pa.large_binary())
        shape |= _offsets(array, large) | {"data": _buffer(array, 2)}
        return Described(Record(COLUMN, **shape, **element_fields(element)).keeping(array), element)

    values = whole(array.values) if is_list(kind) else array
    values = values.cast(pa.float64()) if pa.types.is_null(values.type) else values
    shape |= {"data": _buffer(values, 1), "offset": values.offset, "size": values.offset + len(values)}
    if not is_list(kind):
        shape |= {"layout": Layout.FIXED, "width": 1}
    elif pa.types.is_fixed_size_list(kind):
        first = values.offset + array.offset * kind.list_size
        shape |= {"layout": Layout.FIXED, "width": kind.list_size, "offset": first, "item_valid": _validity(values)}
    else:
        shape |= _offsets(array, pa.types.is_large_list(kind)) | {"item_valid": _validity(values)}
    element = _element(values.type)
    record = Record(COLUMN, **shape, **element_fields(element, getattr(values.type, "scale", 0), exact))
    return Described(record.keeping(array), element)


def _offsets(array: pa.Array, large: bool) -> dict[str, Any]:
    offsets = _buffer(array, 1)
    first = offsets.address + array.offset * (8 if large else 4) if offsets else 0
    return {"layout": Layout.OFFSETS64 if large else Layout.OFFSETS32, "rows": first}


def _element(kind: pa.DataType) -> str:
    return (
        "int128" if pa.types.is_decimal(kind) else {"float": "float32", "double": "float64"}.get(str(kind), str(kind))
    )


def as_floats(column: pa.Array) -> np.ndarray:
    """Numbers or booleans as float64, with NaN for NULL."""
    if pa.types.is_decimal(column.type):
        # The same arithmetic as the kernels' loader, so that a decimal is one number everywhere.
        unscaled = column.view(pa.decimal128(38, 0)).cast(pa.float64())
        return unscaled.to_numpy(zero_copy_only=False) / 10.0**column.type.scale
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def as_list(columns: list[pa.Array], rows: pa.Array) -> pa.Array:
    """Columns of numbers side by side, as lists of floats that are NULL where `rows` is."""
    if not columns:
        raise ProxsqlError("there are no columns to compare")
    if all(column.type == pa.float32() for column in columns):
        parts = [column.to_numpy(zero_copy_only=False) for column in columns]
    else:
        parts = [as_floats(column) for column in columns]
    mask = rows.is_null() if rows.null_count else None
    return pa.FixedSizeListArray.from_arrays(pa.array(interleave(parts).ravel()), len(parts), mask=mask)

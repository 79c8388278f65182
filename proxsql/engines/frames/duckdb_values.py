"""Putting back what DuckDB's export to Arrow leaves out."""

import pyarrow as pa

from proxsql.columns.arrow import BIT, Column, is_bit, whole


def as_bits(column: Column) -> pa.Array:
    """A BIT column arrives looking like a BLOB."""
    array = whole(column)
    return array if is_bit(array.type) else BIT.wrap_array(array.cast(pa.binary()))


def enum_in_order(ids: pa.Array) -> pa.Array:
    """An ENUM sorts as it was declared, but arrives as an unordered dictionary."""
    if pa.types.is_dictionary(ids.type):
        return pa.DictionaryArray.from_arrays(ids.indices, ids.dictionary, ordered=True)
    return ids

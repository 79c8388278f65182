"""Giving a column whose gaps were filled its old type again, unless the new values need a wider one."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from proxsql.columns.arrow import is_list, whole
from proxsql.tables.table import one_chunk


def was_widened(new: pa.DataType, old: pa.DataType) -> bool:
    """Whether a mean went into whole numbers or decimals, or any value into a column of no type."""
    if is_list(new) and is_list(old):
        return was_widened(new.value_type, old.value_type)
    old = old.value_type if pa.types.is_dictionary(old) else old
    return old == pa.null() or (pa.types.is_floating(new) != pa.types.is_floating(old))


def like_arrow(values: pa.Array, old: pa.ChunkedArray) -> pa.Array:
    if was_widened(values.type, old.type):
        return values
    with suppress(pa.ArrowException):  # a donor's value may not fit
        if not pa.types.is_dictionary(old.type):
            return values.cast(old.type)
        levels = pa.concat_arrays([whole(one_chunk(old).dictionary).cast(values.type), values]).drop_null().unique()
        indices = pc.index_in(values, levels).cast(old.type.index_type)
        return pa.DictionaryArray.from_arrays(indices, levels.cast(old.type.value_type), ordered=old.type.ordered)
    return values

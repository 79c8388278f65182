"""Reading sets and sparse maps into sorted keys that both tables share. They never become dense."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import example, is_list, is_sparse, present, ragged, whole
from proxsql.columns.describe import as_floats, is_numeric, not_a_vector
from proxsql.columns.labels import NO_LABEL, codes, label_rows, refuse_infinite
from proxsql.encodings.reshape import sort_entries
from proxsql.errors import ProxsqlError
from proxsql.maths.model import Measure
from proxsql.rows.comparison import Rows

_NO_VALUES = np.empty(0)


def set_rows(arrays: Sequence[pa.Array], measure: Measure) -> tuple[list[Rows], int]:
    """The rows of each column, and the number of distinct members."""
    for array in arrays:
        if not (is_list(array.type) or pa.types.is_struct(array.type) or pa.types.is_null(array.type)):
            raise not_a_vector(array, measure)
    lists = [label_rows(array) for array in arrays]
    for each in lists:
        refuse_infinite(each.values)
    members, count = codes([each.values for each in lists], "sets")
    rows = []
    for each, keys in zip(lists, members, strict=True):
        offsets, keys, _, _ = sort_entries(each.offsets, keys, _NO_VALUES, count)
        rows.append(Rows(each.present, _NO_VALUES, offsets=offsets, keys=keys))
    return rows, count


def map_rows(arrays: Sequence[pa.Array], measure: Measure) -> tuple[list[Rows], int]:
    """The same for maps. Keys are numbered in their sort order, so a pair's sums do not depend on other rows."""
    for array in arrays:
        if not (is_sparse(array.type) or pa.types.is_null(array.type)):
            raise ProxsqlError(f"cannot compare a map with {example(array)}")
    lists = [ragged(array) for array in arrays]
    entries = [list(map(whole, each.values.flatten())) if len(each.values) else [pa.nulls(0)] * 2 for each in lists]
    for array, (_, values) in zip(arrays, entries, strict=True):
        if not is_numeric(values.type):
            raise not_a_vector(array, measure)
        refuse_infinite(values)
    all_keys, count = codes([keys for keys, _ in entries], "map keys", ordered=True)
    rows = []
    for array, each, keys, (named, values) in zip(arrays, lists, all_keys, entries, strict=True):
        if (keys == NO_LABEL).any():
            raise ProxsqlError("a map has a NULL key")
        offsets, sorted_keys, numbers, repeated = sort_entries(each.offsets, keys, as_floats(values), count)
        if repeated != NO_LABEL:
            raise ProxsqlError(f"a map has the key {named[int(np.argmax(keys == repeated))].as_py()!r} twice")
        rows.append(Rows(present(array), numbers, offsets=offsets, keys=sorted_keys))
    return rows, count

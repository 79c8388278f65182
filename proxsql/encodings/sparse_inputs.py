"""Choosing a layout for rows that come in a form Arrow lacks: SciPy's sparse matrices, and Python's dicts and sets."""

from typing import Any

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.registry import encoding_of
from proxsql.encodings.sparse import Maps, Sets
from proxsql.errors import ProxsqlError
from proxsql.maths import registry
from proxsql.runtime.memory import require_memory

_NO_MAPS = pa.nulls(0, pa.map_(pa.int64(), pa.float64()))


def takes_maps(options: Options) -> bool:
    """Whether maps of key to number can be compared as the options ask."""
    if encoding_of(options.measure, [_NO_MAPS]) is not Maps:
        return False
    try:
        Maps(options)
    except ProxsqlError:
        return False
    return True


def takes_sets(options: Options) -> bool:
    return encoding_of(options.measure) is Sets


def sparse_rows(matrix: Any, options: Options, *, beside_dense: bool) -> pa.Array:
    """A CSR matrix's rows as sets or maps of column numbers, or as dense vectors for a measure that needs them."""
    if takes_sets(options):
        ones = matrix != 0
        return pa.LargeListArray.from_arrays(ones.indptr, ones.indices)
    if takes_maps(options) and not beside_dense:
        entries = pa.StructArray.from_arrays([matrix.indices, matrix.data], ["key", "value"])
        return pa.LargeListArray.from_arrays(matrix.indptr, entries)
    twin = registry.find(f"set_{options.measure.name}")
    remedy = f"{twin.name} keeps it sparse" if twin else "cosine and euclidean keep it sparse, without w and scale"
    matrix = matrix.astype(np.uint8) if np.isin(matrix.data, (0, 1)).all() else matrix
    require_memory(8 * matrix.shape[0] * matrix.shape[1], f"the dense matrix for {options.measure.name}", remedy)
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.toarray().ravel()), matrix.shape[1])

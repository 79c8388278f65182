"""Numbering partition keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import fields, whole
from proxsql.columns.labels import NO_LABEL, codes


def group_codes(keys: Sequence[pa.Array]) -> list[np.ndarray]:
    """Number the partitions. A key of several columns is NULL if any of them is."""
    keys = [whole(key) for key in keys]
    if not any(pa.types.is_struct(key.type) for key in keys):
        return codes(keys, "partition keys")[0]
    count = max(key.type.num_fields for key in keys)
    tables = [list(fields(key).values()) if pa.types.is_struct(key.type) else [key] * count for key in keys]
    if count == 1:
        return codes([table[0] for table in tables], "partition keys")[0]
    combined = [np.zeros(len(key), np.int64) for key in keys]
    for columns in zip(*tables, strict=True):
        parts, size = codes(columns, "partition keys")
        joined = [
            pa.array(a * size + b, mask=(a == NO_LABEL) | (b == NO_LABEL)) for a, b in zip(combined, parts, strict=True)
        ]
        combined = codes(joined, "partition keys")[0]
    return combined

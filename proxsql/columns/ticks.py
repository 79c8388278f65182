"""Integers, decimals, dates and times, read exactly: as whole multiples of a tick."""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from proxsql.columns.arrow import INTERVAL_PARTS

DAY = 86_400 * 10**9  # times count in nanoseconds
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def as_ticks(array: pa.Array) -> tuple[np.ndarray, Fraction]:
    """The multiples and the tick. They are int64, uint64 or Python's integers, and arbitrary for a NULL."""
    kind = array.type
    if pa.types.is_decimal(kind):
        unscaled = array.view(pa.decimal128(38, 0)).fill_null(0)
        try:
            values = unscaled.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            values = np.array([int(value) for value in unscaled.to_pylist()], object)
        return values, Fraction(10) ** -kind.scale
    if pa.types.is_interval(kind):
        parts = np.frombuffer(array.buffers()[1], INTERVAL_PARTS, len(array), INTERVAL_PARTS.itemsize * array.offset)
        days = 30 * parts["months"].astype(np.int64) + parts["days"]  # DuckDB's length of a month
        return days * (DAY // 1000) + parts["nanoseconds"] // 1000, Fraction(1000)
    if pa.types.is_integer(kind):
        values = array.fill_null(0).to_numpy()
        return values if kind == pa.uint64() else values.astype(np.int64, copy=False), Fraction(1)
    values = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).fill_null(0).to_numpy()
    tick = DAY if kind == pa.date32() else _NANOSECONDS[getattr(kind, "unit", "ms")]
    return values.astype(np.int64, copy=False), Fraction(tick)

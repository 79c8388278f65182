"""Polars columns as Arrow, without a copy."""

from typing import Any

import polars as pl
import pyarrow as pa

from proxsql.engines.frames.objects import from_objects


def _exportable(dtype: Any) -> Any:
    """Arrow has no 128-bit integers, but its decimals hold 38 digits."""
    if dtype in (pl.Int128, pl.UInt128):
        return pl.Decimal(38, 0)
    if isinstance(dtype, pl.List):
        return pl.List(_exportable(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_exportable(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _exportable(field.dtype) for field in dtype.fields})
    return dtype


def to_arrow(series: pl.Series) -> pa.ChunkedArray:
    dtype = series.dtype
    if isinstance(dtype, pl.Object):
        return pa.chunked_array([from_objects(series.to_list(), series.name)])
    try:
        return pa.chunked_array(series)
    except pa.ArrowInvalid:
        return pa.chunked_array(series.cast(_exportable(dtype)))

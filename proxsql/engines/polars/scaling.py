"""Scaling a column; the twin of sql/scaling.sql."""

from collections.abc import Sequence
from math import isfinite
from typing import TypeAlias

import numpy as np
import polars as pl

from proxsql.engines.polars.values import finite_numbers, map_column
from proxsql.errors import ProxsqlError, blame

__all__ = ["minmax_scale", "zscore"]

Partition: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None

_VALUE, _BOX = pl.field("value"), pl.Struct({"value": pl.Float64})


def minmax_scale(
    x: str | pl.Expr, lo: float | None = 0, hi: float | None = 1, partition_by: Partition = None
) -> pl.Expr:
    """Map the least value to lo and the greatest to hi. A constant column gives lo; null and NaN give null."""
    lo, hi = 0.0 if lo is None else float(lo), 1.0 if hi is None else float(hi)
    if not (isfinite(lo) and isfinite(hi) and lo <= hi):
        with blame("minmax_scale"):
            raise ProxsqlError(f"lo and hi must be finite with lo <= hi, got {lo} and {hi}")

    def stretch(extents: pl.Series) -> pl.Series:
        share = _locate(extents)
        return share if (lo, hi) == (0, 1) else (share * hi + (1 - share) * lo).clip(lo, hi)

    return _within(_extents("minmax_scale", x).map_batches(stretch, pl.Float64, is_elementwise=True), partition_by)


def zscore(x: str | pl.Expr, partition_by: Partition = None) -> pl.Expr:
    """(x − mean) / population deviation. A constant column gives 0; null and NaN give null."""
    # Positions from 0 to 1 have the same z-scores, with no offset to cancel and no square to overflow.
    positions = _extents("zscore", x).map_batches(lambda extents: _boxed(_locate(extents)), _BOX, is_elementwise=True)
    moments = positions.struct.with_fields(mean=_VALUE.mean(), deviation=_VALUE.std(ddof=0))
    return _within(moments.map_batches(_standardise, pl.Float64, is_elementwise=True), partition_by)


def _boxed(values: pl.Series) -> pl.Series:
    """A struct can take the value's statistics beside it. Polars would compute a bare value again for each mention."""
    return values.to_frame("value").to_struct()


def _extents(function: str, x: str | pl.Expr) -> pl.Expr:
    values = map_column(function, x, lambda batch: _boxed(finite_numbers(batch)), _BOX)
    return values.struct.with_fields(low=_VALUE.min(), high=_VALUE.max())


def _locate(extents: pl.Series) -> pl.Series:
    """Where each value lies between the least and the greatest, from 0 to 1; 0 in a constant column."""
    value, low, high = _fields(extents)
    if np.fmax.reduce(high, initial=0) > 1e300 or np.fmin.reduce(low, initial=0) < -1e300:
        # Halving keeps a span wider than the largest float finite.
        shrink = np.where(high / 2 - low / 2 > 1e300, 0.5, 1.0)
        value, low, high = value * shrink, low * shrink, high * shrink
    return _in_units(value - low, high - low)


def _standardise(moments: pl.Series) -> pl.Series:
    value, mean, deviation = _fields(moments)
    return _in_units(value - mean, deviation)


def _in_units(offset: np.ndarray, unit: np.ndarray) -> pl.Series:
    return pl.Series(np.divide(offset, unit, out=offset, where=unit != 0), nan_to_null=True)


def _fields(struct: pl.Series) -> list[np.ndarray]:
    return [field.to_numpy() for field in struct.struct.unnest()]


def _within(scaled: pl.Expr, partition_by: Partition) -> pl.Expr:
    return scaled if partition_by is None else scaled.over(partition_by)

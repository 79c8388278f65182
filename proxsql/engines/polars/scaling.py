"""Scaling a column; the twin of sql/scaling.sql."""

from collections.abc import Sequence
from math import isfinite
from typing import TypeAlias

import numpy as np
import polars as pl

from proxsql.engines.polars.values import finite_numbers, map_column, ratio
from proxsql.errors import ProxsqlError, blame

__all__ = ["minmax_scale", "zscore"]

Partition: TypeAlias = str | pl.Expr | Sequence[str | pl.Expr] | None

_VALUE = pl.field("value")


def minmax_scale(
    x: str | pl.Expr, lo: float | None = 0, hi: float | None = 1, partition_by: Partition = None
) -> pl.Expr:
    """Map the least value to lo and the greatest to hi. A constant column gives lo; null and NaN give null."""
    lo, hi = 0.0 if lo is None else float(lo), 1.0 if hi is None else float(hi)
    if not (isfinite(lo) and isfinite(hi) and lo <= hi):
        with blame("minmax_scale"):
            raise ProxsqlError(f"lo and hi must be finite with lo <= hi, got {lo} and {hi}")
    shares = _within(_position("minmax_scale", x), partition_by)
    return shares.map_batches(
        lambda share: (share * hi + (1 - share) * lo).clip(lo, hi), pl.Float64, is_elementwise=True
    )


def zscore(x: str | pl.Expr, partition_by: Partition = None) -> pl.Expr:
    """(x − mean) / population deviation. A constant column gives 0; null and NaN give null."""
    # Positions from 0 to 1 have the same z-scores, with no offset to cancel and no square to overflow.
    moments = _beside(_position("zscore", x), mean=_VALUE.mean(), deviation=_VALUE.std(ddof=0))
    return _within(moments.map_batches(_standardise, pl.Float64, is_elementwise=True), partition_by)


def _position(function: str, x: str | pl.Expr) -> pl.Expr:
    """Where x lies between the least and greatest value, from 0 to 1; 0 in a constant column."""
    extents = _beside(map_column(function, x, finite_numbers, pl.Float64()), low=_VALUE.min(), high=_VALUE.max())
    return extents.map_batches(_locate, pl.Float64, is_elementwise=True)


def _beside(values: pl.Expr, **statistics: pl.Expr) -> pl.Expr:
    """A struct of the value and its statistics. Polars would compute the value again for each mention of it."""
    boxed = values.map_batches(
        lambda batch: batch.to_frame("value").to_struct(), pl.Struct({"value": pl.Float64}), is_elementwise=True
    )
    return boxed.struct.with_fields(**statistics)


def _locate(extents: pl.Series) -> pl.Series:
    value, low, high = _fields(extents)
    # Halving keeps a span wider than the largest float finite.
    shrink = np.where(high / 2 - low / 2 > 1e300, 0.5, 1.0)
    return _in_units(value * shrink - low * shrink, high * shrink - low * shrink)


def _standardise(moments: pl.Series) -> pl.Series:
    value, mean, deviation = _fields(moments)
    return _in_units(value - mean, deviation)


def _in_units(offset: np.ndarray, unit: np.ndarray) -> pl.Series:
    return ratio(offset, np.where(unit == 0, 1.0, unit))


def _fields(struct: pl.Series) -> list[np.ndarray]:
    return [field.to_numpy() for field in struct.struct.unnest()]


def _within(scaled: pl.Expr, partition_by: Partition) -> pl.Expr:
    return scaled if partition_by is None else scaled.over(partition_by)

"""How the attribute helpers read single values: what is missing, what is a number, and how one is shown."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from proxsql.columns.words import shown
from proxsql.errors import ProxsqlError, blame


def _column(function: str, argument: str | pl.Expr) -> pl.Expr:
    if isinstance(argument, str):
        return pl.col(argument)
    if isinstance(argument, pl.Expr):
        return argument
    with blame(function):
        raise ProxsqlError(f"{argument!r} is not a column name or an expression; write a constant as pl.lit(...)")


def map_column(
    function: str,
    argument: str | pl.Expr,
    compute: Callable[[pl.Series], pl.Series],
    dtype: pl.DataType,
    *,
    is_elementwise: bool = True,
) -> pl.Expr:
    """Apply `compute` to a column's batches; native expressions cannot raise an error that names a value."""
    return _column(function, argument).map_batches(blame(function)(compute), dtype, is_elementwise=is_elementwise)


def map_distinct(values: pl.Series, read: Callable[[Any], object], dtype: pl.DataType) -> pl.Series:
    """Call `read` once for each distinct value that is not missing."""
    if values.dtype.is_nested():
        raise ProxsqlError(f"needs single values, got {values.dtype}")
    values = values.cast(pl.String) if is_text(values) else values
    every = values.unique(maintain_order=True).drop_nulls()
    distinct = without_missing(every).drop_nulls()
    if distinct.is_empty():
        return pl.Series(values.name, dtype=dtype).extend_constant(None, len(values))
    # A Float32 0.1 goes through text so that it stays 0.1.
    shortest = distinct.cast(pl.String).cast(pl.Float64) if distinct.dtype == pl.Float32 else distinct
    readings = pl.Series([read(value) for value in shortest], dtype=dtype)
    if readings.equals(every, check_dtypes=True):
        return values
    return values.replace_strict(distinct, readings, default=None, return_dtype=dtype)


def is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def without_missing(values: pl.Series) -> pl.Series:
    """Blank text and NaN become null; every kind of text becomes String."""
    if is_text(values):
        text = values.cast(pl.String)
        return text.set(text.str.strip_chars().eq_missing(""), None)
    return values.fill_nan(None) if values.dtype.is_float() else values


def refuse_infinite(values: pl.Series, numbers: pl.Series) -> None:
    if numbers.dtype.is_float() and (infinite := numbers.is_infinite()).any():
        raise ProxsqlError(f"{shown(values.filter(infinite)[0])} is infinite")


def finite_numbers(values: pl.Series) -> pl.Series:
    """Float64, with null for what is missing."""
    if values.dtype.is_float() and values.is_finite().all():
        return values.cast(pl.Float64)
    values = without_missing(values)
    if is_text(values):
        numbers = values.str.strip_chars().cast(pl.Float64, strict=False)
    elif values.dtype.is_numeric() or values.dtype == pl.Boolean:
        numbers = values.cast(pl.Float64)
    else:
        numbers = pl.Series(values.name, dtype=pl.Float64).extend_constant(None, len(values))
    if numbers.null_count() > values.null_count():
        unreadable = values.filter(numbers.is_null() & values.is_not_null())
        raise ProxsqlError(f"{shown(unreadable.head(1).to_list()[0])} is not a number")
    refuse_infinite(values, numbers)
    return numbers.fill_nan(None)


def ratio(part: np.ndarray, whole: np.ndarray) -> pl.Series:
    """Null for 0/0. Polars would divide by a lone value through its reciprocal, which rounds twice."""
    with np.errstate(invalid="ignore"):
        return pl.Series(part / whole, nan_to_null=True)

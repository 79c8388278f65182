"""The ways to name a vector in Polars, each turned into one expression."""

import numbers
import reprlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import polars as pl

from proxsql.errors import ProxsqlError

IntoVector: TypeAlias = str | pl.Expr | Sequence[Any] | np.ndarray | pl.Series


def is_written_out(argument: object) -> TypeGuard[Sequence[str | pl.Expr]]:
    """Whether this is a list of columns."""
    is_list = isinstance(argument, list | tuple)
    return is_list and bool(argument) and all(isinstance(item, str | pl.Expr) for item in argument)  # type: ignore[attr-defined]


def names_columns(argument: object) -> bool:
    return isinstance(argument, str | pl.Expr) or is_written_out(argument)


def vector(argument: IntoVector) -> pl.Expr:
    """One expression for a vector column, several plain columns (a struct), or a literal vector (one List row)."""
    if isinstance(argument, str):
        argument = pl.col(argument)
    if isinstance(argument, pl.Expr):
        return _side_by_side([argument]) if argument.meta.has_multiple_outputs() else argument
    if is_written_out(argument):
        return _side_by_side([pl.col(item) if isinstance(item, str) else item for item in argument])
    return pl.lit(literal(argument).implode()).first()


def _side_by_side(columns: list[pl.Expr]) -> pl.Expr:
    names: set[str] = set()
    fields = []
    for position, column in enumerate(columns):
        name = None if column.meta.has_multiple_outputs() else column.meta.output_name(raise_if_undetermined=False)
        # [col("x"), col("x") ** 2] is a fair vector, but a struct refuses two fields of one name.
        fields.append(column.alias(f"{name}_{position}") if name in names else column)
        if name is not None:
            names.add(name)
    return pl.struct(fields).pipe_with_dtype(_unwrap_lone_vector)


def _unwrap_lone_vector(struct: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Only the schema tells whether a selector, or `pl.struct(selector)`, already is one vector column."""
    if isinstance(dtype, pl.Struct) and len(dtype.fields) == 1 and dtype.fields[0].dtype.is_nested():
        return struct.struct[0]
    return struct


def literal(values: object) -> pl.Series:
    """The elements of a literal vector, or the rows of a literal matrix."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series("literal", values)
    if isinstance(values, pl.Series):
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values.alias("literal")
        return literal(values.to_list())
    if isinstance(values, list | tuple | range) or (isinstance(values, np.ndarray) and values.ndim > 0):
        items = list(values)
        if items and all(isinstance(item, list | tuple | np.ndarray | pl.Series) for item in items):
            rows = [literal(item).implode().to_frame() for item in items]
            return pl.concat(rows, how="vertical_relaxed").to_series()
        if all(item is None or isinstance(item, numbers.Real | Decimal | np.bool_) for item in items):
            return _numbers(items)
    raise ProxsqlError(
        f"{reprlib.repr(values)} is not a vector; give a column, an expression, a list of columns, a selector, "
        "or a list of numbers (write a list of labels as pl.lit([...]))"
    )


def _numbers(items: list[Any]) -> pl.Series:
    known = [item for item in items if item is not None]
    convert: Any = float
    if known and all(isinstance(item, bool | np.bool_) for item in known):
        convert = bool
    elif known and all(isinstance(item, numbers.Integral) and abs(int(item)) < 2**63 for item in known):
        convert = int
    return pl.Series("literal", [None if item is None else convert(item) for item in items], dtype=convert)

"""Binary attributes; the twin of sql/binary.sql."""

from collections.abc import Callable

import numpy as np
import polars as pl

from proxsql.columns.words import folded, shown, truth
from proxsql.engines.polars.arguments import IntoVector
from proxsql.engines.polars.positions import Positions, map_positions
from proxsql.engines.polars.values import map_column, map_distinct, ratio
from proxsql.errors import ProxsqlError

__all__ = [
    "as_binary",
    "asymmetric_binary_dist",
    "asymmetric_binary_sim",
    "contingency",
    "symmetric_binary_dist",
    "symmetric_binary_sim",
]


def as_binary(x: str | pl.Expr) -> pl.Expr:
    """True or false from 1/0, true/false, yes/no, positive/negative and their short forms; null if missing."""
    return map_column("as_binary", x, _booleans, pl.Boolean())


def contingency(a: IntoVector, b: IntoVector) -> pl.Expr:
    """A struct q, r, s, t: how many attributes are present in both, only in a, only in b, and in neither."""

    def table(positions: Positions) -> pl.Series:
        return pl.DataFrame(dict(zip("qrst", _counts(positions), strict=True))).cast(pl.Int64).to_struct()

    return map_positions("contingency", [a, b], table, pl.Struct(dict.fromkeys("qrst", pl.Int64)))


def symmetric_binary_dist(a: IntoVector, b: IntoVector) -> pl.Expr:
    """(r + s) / (q + r + s + t)."""
    return _coefficient("symmetric_binary_dist", a, b, lambda q, r, s, t: ratio(r + s, q + r + s + t))


def symmetric_binary_sim(a: IntoVector, b: IntoVector) -> pl.Expr:
    """(q + t) / (q + r + s + t)."""
    return _coefficient("symmetric_binary_sim", a, b, lambda q, r, s, t: ratio(q + t, q + r + s + t))


def asymmetric_binary_dist(a: IntoVector, b: IntoVector) -> pl.Expr:
    """(r + s) / (q + r + s), and 0 for two all-absent rows."""
    return _coefficient("asymmetric_binary_dist", a, b, lambda q, r, s, t: _asymmetric(r + s, q + r + s, t, 0))


def asymmetric_binary_sim(a: IntoVector, b: IntoVector) -> pl.Expr:
    """q / (q + r + s), and 1 for two all-absent rows."""
    return _coefficient("asymmetric_binary_sim", a, b, lambda q, r, s, t: _asymmetric(q, q + r + s, t, 1))


def _coefficient(function: str, a: IntoVector, b: IntoVector, formula: Callable[..., pl.Series]) -> pl.Expr:
    return map_positions(function, [a, b], lambda positions: formula(*_counts(positions)), pl.Float64())


def _asymmetric(part: np.ndarray, present: np.ndarray, absent: np.ndarray, all_absent: float) -> pl.Series:
    return ratio(part, present).set(pl.Series((present == 0) & (absent > 0)), all_absent)


def _counts(positions: Positions) -> np.ndarray:
    """The rows q, r, s, t."""
    return positions.counts(lambda x, y: 2 * (~_booleans(x)).cast(pl.UInt8) + (~_booleans(y)).cast(pl.UInt8), 4)


def _booleans(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.Boolean else map_distinct(values, _boolean, pl.Boolean())


def _boolean(value: object) -> bool:
    if value in (0, 1):
        return value == 1
    if (meaning := truth(folded(value))) is None:
        raise ProxsqlError(f"{shown(value)} is not binary; use 1/0, true/false, yes/no or positive/negative")
    return meaning

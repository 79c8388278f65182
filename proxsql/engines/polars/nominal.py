"""Nominal attributes; the twin of sql/nominal.sql."""

from functools import partial

import numpy as np
import polars as pl

from proxsql.columns.spelling import fold, refuse_meaningful_case
from proxsql.columns.words import shown
from proxsql.engines.polars.arguments import IntoVector
from proxsql.engines.polars.positions import Positions, map_positions
from proxsql.engines.polars.values import is_text, map_distinct, ratio, refuse_infinite, without_missing
from proxsql.errors import ProxsqlError

__all__ = ["nominal_dist", "nominal_sim"]

_REMEDY = "use hamming_dist to compare them as they are, or put them in one case"


def nominal_dist(a: IntoVector, b: IntoVector, w: IntoVector | None = None) -> pl.Expr:
    """The weighted share of compared attributes whose labels differ. Null, NaN and blank labels are skipped."""
    return _share("nominal_dist", a, b, w, matching=False)


def nominal_sim(a: IntoVector, b: IntoVector, w: IntoVector | None = None) -> pl.Expr:
    """The weighted share of compared attributes whose labels match. Null, NaN and blank labels are skipped."""
    return _share("nominal_sim", a, b, w, matching=True)


def _share(function: str, a: IntoVector, b: IntoVector, w: IntoVector | None, *, matching: bool) -> pl.Expr:
    arguments, share = ([a, b], _counted_share) if w is None else ([a, b, w], _weighted_share)
    return map_positions(function, arguments, partial(share, matching=matching), pl.Float64())


def _counted_share(positions: Positions, *, matching: bool) -> pl.Series:
    differing, alike = positions.counts(_matches, 2)
    return ratio(alike if matching else differing, alike + differing)


def _weighted_share(positions: Positions, *, matching: bool) -> pl.Series:
    # The second row of each sum is shrunk by a power of two, which is exact, in case the first overflows.
    part, whole = np.zeros((2, 2, positions.height))
    for x, y, w in positions.blocks():
        weights, matches = _checked_weights(w), _matches(x, y)
        for sums, counted in (part, matches.eq_missing(matching)), (whole, matches.is_not_null()):
            terms = counted.to_numpy() * weights
            with np.errstate(over="ignore"):
                sums[0] += np.bincount(positions.rows, terms, positions.height)
            sums[1] += np.bincount(positions.rows, terms * 2.0**-64, positions.height)
    overflowed = np.isinf(whole[0])
    return ratio(np.where(overflowed, part[1], part[0]), np.where(overflowed, whole[1], whole[0]))


def _checked_weights(weights: pl.Series) -> np.ndarray:
    valid = (weights.is_finite() & (weights >= 0)).fill_null(False)
    if not valid.all():
        raise ProxsqlError(f"weights must be finite and non-negative, got {shown(weights.filter(~valid)[0])}")
    return weights.to_numpy()


def _matches(x: pl.Series, y: pl.Series) -> pl.Series:
    """Null where either label is missing."""
    if is_text(x) and is_text(y):
        return _spelt_alike(x.cast(pl.String), y.cast(pl.String))
    refuse_infinite(x, x)
    refuse_infinite(y, y)
    x, y = without_missing(x), without_missing(y)
    compared = x.is_not_null() & y.is_not_null()
    if not compared.any():
        return compared.clear(len(compared))
    if is_text(x) != is_text(y):
        first, second = shown(x.filter(compared)[0]), shown(y.filter(compared)[0])
        raise ProxsqlError(f"cannot compare {first} with {second}; cast both to one type")
    if x.dtype.is_float() or y.dtype.is_float():
        x, y = x.cast(pl.Float64), y.cast(pl.Float64)
    return x == y


def _spelt_alike(x: pl.Series, y: pl.Series) -> pl.Series:
    first, second = (map_distinct(side, lambda text: fold(text) or None, pl.String()) for side in (x, y))
    alike = first == second
    for spellings in pl.DataFrame({"x": x, "y": y}).filter(alike & (x != y)).unique(maintain_order=True).iter_rows():
        refuse_meaningful_case(spellings, _REMEDY)
    return alike

"""Ordinal attributes; the twin of sql/ordinal.sql."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from proxsql.columns.words import Levels, items, listed, number
from proxsql.engines.polars.values import finite_numbers, map_column, map_distinct
from proxsql.errors import ProxsqlError, blame

__all__ = ["discretize", "ordinal_dist", "ordinal_rank", "ordinal_sim", "ordinal_z"]

Ordered: TypeAlias = Sequence[Any] | np.ndarray | pl.Series


def ordinal_rank(x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """The position of x among the levels, from 1. Text matches exactly, or else in any case with spaces trimmed."""
    return _ranks("ordinal_rank", x, levels)


def ordinal_z(x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """(rank − 1) / (M − 1) over M levels, and 0 when M is 1."""
    with blame("ordinal_z"):
        rank, steps = Levels(levels).rank, _steps(levels)
    share = partial(map_distinct, read=lambda value: (rank(value) - 1) / steps, dtype=pl.Float64())
    return map_column("ordinal_z", x, share, pl.Float64())


def ordinal_dist(x: str | pl.Expr, y: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """|z(x) − z(y)|."""
    return _in_steps(_gap("ordinal_dist", x, y, levels), levels)


def ordinal_sim(x: str | pl.Expr, y: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """1 − |z(x) − z(y)|."""
    return _in_steps(-_gap("ordinal_sim", x, y, levels) + _steps(levels), levels)


def discretize(x: str | pl.Expr, edges: Ordered) -> pl.Expr:
    """The rank of x's bin. The edges include both ends, and an inner edge belongs to the upper bin."""
    with blame("discretize"):
        bounds = _checked_edges(edges)

    def bins(values: pl.Series) -> pl.Series:
        numbers = finite_numbers(values)
        if len(outside := numbers.filter((numbers < bounds[0]) | (numbers > bounds[-1]))):
            raise ProxsqlError(f"{outside[0]} is outside the edges, {bounds[0]} to {bounds[-1]}")
        ranks = np.searchsorted(bounds[:-1], numbers.to_numpy(), side="right")
        return pl.Series(ranks, dtype=pl.Int64).set(numbers.is_null(), None)

    return map_column("discretize", x, bins, pl.Int64())


def _ranks(function: str, x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    with blame(function):
        rank = Levels(levels).rank
    return map_column(function, x, lambda values: map_distinct(values, rank, pl.Int64()), pl.Int64())


def _gap(function: str, x: str | pl.Expr, y: str | pl.Expr, levels: Ordered) -> pl.Expr:
    return (_ranks(function, x, levels) - _ranks(function, y, levels)).abs()


def _steps(levels: Ordered) -> int:
    return max(len(levels) - 1, 1)


def _in_steps(count: pl.Expr, levels: Ordered) -> pl.Expr:
    """count / steps, by look-up: Polars divides by a constant through its reciprocal, which rounds twice."""
    steps = _steps(levels)
    return count.replace_strict({step: step / steps for step in range(steps + 1)}, return_dtype=pl.Float64)


def _checked_edges(edges: Ordered) -> list[float]:
    declared = items(edges)
    if len(declared) < 2:
        raise ProxsqlError("edges must be a list of at least two numbers")
    bounds = [number(edge) for edge in declared]
    if not all(lower < upper for lower, upper in pairwise(bounds)):
        raise ProxsqlError(f"edges must be increasing numbers, got {listed(declared)}")
    return bounds

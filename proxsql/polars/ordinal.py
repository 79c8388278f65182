"""Ordinal attributes; the twin of sql/ordinal.sql."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from math import nan
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from proxsql.errors import ProxsqlError, blame
from proxsql.polars.binary import truth
from proxsql.polars.values import as_text, finite_numbers, folded, map_column, map_distinct, shown

__all__ = ["discretize", "ordinal_dist", "ordinal_rank", "ordinal_sim", "ordinal_z"]

Ordered: TypeAlias = Sequence[Any] | np.ndarray | pl.Series


def ordinal_rank(x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """The position of x among the levels, from 1. Text matches exactly, or else in any case with spaces trimmed."""
    return _ranks("ordinal_rank", x, levels)


def ordinal_z(x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    """(rank − 1) / (M − 1) over M levels, and 0 when M is 1."""
    return _in_steps(_ranks("ordinal_z", x, levels) - 1, levels)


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


class Levels:
    """Declared levels, and the rules by which a value finds its own."""

    def __init__(self, levels: Ordered) -> None:
        self._levels = _items(levels)
        if not self._levels:
            raise ProxsqlError("levels must be a non-empty list")
        if any(level is None or level != level or not folded(level) for level in self._levels):
            raise ProxsqlError(f"levels must not be missing or blank, got {_listed(self._levels)}")
        if len(set(self._levels)) < len(self._levels):
            raise ProxsqlError(f"levels must not repeat, got {_listed(self._levels)}")
        self._exact = {as_text(level): rank for rank, level in enumerate(self._levels, 1)}

    def ranks(self, values: pl.Series) -> pl.Series:
        return map_distinct(values, self._rank, pl.Int64())

    def _rank(self, value: object) -> int:
        if exact := self._exact.get(as_text(value)):
            return exact
        matches = [level for level in self._levels if _reads_as(value, level)]
        if not matches:
            raise ProxsqlError(f"unknown level {shown(value)}; the levels are {_listed(self._levels)}")
        if len(matches) > 1:
            raise ProxsqlError(f"{shown(value)} is ambiguous; it matches the levels {_listed(matches)}")
        return self._levels.index(matches[0]) + 1


def _reads_as(value: object, level: object) -> bool:
    """The loose match. Numbers and truths serve a column whose type a CSV reader chose: 01 as 1, Yes as true."""
    word, level_word = folded(value), folded(level)
    if isinstance(value, bool) or isinstance(level, bool):
        return truth(word) == truth(level_word)
    if isinstance(value, str) and isinstance(level, str):
        return word == level_word
    return word == level_word or _number(word) == _number(level_word)


def _ranks(function: str, x: str | pl.Expr, levels: Ordered) -> pl.Expr:
    with blame(function):
        return map_column(function, x, Levels(levels).ranks, pl.Int64())


def _gap(function: str, x: str | pl.Expr, y: str | pl.Expr, levels: Ordered) -> pl.Expr:
    return (_ranks(function, x, levels) - _ranks(function, y, levels)).abs()


def _steps(levels: Ordered) -> int:
    return max(len(levels) - 1, 1)


def _in_steps(count: pl.Expr, levels: Ordered) -> pl.Expr:
    """count / steps, by look-up: Polars divides by a constant through its reciprocal, which rounds twice."""
    steps = _steps(levels)
    return count.replace_strict({step: step / steps for step in range(steps + 1)}, return_dtype=pl.Float64)


def _checked_edges(edges: Ordered) -> list[float]:
    declared = _items(edges)
    if len(declared) < 2:
        raise ProxsqlError("edges must be a list of at least two numbers")
    bounds = [_number(edge) for edge in declared]
    if not all(lower < upper for lower, upper in pairwise(bounds)):
        raise ProxsqlError(f"edges must be increasing numbers, got {_listed(declared)}")
    return bounds


def _items(declared: object) -> list[Any]:
    """Plain Python values; none for what is not an ordered collection."""
    if isinstance(declared, str) or not isinstance(declared, Sequence | np.ndarray | pl.Series):
        return []
    return [item.item() if isinstance(item, np.generic) else item for item in declared]


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(value)
    return nan


def _listed(items: list[Any]) -> str:
    return f"[{', '.join(map(shown, items))}]"

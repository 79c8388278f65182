"""Screens: quick views of a space's rows that propose pairs, or approximate whole blocks of distances."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from proxsql.compiler.addresses import Record, layout
from proxsql.compiler.simd import tiles
from proxsql.maths.model import Fold
from proxsql.rows.comparison import Comparison, Form, Rows
from proxsql.rows.slow_path import FLOOR
from proxsql.runtime.workers import Workers
from proxsql.search.embedding import Embedding, lengths_of

# `item_bytes` is the rows' in memory and `lane_bytes` the tile's: float32 rows are widened as they are packed.
# An `exact` screen works on counts, so its values are the distances to the last bit.
SCREEN = layout(
    "tile box limit width left_bytes right_bytes lane_bytes left right w c exact count_bound", "p floor total slack"
)
_SHORTLIST_FROM_WIDTH = 6
_SAMPLE = 64


@dataclass(frozen=True)
class Screen:
    """A tile kernel and the rows that it reads, with their sizes if it needs them. The default proposes every pair."""

    rows: list[np.ndarray] = field(default_factory=list)
    sizes: list[np.ndarray] | None = None
    fields: dict[str, Any] = field(default_factory=dict)

    def record(self) -> Record:
        if not self.rows:
            return Record(SCREEN, **self.fields)
        left, right = self.rows[0], self.rows[-1]
        lanes = {
            "left_bytes": left.itemsize,
            "right_bytes": right.itemsize,
            "lane_bytes": 4 if left.dtype == np.int32 else 8,
        }
        return Record(SCREEN, left=left, right=right, width=left.shape[1], **lanes, **self.fields)


def norm_power(comparison: Comparison) -> float | None:
    """The p of the norm that the distance grows with, if that holds for this data."""
    norm = comparison.measure.norm
    if norm is None or comparison.gaps:
        return None
    if (norm.embed or norm.unit) and not Embedding.is_possible(comparison):
        return None
    return norm.p or comparison.p


def _each(comparison: Comparison, take: Callable[[Rows], Any]) -> list[Any]:
    return [take(side) for side in comparison.sides]


def _exact_screen(comparison: Comparison) -> Screen:
    """Tiles of the distances themselves."""
    measure = comparison.measure
    if comparison.form == Form.BITS:
        fields: dict[str, Any] = {
            "tile": tiles.bits_tile(measure),
            "total": comparison.width,
            "count_bound": measure.count_bound,
            "exact": True,
        }
        return Screen(_each(comparison, lambda side: side.values), _each(comparison, lambda side: side.sizes), fields)
    if comparison.form != Form.DENSE or not isinstance(measure.maths, Fold) or comparison.flip:
        return Screen()
    skipping = comparison.gaps and measure.prepare is None  # a prepared row with a gap gives NaN, and is compared alone
    tile = tiles.distance_tile(measure, comparison.p, comparison.weights is not None, skipping)
    fields = {
        "tile": tile,
        "w": comparison.weights,
        "c": comparison.coefficients,
        "p": comparison.p,
        "floor": comparison.floor,
    }
    return Screen(_each(comparison, lambda side: side.ready), None, fields | {"total": comparison.total_weight})


def matrix_screen(comparison: Comparison, workers: Workers) -> Screen:
    norm = comparison.measure.norm
    if comparison.counts_compared:
        return Screen()
    if comparison.form != Form.DENSE or norm_power(comparison) is None or norm is None or norm.from_square is None:
        return _exact_screen(comparison)
    embedding = Embedding(comparison)
    points = [embedding.points(side, workers) for side in comparison.sides]
    # Between unit rows the error is absolute and tiny. Otherwise a gap far below the rows' size has lost digits.
    floor = 0.0 if norm.unit else max((1e10 * embedding.drift(lengths_of(points))) ** 2, FLOOR)
    return Screen(
        points, None, {"tile": tiles.distance_tile(comparison.measure, 2, False, False, True), "floor": floor}
    )


def points_screen(comparison: Comparison, workers: Workers) -> Screen:
    """Tiles of a norm's power, which can be abandoned early and which a tree can bound."""
    norm, p = comparison.measure.norm, norm_power(comparison)
    assert norm is not None and p is not None
    points, weights, slack = _each(comparison, lambda side: side.ready), comparison.weights, 0.0
    if norm.embed or norm.unit:
        embedding = Embedding(comparison)
        points, weights = [embedding.points(side, workers) for side in comparison.sides], None
        slack = embedding.slack(lengths_of(points))
    fields = {"tile": tiles.power_tile(p, weights is not None), "limit": tiles.limit_kernel(comparison.measure, p)}
    return Screen(points, None, fields | {"w": weights, "p": p, "slack": slack})


def _shortlist_screen(comparison: Comparison, workers: Workers) -> Screen | None:
    """Integer dot products of rows rounded to 16 bits, which bound the true ones; None if the bounds are too loose."""
    embedding = Embedding(comparison, centred=comparison.measure.norm is not None)
    # Each rounded row is within `drift` of its direction, and the products of integers are exact.
    drift = 0.5 * math.sqrt(embedding.width) / tiles.QUANTUM
    error = 2 * drift + drift**2 + 1e-9
    fields = {"tile": tiles.shortlist_tile(comparison.measure), "floor": error}
    if comparison.measure.norm is not None:
        sample = embedding.sample(_SAMPLE)
        lengths = np.linalg.norm(sample, axis=1)
        apart = lengths[:, None] ** 2 + lengths**2 - 2 * np.einsum("ik,jk->ij", sample, sample)
        if np.mean(apart < 4 * error * np.outer(lengths, lengths)) > 0.02 + 1 / max(len(sample), 1):
            return None
    rows, lengths_by_side = zip(*(embedding.quantised(side, workers) for side in comparison.sides), strict=True)
    if comparison.measure.norm is not None:
        fields |= {"limit": tiles.limit_kernel(comparison.measure, 2), "slack": embedding.slack(lengths_by_side)}
    return Screen(list(rows), list(lengths_by_side), fields)


def _single_screen(comparison: Comparison, p: float) -> Screen | None:
    """Lower bounds on a norm from float32 rows; None if rounding them would blur rows that are apart."""
    rows = _each(comparison, lambda side: side.ready)
    largest = 1.0 if comparison.measure.prepare else comparison.magnitudes[1]  # the only prepared rows here are shares
    if largest > 1e30:
        return None
    slack = 0.0
    if any(each.dtype != np.float32 for each in rows):
        slack = (2.0**-23 * largest + 2.0**-148) * comparison.width ** (1 / p)
        sample = rows[-1][:: 1 + len(rows[-1]) // _SAMPLE]
        apart = abs(sample[1:] - sample[:-1]).max(axis=1, initial=0)
        if (apart[apart > 0] < 100 * slack).any():
            return None
    fields = {"tile": tiles.single_tile(p), "limit": tiles.limit_kernel(comparison.measure, p), "p": p, "slack": slack}
    shrink = 1 - (comparison.width + 2) * 2.0**-23
    return Screen(
        [each.astype(np.float32, copy=False).view(np.int32) for each in rows], None, fields | {"floor": shrink}
    )


def join_screen(comparison: Comparison, workers: Workers) -> Screen:
    """The quickest screen for searching block by block."""
    p = norm_power(comparison)
    has_dots = p == 2 or (comparison.measure.from_dot is not None and not comparison.gaps)
    is_wide = comparison.form == Form.DENSE and comparison.width >= _SHORTLIST_FROM_WIDTH
    if (
        is_wide
        and has_dots
        and Embedding.is_possible(comparison)
        and (screen := _shortlist_screen(comparison, workers))
    ):
        return screen
    if is_wide and p in (1, math.inf) and comparison.weights is None and (screen := _single_screen(comparison, p)):
        return screen
    if comparison.form == Form.DENSE and p is not None:
        return points_screen(comparison, workers)
    return _exact_screen(comparison)

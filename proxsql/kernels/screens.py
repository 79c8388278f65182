"""Screens: quick views of a space's rows that propose pairs, or approximate whole blocks of distances."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from proxsql.kernels.careful import FLOOR
from proxsql.kernels.embedding import Embedding, lengths_of
from proxsql.kernels.memory import Record, layout
from proxsql.kernels.simd import tiles
from proxsql.kernels.space import Form, Rows, Space
from proxsql.kernels.work import Work
from proxsql.measures.model import Fold

# `item_bytes` is the rows' in memory and `lane_bytes` the tile's: float32 rows are widened as they are packed.
# An `exact` screen works on counts, so its values are the distances to the last bit.
SCREEN = layout("tile box limit width item_bytes lane_bytes left right w c exact count_bound", "p floor total slack")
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
        lanes = {"item_bytes": left.itemsize, "lane_bytes": 4 if left.dtype == np.int32 else 8}
        return Record(SCREEN, left=left, right=right, width=left.shape[1], **lanes, **self.fields)


def norm_power(space: Space) -> float | None:
    """The p of the norm that the distance grows with, if that holds for this data."""
    norm = space.measure.norm
    if norm is None or space.gaps:
        return None
    if (norm.embed or norm.unit) and not Embedding.is_possible(space):
        return None
    return norm.p or space.p


def _each(space: Space, take: Callable[[Rows], Any]) -> list[Any]:
    return [take(side) for side in space.sides]


def _exact_screen(space: Space) -> Screen:
    """Tiles of the distances themselves."""
    measure = space.measure
    if space.form == Form.BITS:
        fields: dict[str, Any] = {
            "tile": tiles.bits_tile(measure),
            "total": space.width,
            "count_bound": measure.count_bound,
            "exact": True,
        }
        return Screen(_each(space, lambda side: side.values), _each(space, lambda side: side.sizes), fields)
    if space.form != Form.DENSE or not isinstance(measure.maths, Fold) or space.flip:
        return Screen()
    skipping = space.gaps and measure.prepare is None  # a prepared row with a gap gives NaN, and is compared alone
    tile = tiles.distance_tile(measure, space.p, space.weights is not None, skipping)
    fields = {"tile": tile, "w": space.weights, "c": space.coefficients, "p": space.p, "floor": space.floor}
    return Screen(_each(space, lambda side: side.ready), None, fields | {"total": space.total_weight})


def matrix_screen(space: Space, work: Work) -> Screen:
    norm = space.measure.norm
    if space.form != Form.DENSE or norm_power(space) is None or norm is None or norm.from_square is None:
        return _exact_screen(space)
    embedding = Embedding(space)
    points = [embedding.points(side, work) for side in space.sides]
    # Between unit rows the error is absolute and tiny. Otherwise a gap far below the rows' size has lost digits.
    floor = 0.0 if norm.unit else max((1e10 * embedding.drift(lengths_of(points))) ** 2, FLOOR)
    return Screen(points, None, {"tile": tiles.distance_tile(space.measure, 2, False, False, True), "floor": floor})


def points_screen(space: Space, work: Work) -> Screen:
    """Tiles of a norm's power, which can be abandoned early and which a tree can bound."""
    norm, p = space.measure.norm, norm_power(space)
    assert norm is not None and p is not None
    points, weights, slack = _each(space, lambda side: side.ready), space.weights, 0.0
    if norm.embed or norm.unit:
        embedding = Embedding(space)
        points, weights = [embedding.points(side, work) for side in space.sides], None
        slack = embedding.slack(lengths_of(points))
    fields = {"tile": tiles.power_tile(p, weights is not None), "limit": tiles.limit_kernel(space.measure, p)}
    return Screen(points, None, fields | {"w": weights, "p": p, "slack": slack})


def _shortlist_screen(space: Space, work: Work) -> Screen | None:
    """Integer dot products of rows rounded to 16 bits, which bound the true ones; None if the bounds are too loose."""
    embedding = Embedding(space, centred=space.measure.norm is not None)
    # Each rounded row is within `drift` of its direction, and the products of integers are exact.
    drift = 0.5 * math.sqrt(embedding.width) / tiles.QUANTUM
    error = 2 * drift + drift**2 + 1e-9
    fields = {"tile": tiles.shortlist_tile(space.measure), "floor": error}
    if space.measure.norm is not None:
        sample = embedding.sample(_SAMPLE)
        lengths = np.linalg.norm(sample, axis=1)
        apart = lengths[:, None] ** 2 + lengths**2 - 2 * np.einsum("ik,jk->ij", sample, sample)
        if np.mean(apart < 4 * error * np.outer(lengths, lengths)) > 0.02 + 1 / max(len(sample), 1):
            return None
    rows, lengths_by_side = zip(*(embedding.quantised(side, work) for side in space.sides), strict=True)
    if space.measure.norm is not None:
        fields |= {"limit": tiles.limit_kernel(space.measure, 2), "slack": embedding.slack(lengths_by_side)}
    return Screen(list(rows), list(lengths_by_side), fields)


def _single_screen(space: Space, p: float) -> Screen | None:
    """Lower bounds on a norm from float32 rows; None if rounding them would blur rows that are apart."""
    rows = _each(space, lambda side: side.ready)
    largest = 1.0 if space.measure.prepare else space.magnitudes[1]  # the only prepared rows here are shares
    if largest > 1e30:
        return None
    slack = 0.0
    if rows[0].dtype != np.float32:
        slack = (2.0**-23 * largest + 2.0**-148) * space.width ** (1 / p)
        sample = rows[-1][:: 1 + len(rows[-1]) // _SAMPLE]
        apart = abs(sample[1:] - sample[:-1]).max(axis=1, initial=0)
        if (apart[apart > 0] < 100 * slack).any():
            return None
    fields = {"tile": tiles.single_tile(p), "limit": tiles.limit_kernel(space.measure, p), "p": p, "slack": slack}
    shrink = 1 - (space.width + 2) * 2.0**-23
    return Screen(
        [each.astype(np.float32, copy=False).view(np.int32) for each in rows], None, fields | {"floor": shrink}
    )


def join_screen(space: Space, work: Work) -> Screen:
    """The quickest screen for searching block by block."""
    p = norm_power(space)
    has_dots = p == 2 or (space.measure.from_dot is not None and not space.gaps)
    is_wide = space.form == Form.DENSE and space.width >= _SHORTLIST_FROM_WIDTH
    if is_wide and has_dots and Embedding.is_possible(space) and (screen := _shortlist_screen(space, work)):
        return screen
    if is_wide and p in (1, math.inf) and space.weights is None and (screen := _single_screen(space, p)):
        return screen
    if space.form == Form.DENSE and p is not None:
        return points_screen(space, work)
    return _exact_screen(space)

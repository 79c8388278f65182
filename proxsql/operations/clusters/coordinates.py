"""Rows as points between which the measure grows with a plain norm, sized so that their squares stay in range."""

import math
from typing import NamedTuple

import numpy as np

from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers
from proxsql.search.points import PointMap, norm_exponent
from proxsql.search.spatial import sort_spatially
from proxsql.search.tiling import Points

_EXPONENT = 440
_WIDEST_SPAN = 1e250  # of the magnitudes; past it the squares of small differences would vanish


class Coordinates(NamedTuple):
    points: np.ndarray
    p: float
    exponent: int  # the points were multiplied by 2 to this power

    def power(self, differences: np.ndarray) -> np.ndarray:
        """The norm of each row of differences, without its root."""
        if self.p == 2:
            return np.einsum("ij,ij->i", differences, differences)
        return abs(differences).sum(axis=1) if self.p == 1 else abs(differences).max(axis=1)


def power_of(comparison: Comparison) -> float | None:
    """The p of 1, 2 or ∞ for which `coordinates_of` works, if there is one."""
    smallest, largest = comparison.magnitudes
    if not Points.exist(comparison) or comparison.gaps or comparison.counts_compared:
        return None
    p = norm_exponent(comparison)
    return p if p in (1, 2, math.inf) and largest / _WIDEST_SPAN <= smallest else None


def coordinates_of(comparison: Comparison, workers: Workers) -> Coordinates:
    norm, p, weights = comparison.measure.norm, power_of(comparison), comparison.weights
    assert norm is not None and p is not None
    if norm.embed or norm.unit:
        points, weights = PointMap(comparison).points(comparison.left, workers), None
    else:
        points = comparison.left.ready.astype(np.float64)
    points[~comparison.left.usable] = 0.0
    exponent = _resize(points)
    if weights is not None:
        points *= weights ** (1 / p) * (weights > 0)
        exponent += _resize(points)
    return Coordinates(points, p, exponent)


def _resize(points: np.ndarray) -> int:
    exponent = _EXPONENT - math.frexp(max(points.max(initial=0), -points.min(initial=0)))[1]
    np.ldexp(points, exponent, out=points)
    return exponent


def spatial_order(points: np.ndarray, workers: Workers) -> np.ndarray:
    order = np.arange(len(points))
    sort_spatially(points, order, np.ones(points.shape[1]), workers)
    return order

"""Rows as points between which the measure grows with a plain norm, sized so that their squares stay in range."""

import math
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd.boxes import Valuing
from proxsql.maths.model import Measure
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import Slots
from proxsql.runtime.workers import Workers
from proxsql.search.box_tree import BoxTree
from proxsql.search.points import PointMap, norm_exponent
from proxsql.search.spatial import Runs
from proxsql.search.tiling import Points

_EXPONENT = 440
_WIDEST_SPAN = 1e250  # of the magnitudes; past it the squares of small differences would vanish


class Coordinates(NamedTuple):
    points: np.ndarray  # NaN for a gap
    p: float
    exponent: int  # the points were multiplied by 2 to this power
    shares: np.ndarray  # each axis's share of the weight
    least_share: float  # of what either of two rows knows, which the rule on gaps asks them to have in common
    gaps: bool

    def take(self, rows: np.ndarray) -> "Coordinates":
        return self._replace(points=self.points[rows])

    def power_between(self, rows: np.ndarray) -> np.ndarray:
        """The norm without its root, from each point to the one that `rows` gives for it."""
        gaps = abs(self.points - self.points[rows])
        if self.p == math.inf:
            return np.fmax.reduce(gaps, axis=1)
        if not self.gaps:
            return np.einsum("ij->i", gaps**self.p)
        with np.errstate(invalid="ignore"):
            return np.nansum(gaps**self.p, axis=1) / np.einsum("ij,j->i", gaps == gaps, self.shares)

    def bound_at(self, measure: Measure, radius: float) -> float:
        """A power that is generously above those of the pairs within a radius."""
        assert measure.norm is not None
        reach = measure.norm.reach(radius * 1.001 + 1e-12 * (measure.high < np.inf))
        with np.errstate(over="ignore"):
            return float(np.ldexp(reach, self.exponent) ** (2 if self.p == 2 else 1)) + 1e-300

    def plant(self, workers: Workers, slots: Slots | None = None) -> BoxTree:
        slots = slots or Slots.of(np.zeros(len(self.points), np.int64), 1)
        return BoxTree(self.points, Runs.of(self.points, slots, self.gaps).sorted(self.points, workers))

    def probe(self, tree: BoxTree, valuing: Valuing, **fields: np.ndarray) -> Record:
        """For rows that can stand for each other."""
        cover = self.least_share
        return tree.probe(
            valuing._replace(skipping=self.gaps), self.shares, own_cover=cover, their_cover=cover, **fields
        )


def power_of(comparison: Comparison) -> float | None:
    """The p of 1, 2 or ∞ for which `coordinates_of` works, if there is one."""
    smallest, largest = comparison.magnitudes
    if (
        not Points.exist(comparison)
        or comparison.counts_compared
        or (comparison.gaps and not Points.skip_gaps(comparison))
    ):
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
    exponent, shares = _resize(points), np.ones(points.shape[1]) if weights is None else weights
    if weights is not None:
        points *= weights ** (1 / p) * (weights > 0)
        exponent += _resize(points)
    least_share = (0.5 - 1e-12) * comparison.needs_cover
    return Coordinates(points, p, exponent, shares / shares.sum(), least_share, comparison.gaps)


def _resize(points: np.ndarray) -> int:
    exponent = _EXPONENT - math.frexp(np.fmax.reduce(abs(points), axis=None, initial=0))[1]
    np.ldexp(points, exponent, out=points)
    return exponent

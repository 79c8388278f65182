"""Two tables' rows with a measure, and `distance`: the one number that every join filters and ranks by."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from proxsql.compiler.addresses import Record, call_float, call_int, view
from proxsql.compiler.jit import inline, loop
from proxsql.maths.model import DEFAULT_P, Measure
from proxsql.rows.base import COUNT_SHIFT, LEFT_COVERS, RIGHT_COVERS, SCORER, Rows
from proxsql.rows.slow_path import FLOOR, TRAITS, traits_of

BOTH_COVER = RIGHT_COVERS | LEFT_COVERS


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two tables (or one, twice) and how to compare their rows."""

    measure: Measure
    left: Rows
    right: Rows
    p: float = DEFAULT_P
    weights: np.ndarray | None = None
    coefficients: np.ndarray | None = None
    skip: bool = False
    min_compared: int | None = None  # a pair with fewer attributes has no distance; it replaces the rule of `covers`
    absent: float = -math.inf  # an attribute that is at most this in both rows does not count as compared
    similarity: bool = False
    flip: bool = False  # the measure takes the right row first

    @property
    def is_self(self) -> bool:
        return self.left is self.right

    @property
    def sides(self) -> tuple[Rows, ...]:
        return (self.left,) if self.is_self else (self.left, self.right)

    @property
    def width(self) -> int:
        return max(self.left.width, self.right.width)

    @property
    def gaps(self) -> bool:
        return self.left.gaps or self.right.gaps

    @property
    def magnitudes(self) -> tuple[float, float]:
        smallest, largest = zip(self.left.magnitudes, self.right.magnitudes, strict=True)
        return min(smallest), max(largest)

    @property
    def needs_cover(self) -> bool:
        """Whether `covers` can refuse a pair."""
        return self.gaps and self.min_compared is None

    @property
    def counts_compared(self) -> bool:
        """Whether `min_compared` can take away a distance that the measure's own maths would give."""
        return (self.min_compared or 1) > 1

    def take(self, rows: np.ndarray) -> "Comparison":
        """The self-comparison of some of the right rows."""
        chosen = self.right.take(rows)
        return replace(self, left=chosen, right=chosen)

    def reversed(self) -> "Comparison":
        """The tables swapped and the distances unchanged. Only built-in measures are symmetric to the last bit."""
        return replace(self, left=self.right, right=self.left, flip=not self.measure.built_in and not self.flip)

    @property
    def floor(self) -> float:
        """A guarded sum below this may have underflowed. It is 0 when no term can, so a sum of 0 means equal rows."""
        small_weights = self.weights is not None and ((self.weights > 0) & (self.weights < 1e-30)).any()
        safe = self.magnitudes[0] >= 1e-30 and self.p <= 4 and not small_weights and self.coefficients is None
        return 0.0 if safe else FLOOR

    @property
    def total_weight(self) -> float:
        return float(self.width if self.weights is None else self.weights.sum())

    @cached_property
    def scorer(self) -> Record:
        """All of this for compiled code."""
        first, second = (self.right, self.left) if self.flip else (self.left, self.right)
        weighted, left = self.weights is not None, first.record()
        return Record(
            SCORER,
            traits=traits_of(self.measure, weighted=weighted, similarity=self.similarity)
            if first.has_slow_path
            else Record(TRAITS, similarity=self.similarity),
            overlap=first.overlap_kernel() if self.needs_cover or self.counts_compared else 0,
            width=self.width,
            w=self.weights,
            c=self.coefficients,
            skip=self.skip,
            flip=self.flip,
            min_compared=self.min_compared if self.counts_compared else 0,
            absent=self.absent,
            p=self.p,
            floor=self.floor,
            left=left,
            right=left if self.is_self else second.record(),
            **first.kernels(second, self.measure, weighted),
        )

    def distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distance of each given pair of rows; NaN where it is undefined."""
        out = np.empty(len(left))
        _distances(self.scorer.address, np.array(left, np.int64), np.array(right, np.int64), out)
        return out

    def covers(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The compiled `covers` for each given pair of rows."""
        out = np.full(len(left), BOTH_COVER, np.uint8)
        if self.needs_cover:
            _covers(self.scorer.address, np.array(left, np.int64), np.array(right, np.int64), out)
        return out


@inline
def distance_of_usable(address: int, i: int, j: int) -> float:
    scorer = view(address, SCORER, 1)[0]
    first, second = (j, i) if scorer.flip else (i, j)
    if scorer.min_compared and call_int(scorer.overlap, address, first, second) >> COUNT_SHIFT < scorer.min_compared:
        return np.nan
    return call_float(scorer.distance, address, first, second)


@inline
def distance(address: int, i: int, j: int) -> float:
    scorer = view(address, SCORER, 1)[0]
    first, second = (j, i) if scorer.flip else (i, j)
    if view(scorer.left.usable + first, np.uint8, 1)[0] and view(scorer.right.usable + second, np.uint8, 1)[0]:
        return distance_of_usable(address, i, j)
    return np.nan


@inline
def covers(address: int, i: int, j: int) -> int:
    """`RIGHT_COVERS` if right row j may stand for left row i, plus `LEFT_COVERS` if the reverse holds."""
    scorer = view(address, SCORER, 1)[0]
    if not scorer.overlap or scorer.min_compared:
        return BOTH_COVER
    if not scorer.flip:
        return call_int(scorer.overlap, address, i, j) & BOTH_COVER
    found = call_int(scorer.overlap, address, j, i)
    return (found & RIGHT_COVERS) << 1 | (found & LEFT_COVERS) >> 1


@loop
def _distances(scorer: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        out[pair] = distance(scorer, left[pair], right[pair])


@loop
def _covers(scorer: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        out[pair] = covers(scorer, left[pair], right[pair])

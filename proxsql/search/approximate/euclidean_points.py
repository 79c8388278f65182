"""Dense rows as float32 points whose Euclidean distances rank neighbours as the measure does."""

import math

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.compiler.simd.rounded import STEP
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers
from proxsql.search.points import PointMap, norm_exponent
from proxsql.search.strategies.shortlist import is_dot

_NARROWEST = 10  # with fewer columns a tree is quicker, and exact
_SAMPLE = 1024
_FURTHEST = 1e15  # squares of coordinates up to this sum within float32
_VALUES_AT_ONCE = 1 << 15


class EuclideanPoints:
    """The largest dot product is made a nearest neighbour by one more coordinate, which gives all rows one length."""

    def __init__(self, comparison: Comparison, rows: np.ndarray) -> None:
        """For these right rows."""
        self._map, self._length = PointMap(comparison), 0.0
        self._origin, self._scale = np.zeros(self._map.width + 1), 1.0
        self.width = math.ceil((self._map.width + is_dot(comparison.measure)) / STEP) * STEP
        values = comparison.right.ready
        if is_dot(comparison.measure):
            parts = (self._map.place(values[rows[part]]) for part in self._parts(len(rows)))
            self._length = max(np.linalg.norm(each, axis=1).max() for each in parts) or 1.0
        sample = self._map.place(values[rows[:: 1 + len(rows) // _SAMPLE]])
        self._origin[:-1] = sample.mean(axis=0)
        self._origin[-1] = np.sqrt(np.maximum(self._length**2 - (sample**2).sum(axis=1), 0)).mean()
        self._scale = 1 / max(abs(sample - self._origin[:-1]).max(), 1e-150)

    @staticmethod
    def serves(comparison: Comparison) -> bool:
        is_plain = isinstance(comparison.right, DenseRows) and not (comparison.gaps or comparison.counts_compared)
        is_wide = is_plain and comparison.width >= _NARROWEST and PointMap.is_possible(comparison)
        return is_wide and (is_dot(comparison.measure) or norm_exponent(comparison) == 2)

    def _parts(self, count: int) -> list[slice]:
        step = 1 + _VALUES_AT_ONCE // self.width
        return [slice(first, first + step) for first in range(0, count, step)]

    def room(self, count: int) -> np.ndarray:
        return np.zeros((count, self.width), np.float32)

    def place(self, values: np.ndarray, out: np.ndarray, are_queries: bool) -> np.ndarray:
        _narrow(self._map.place(values), self._origin, self._scale, self._length, are_queries, out)
        return out

    def _fill(self, side: Rows, rows: np.ndarray, out: np.ndarray, are_queries: bool) -> np.ndarray:
        for part in self._parts(len(rows)):
            self.place(side.ready[rows[part]], out[part], are_queries)
        return out

    def stored(self, side: Rows, rows: np.ndarray, workers: Workers) -> np.ndarray:
        out = self.room(len(rows))
        workers.by_rows(len(rows), self.width, lambda part: self._fill(side, rows[part], out[part], False))
        return out

    def queries(self, side: Rows, rows: np.ndarray) -> np.ndarray:
        return self._fill(side, rows, self.room(len(rows)), True)


@loop
def _narrow(
    points: np.ndarray, origin: np.ndarray, scale: float, length: float, are_queries: bool, out: np.ndarray
) -> None:
    for row in range(len(points)):
        point, line, stretch = points[row], out[row], 1.0
        if length:
            square = 0.0
            for value in point:
                square += value * value
            rest = 0.0 if are_queries else math.sqrt(max(length * length - square, 0.0))
            stretch = length / math.sqrt(square) if are_queries and square else 1.0
            line[len(point)] = min(max((rest - origin[-1]) * scale, -_FURTHEST), _FURTHEST)
        for i in range(len(point)):
            line[i] = min(max((point[i] * stretch - origin[i]) * scale, -_FURTHEST), _FURTHEST)

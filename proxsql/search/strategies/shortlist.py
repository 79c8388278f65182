"""The strategy for wide rows under Euclidean and dot-product measures.

Rows are centred and their directions rounded to 16 bits. Products of integers are exact, so the rounding gives a
proven lower bound.
"""

import math

import numpy as np

from proxsql.compiler.simd import tiles
from proxsql.compiler.simd.dot_tiles import shortlist_tile
from proxsql.maths.model import Measure
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers
from proxsql.search.blocks import Tiled
from proxsql.search.points import PointMap, norm_exponent
from proxsql.search.strategy import Job, Limit, Unsuitable
from proxsql.search.tiling import TileRows, Tiling, has_few_gaps, left_like
from proxsql.search.waiting import Tightness

_BLUR_SAMPLE = 64
_FROM_WIDTH = 6
_FROM_PAIRS, _FROM_PRODUCTS = 1 << 17, 1 << 23
_FROM_PAIRS_A_ROW = 96  # a row with fewer partners takes longer to round than to compare


def has_dot_products(comparison: Comparison) -> bool:
    """Whether the distance follows from two points' lengths and their dot product."""
    if type(comparison.right) is not DenseRows or not comparison.width or not PointMap.is_possible(comparison):
        return False
    return norm_exponent(comparison) == 2 or comparison.measure.from_dot is not None


def is_dot(measure: Measure) -> bool:
    return measure.from_dot is not None and measure.low == -math.inf


class Shortlist(Tiled):
    name = "shortlist"

    @classmethod
    def applies(cls, job: Job) -> bool:
        return has_dot_products(job.comparison)

    @classmethod
    def pays(cls, job: Job) -> bool:
        enough = max(_FROM_PAIRS, _FROM_PRODUCTS // job.comparison.width, _FROM_PAIRS_A_ROW * len(job.left.rows))
        is_large = job.kept or job.pairs >= enough
        return super().pays(job) and is_large and job.comparison.width >= _FROM_WIDTH and has_few_gaps(job.comparison)

    def __init__(self, job: Job) -> None:
        comparison = job.comparison
        self._map = job.once(PointMap, lambda: PointMap(comparison, centred=comparison.measure.norm is not None))
        self._error = (1 + self._map.quantising_error) ** 2 - 1 + 1e-9  # of a cosine
        if self._is_blurred(comparison.measure):
            raise Unsuitable
        self._rows = job.once(self.name, lambda: self._rounded(comparison.right, job.workers))
        super().__init__(job, self._rows)

    def _is_blurred(self, measure: Measure) -> bool:
        """Whether rounding would confuse many pairs. Rows far from the origin have nearly equal dot products."""
        if not is_dot(measure):
            return measure.norm is not None and self._map.is_blurred_by(self._error)
        sample = self._map.sample(_BLUR_SAMPLE)
        products, lengths = np.einsum("ik,jk->ij", sample, sample), np.linalg.norm(sample, axis=1)
        behind = np.fmax.reduce(products, axis=1, initial=-np.inf, keepdims=True) - products
        return np.count_nonzero((behind > 0) & (behind < self._error * np.outer(lengths, lengths))) > 0.1 * behind.size

    def _rounded(self, side: Rows, workers: Workers) -> TileRows:
        values, lengths = self._map.quantised(side, workers)
        return TileRows(values, lengths, float(np.fmax.reduce(lengths, initial=0.0)))

    def tiling(self, job: Job) -> Tiling:
        measure, limit = job.comparison.measure, Limit()
        tightness = Tightness(2 * self._error) if is_dot(measure) else None
        left = left_like(job.comparison, self._rows, lambda side: self._rounded(side, job.workers))
        if measure.norm is not None:
            limit = Limit(tiles.limit_kernel(measure, 2), 2.0, self._map.slack(max(left.longest, self._rows.longest)))
            tightness = Tightness(4 * self._error)
        return Tiling(shortlist_tile(measure), left, self._rows, {"rounding": self._error}, limit, tightness)

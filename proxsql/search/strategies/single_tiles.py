"""The strategy for wide rows under manhattan and supremum: lower bounds from tiles in float32."""

import math

import numpy as np

from proxsql.compiler.simd import tiles
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.search.blocks import Tiled
from proxsql.search.points import norm_exponent
from proxsql.search.strategy import Job, Limit
from proxsql.search.tiling import Points, TileRows, Tiling, has_few_gaps, left_like
from proxsql.search.waiting import Tightness

_FROM_WIDTH = 6
_SAMPLE = 64


class SingleTiles(Tiled):
    name = "single_tiles"

    @classmethod
    def applies(cls, job: Job) -> bool:
        comparison = job.comparison
        is_plain = Points.exist(comparison) and comparison.weights is None
        return is_plain and norm_exponent(comparison) in (1, math.inf) and _largest(comparison) <= 1e30

    @classmethod
    def pays(cls, job: Job) -> bool:
        comparison = job.comparison
        if not (super().pays(job) and comparison.width >= _FROM_WIDTH and has_few_gaps(comparison)):
            return False
        sample = comparison.right.ready[:: 1 + len(comparison.right) // _SAMPLE]
        apart = abs(sample[1:] - sample[:-1]).max(axis=1, initial=0)
        return not (apart[apart > 0] < 100 * _slack(comparison)).any()  # else rounding blurs rows that are apart

    def __init__(self, job: Job) -> None:
        self._rows = job.once(self.name, lambda: _rounded(job.comparison.right))
        super().__init__(job, self._rows)

    def tiling(self, job: Job) -> Tiling:
        comparison, exponent = job.comparison, norm_exponent(job.comparison)
        assert exponent is not None
        rounding = (comparison.width + 2) * 2.0**-23
        return Tiling(
            tiles.single_tile(exponent),
            left_like(comparison, self._rows, _rounded),
            self._rows,
            {"rounding": rounding, "exponent": exponent},
            Limit(tiles.limit_kernel(comparison.measure, exponent), exponent, _slack(comparison)),
            Tightness(stretch=(1 - rounding) ** -2 - 1) if rounding < 0.5 and not comparison.gaps else None,
        )


def _rounded(side: Rows) -> TileRows:
    return TileRows(side.ready.astype(np.float32, copy=False).view(np.int32))


def _largest(comparison: Comparison) -> float:
    return 1.0 if comparison.measure.prepare else comparison.magnitudes[1]  # the only prepared rows here are shares


def _slack(comparison: Comparison) -> float:
    """How far rounding the rows can move their distance."""
    if all(side.ready.dtype == np.float32 for side in comparison.sides):
        return 0.0
    return (2.0**-23 * _largest(comparison) + 2.0**-148) * (comparison.width if norm_exponent(comparison) == 1 else 1)

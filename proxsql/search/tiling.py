"""A tile kernel with the rows that it reads, and the tilings that several strategies and matrices share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.simd import tiles
from proxsql.maths.model import Fold
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.runtime.workers import Workers
from proxsql.search.panels import NO_LIMITS, WORKSPACE, pack_kernel, run_length
from proxsql.search.points import PointMap, longest, norm_exponent
from proxsql.search.strategy import Limit
from proxsql.search.waiting import Tightness

_GAP_SAMPLE = 1024


class TileRows(NamedTuple):
    """One table's rows as a tile reads them."""

    values: np.ndarray
    sizes: np.ndarray | None = None
    longest: float = 0.0

    def sizes_of(self, rows: np.ndarray) -> np.ndarray | None:
        """Padded, since tiles read whole panels."""
        return None if self.sizes is None else np.concatenate([self.sizes[rows], np.zeros(tiles.PANEL)])


@dataclass(frozen=True)
class Tiling:
    kernel: int
    left: TileRows
    right: TileRows
    constants: dict[str, Any] = field(default_factory=dict)  # fields of a `TILE`
    limit: Limit = field(default_factory=Limit)
    tightness: Tightness | None = None  # where the values are bounds that lie close to the truth

    def workspace(self, left_sizes: np.ndarray | None = None, right_sizes: np.ndarray | None = None) -> Record:
        """A template, which each task takes `with_buffers`."""
        left, right = self.left.values, self.right.values
        row_bytes = right.shape[1] * (4 if right.dtype == np.int32 else 8)
        tile = Record(tiles.TILE, width=right.shape[1], row_limits=NO_LIMITS, column_limits=NO_LIMITS, **self.constants)
        return Record(
            WORKSPACE,
            kernel=self.kernel,
            left=left,
            right=right,
            widen_left=pack_kernel(left.dtype) if left.dtype == np.float32 else 0,
            pack_right=pack_kernel(right.dtype),
            row_bytes=row_bytes,
            run_length=run_length(row_bytes),
            left_sizes=left_sizes,
            right_sizes=right_sizes,
            no_limits=NO_LIMITS,
            tile=tile,
        )


def left_like(comparison: Comparison, right: TileRows, convert: Callable[[Rows], TileRows]) -> TileRows:
    return right if comparison.is_self else convert(comparison.left)


def has_distance_tiles(comparison: Comparison) -> bool:
    is_fold = isinstance(comparison.measure.maths, Fold)
    return type(comparison.right) is DenseRows and is_fold and comparison.width > 0 and not comparison.flip


def distance_tiling(comparison: Comparison) -> Tiling:
    """Tiles of the distances themselves."""
    measure = comparison.measure
    skipping = comparison.gaps and measure.prepare is None  # a prepared row with a gap gives NaN, and is compared alone
    constants = {
        "weights": comparison.weights,
        "coefficients": comparison.coefficients,
        "exponent": comparison.p,
        "smallest_sum": comparison.floor,
        "total_weight": comparison.total_weight,
    }
    kernel = tiles.distance_tile(measure, comparison.p, comparison.weights is not None, skipping)
    largest, limit = comparison.magnitudes[1], Limit()
    if measure.low < 0:  # a signed sum can cancel; its error is like its terms'
        limit = Limit(slack=1e-12 * (1 + largest * largest * comparison.total_weight * comparison.width))
    return Tiling(kernel, TileRows(comparison.left.ready), TileRows(comparison.right.ready), constants, limit)


def bits_tiling(comparison: Comparison) -> Tiling:
    left, right = (TileRows(side.values, side.sizes) for side in (comparison.left, comparison.right))
    return Tiling(tiles.bits_tile(comparison.measure), left, right, {"total_weight": comparison.width})


def has_few_gaps(comparison: Comparison) -> bool:
    """Whether it costs little to compare the rows that have gaps pair by pair."""
    samples = [side.values[:: 1 + len(side) // _GAP_SAMPLE] for side in comparison.sides if side.gaps]
    share = min(max(comparison.width / 2048, 0.01), 0.04)  # the wider the rows, the less a pair's fixed cost matters
    return all(np.isnan(sample).any(axis=1).mean() < share for sample in samples)


class Points:
    """The right rows as points between which the measure grows with a norm. Its tiles give that norm's power."""

    def __init__(self, comparison: Comparison, workers: Workers) -> None:
        self.map = PointMap(comparison) if Points._are_mapped(comparison) else None
        self.right = self.of(comparison.right, workers)

    @staticmethod
    def exist(comparison: Comparison) -> bool:
        return type(comparison.right) is DenseRows and comparison.width > 0 and norm_exponent(comparison) is not None

    @staticmethod
    def _are_mapped(comparison: Comparison) -> bool:
        norm = comparison.measure.norm
        return norm is not None and (norm.embed is not None or norm.unit)

    @staticmethod
    def skip_gaps(comparison: Comparison) -> bool:
        """Whether their tiles leave out missing values as the measure does. If not, a gap rules nothing out."""
        return comparison.gaps and comparison.measure.prepare is None and not Points._are_mapped(comparison)

    def of(self, side: Rows, workers: Workers) -> TileRows:
        if self.map is None:
            return TileRows(side.ready)
        points = self.map.points(side, workers)
        return TileRows(points, None, longest(points))

    def tiling(self, comparison: Comparison, workers: Workers, skipping: bool = False) -> Tiling:
        exponent, left = (
            norm_exponent(comparison),
            left_like(comparison, self.right, lambda side: self.of(side, workers)),
        )
        assert exponent is not None
        weights = None if self.map else comparison.weights
        slack = self.map.slack(max(left.longest, self.right.longest)) if self.map else 0.0
        return Tiling(
            tiles.power_tile(exponent, weights is not None, skipping),
            left,
            self.right,
            {"weights": weights, "exponent": exponent, "total_weight": comparison.total_weight},
            Limit(tiles.limit_kernel(comparison.measure, exponent), exponent, slack),
        )

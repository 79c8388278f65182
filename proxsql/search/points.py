"""Dense rows as the points between which a measure is a plain norm, in float64 or rounded to 16 bits."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from proxsql.compiler.addresses import Record, layout, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.tiles import QUANTUM
from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers

_SAFE = 1e100  # magnitudes between 1/_SAFE and _SAFE can be squared and multiplied
_ROUNDING = 2.0**-52
_BLUR_SAMPLE = 64
STEPS = layout("width shift factors unit centre")  # what follows the embedding


class PointMap:
    """Applies the norm's embedding, the weights' roots, unit length and centring, in that order.

    It is fitted to the right rows. A row with a gap becomes a point with NaN, which rules nothing out.
    """

    def __init__(self, comparison: Comparison, *, centred: bool = False) -> None:
        norm = comparison.measure.norm
        self._right, self._coefficients = comparison.right, comparison.coefficients
        self._embed = norm.embed if norm else None
        self.is_unit, self.embeds = norm is not None and norm.unit, self._embed is not None
        self._origin = np.zeros(comparison.width)
        self.width = comparison.width
        self._error = _ROUNDING * (comparison.width + 8)
        self._condition = 1.0
        # Shifting comes first, since scaling or mixing would round away small differences beside an offset.
        if (centred and not self.is_unit and not self._embed) or comparison.coefficients is not None:
            self._origin = self._middle(self._sample_rows(256))
        if self._embed:
            axes = self.embedded(np.eye(comparison.width) + self._origin)
            self.width = axes.shape[1]
            if comparison.measure.coefficients and comparison.measure.coefficients.square:
                self._condition = np.linalg.cond(axes / np.linalg.norm(axes, axis=1, keepdims=True))
        self.steps = Record(
            STEPS,
            width=self.width,
            shift=np.zeros(self.width) if self._embed else self._origin,
            factors=np.ones(self.width) if comparison.weights is None else np.sqrt(comparison.weights),
            unit=self.is_unit,
            centre=np.zeros(self.width),
        )
        if centred and self.is_unit:
            self.steps.update(centre=self._middle(self.sample(256)))

    @staticmethod
    def is_possible(comparison: Comparison) -> bool:
        extras = [abs(each) for each in (comparison.weights, comparison.coefficients) if each is not None]
        return comparison.magnitudes[1] < _SAFE and all(
            ((each < 1e60) & ((each > 1e-60) | (each == 0))).all() for each in extras
        )

    def _middle(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[~np.isnan(rows).any(axis=1)]
        return rows.mean(axis=0, dtype=np.float64) if len(rows) else np.zeros(rows.shape[1])

    def _sample_rows(self, count: int) -> np.ndarray:
        side = self._right
        usable = np.flatnonzero(side.usable)
        return side.ready[usable[np.linspace(0, len(usable) - 1, min(count, len(usable))).astype(np.int64)]]

    def embedded(self, rows: np.ndarray) -> np.ndarray:
        if self._embed is None:
            return rows
        coefficients = self._coefficients
        return np.ascontiguousarray(
            self._embed(rows - self._origin, np.empty(0) if coefficients is None else coefficients)
        )

    def place(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((len(rows), self.width)) if out is None else out
        _place_rows(self.embedded(rows), self.steps.value, out)
        return out

    def sample(self, count: int) -> np.ndarray:
        return self.place(self._sample_rows(count))

    def is_blurred_by(self, error: float) -> bool:
        """Whether an error in the cosine would confuse many pairs, as it does within tight clusters that lie apart."""
        sample = self.sample(_BLUR_SAMPLE)
        lengths, distinct = np.unique(np.linalg.norm(sample, axis=1), return_index=True)  # copies are searched once
        sample = sample[distinct]
        apart = lengths[:, None] ** 2 + lengths**2 - 2 * np.einsum("ik,jk->ij", sample, sample)
        return bool(np.mean(apart < 4 * error * np.outer(lengths, lengths)) > 0.02 + 1 / max(len(sample), 1))

    def points(self, side: Rows, workers: Workers) -> np.ndarray:
        out = np.empty((len(side), self.width))
        workers.by_rows(len(side), self.width, lambda rows: self.place(side.ready[rows], out[rows]))
        return out

    def quantised(self, side: Rows, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        """Each point's direction as pairs of int16, and its length: NaN if too small to trust."""
        out, lengths = np.empty((len(side), self.width + self.width % 2), np.int16), np.empty(len(side))

        def run(rows: slice) -> None:
            _quantise_rows(
                self.embedded(side.ready[rows]), self.steps.value, np.empty(self.width), out[rows], lengths[rows]
            )

        workers.by_rows(len(side), self.width, run)
        return out.view(np.int32), lengths

    @property
    def quantising_error(self) -> float:
        """How far a quantised direction may be from the true one."""
        return 0.5 * self.width**0.5 / QUANTUM

    def drift(self, longest: float) -> float:
        """How far rounding may have moved apart two points that are no longer than this."""
        return 2 * self._error * self._condition * max(longest, self.is_unit)

    def slack(self, longest: float) -> float:
        """How far the points' distance may be from the measure's own, which mixing columns rounds once more."""
        return self.drift(longest) * self._condition


def norm_exponent(comparison: Comparison) -> float | None:
    """The p of the norm that the distance between rows without gaps grows with, if there is one."""
    norm = comparison.measure.norm
    if norm is None or ((norm.embed or norm.unit) and not PointMap.is_possible(comparison)):
        return None
    return norm.p or comparison.p


def longest(points: np.ndarray) -> float:
    return float(np.sqrt(np.fmax.reduce(np.einsum("ij,ij->i", points, points), initial=0.0)))


@register_jitable(fastmath={"reassoc"}, _nrt=False)
def square(point: np.ndarray) -> float:
    total = 0.0
    for i in range(len(point)):
        total += point[i] * point[i]
    return total


@helper
def place_row(row: np.ndarray, steps: Any, out: np.ndarray) -> None:
    shift, factors = view(steps.shift, np.float64, len(out)), view(steps.factors, np.float64, len(out))
    for i in range(len(out)):
        out[i] = (row[i] - shift[i]) * factors[i]
    if steps.unit:
        if square(out) < _SAFE**-2:
            for i in range(len(out)):
                out[i] = row[i] * 2.0**600 * factors[i]
        scale, centre = 1 / np.sqrt(square(out)), view(steps.centre, np.float64, len(out))
        for i in range(len(out)):
            out[i] = out[i] * scale - centre[i]


@loop
def _place_rows(rows: np.ndarray, steps: Any, out: np.ndarray) -> None:
    for row in range(len(rows)):
        place_row(rows[row], steps, out[row])


@helper
def trusted_length(point: np.ndarray) -> float:
    """NaN if its square has lost digits."""
    length = np.sqrt(square(point))
    if 1 / _SAFE < length < np.inf:
        return length
    for i in range(len(point)):
        if point[i] != 0:
            return np.nan
    return 0.0


@helper
def quantise(point: np.ndarray, out: np.ndarray) -> float:
    """Write the point's direction as int16, padded with 0, and return its trusted length."""
    length = trusted_length(point)
    used, scale = len(point) if length > 0 else 0, QUANTUM / length
    for i in range(used):
        out[i] = np.int32(np.rint(point[i] * scale))
    for i in range(used, len(out)):
        out[i] = 0
    return length


@loop
def _quantise_rows(rows: np.ndarray, steps: Any, point: np.ndarray, out: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(len(rows)):
        place_row(rows[row], steps, point)
        lengths[row] = quantise(point, out[row])

"""Encoded tables with a measure, and `distance`: the one number that every join filters and ranks by."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import Record, address_of, call_float, layout, popcount, scratch, view
from proxsql.compiler.jit import entry_point, helper, inline, loop
from proxsql.compiler.simd.pairs import Variant, pair_kernel
from proxsql.maths.model import Fold, Measure
from proxsql.rows.counts import COUNT_PATTERN, write_counts
from proxsql.rows.slow_path import FLOOR, TRAITS, traits_of


class Form(IntEnum):
    DENSE = 0  # a row of floats
    BITS = 1  # a row of 64-bit words
    SETS = 2  # sorted keys
    MAPS = 3  # sorted keys with values


@dataclass(frozen=True, eq=False)
class Rows:
    """One table's rows."""

    usable: np.ndarray  # False where every distance from the row is undefined
    values: np.ndarray
    prepared: np.ndarray | None = None  # dense rows after the measure's `prepare`
    sizes: np.ndarray | None = None  # each row's count of ones
    offsets: np.ndarray | None = None
    keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.usable)

    @property
    def ready(self) -> np.ndarray:
        return self.values if self.prepared is None else self.prepared


SIDE = layout("usable values stride ready ready_stride sizes offsets keys")
SCORER = layout("distance pair width single w c skip flip", "p floor total", traits=TRAITS, left=SIDE, right=SIDE)
_TRAITS = SCORER.fields["traits"][1]  # type: ignore[index]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two tables (or one, twice) and how to compare their rows."""

    measure: Measure
    form: Form
    left: Rows
    right: Rows
    width: int = 0  # positions, bits or distinct keys
    p: float = 2.0
    weights: np.ndarray | None = None
    coefficients: np.ndarray | None = None
    skip: bool = False
    gaps: bool = False  # a usable row has a missing value
    magnitudes: tuple[float, float] = (1.0, 1.0)  # the smallest and largest other than 0
    similarity: bool = False
    flip: bool = False  # the measure takes the right row first

    @property
    def is_self(self) -> bool:
        return self.left is self.right

    @property
    def sides(self) -> tuple[Rows, ...]:
        return (self.left,) if self.is_self else (self.left, self.right)

    def reversed(self) -> "Comparison":
        """The tables swapped and the distances unchanged. Only built-in measures are symmetric to the last bit."""
        return replace(self, left=self.right, right=self.left, flip=not self.measure.built_in and not self.flip)

    @property
    def floor(self) -> float:
        """0 when no term can underflow, so that a sum of 0 is known to mean equal rows."""
        small_weights = self.weights is not None and ((self.weights > 0) & (self.weights < 1e-30)).any()
        safe = self.magnitudes[0] >= 1e-30 and self.p <= 4 and not small_weights and self.coefficients is None
        return 0.0 if safe else FLOOR

    @property
    def total_weight(self) -> float:
        return float(self.width if self.weights is None else self.weights.sum())

    @cached_property
    def scorer(self) -> Record:
        weighted = self.weights is not None or self.form in (Form.BITS, Form.SETS)
        element = "float32" if self.left.ready.dtype == np.float32 else "float64"
        is_fold = isinstance(self.measure.maths, Fold)
        skipping = self.gaps and self.measure.prepare is None and self.form == Form.DENSE
        has_pair = is_fold or not self.gaps
        function = {Form.DENSE: _dense, Form.BITS: _bits, Form.SETS: _sets, Form.MAPS: _maps}[self.form]
        return Record(
            SCORER,
            distance=entry_point((function.__name__,), types.float64(*[types.int64] * 3), lambda: function),
            traits=traits_of(self.measure, weighted=self.weights is not None, similarity=self.similarity),
            pair=pair_kernel(self.measure, Variant(element, element, weighted, skipping)) if has_pair else 0,
            width=self.left.values.shape[1] if self.form == Form.BITS else self.width,
            single=self.left.values.dtype == np.float32,
            w=self.weights,
            c=self.coefficients,
            skip=self.skip,
            flip=self.flip,
            p=self.p,
            floor=self.floor,
            total=self.width,
            left=_side(self.right if self.flip else self.left),
            right=_side(self.left if self.flip else self.right),
        )

    def distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The distance of each given pair of rows; NaN where it is undefined."""
        out = np.empty(len(left))
        _distances(self.scorer.address, np.array(left, np.int64), np.array(right, np.int64), out)
        return out


def _side(rows: Rows) -> Record:
    return Record(
        SIDE,
        usable=rows.usable,
        values=rows.values,
        stride=rows.values.shape[-1] * rows.values.itemsize,
        ready=rows.ready,
        ready_stride=rows.ready.shape[-1] * rows.ready.itemsize,
        sizes=rows.sizes,
        offsets=rows.offsets,
        keys=rows.keys,
    )


@inline
def distance_of_usable(address: int, i: int, j: int) -> float:
    scorer = view(address, SCORER, 1)[0]
    return call_float(scorer.distance, address, j if scorer.flip else i, i if scorer.flip else j)


@inline
def distance(address: int, i: int, j: int) -> float:
    scorer = view(address, SCORER, 1)[0]
    first, second = (j, i) if scorer.flip else (i, j)
    if view(scorer.left.usable + first, np.uint8, 1)[0] and view(scorer.right.usable + second, np.uint8, 1)[0]:
        return call_float(scorer.distance, address, first, second)
    return np.nan


@loop
def _distances(scorer: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        out[pair] = distance(scorer, left[pair], right[pair])


def _dense(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    if s.pair:
        a, b = s.left.ready + i * s.left.ready_stride, s.right.ready + j * s.right.ready_stride
        dist = call_float(s.pair, a, b, s.width, s.w, s.c, s.p, s.floor, s.traits.similarity)
        if dist == dist:
            return dist
    a, b = s.left.values + i * s.left.stride, s.right.values + j * s.right.stride
    return call_float(s.traits.slow_path, address + _TRAITS, a, b, s.single, s.width, s.w, s.c, s.p, s.skip)


@helper
def from_counts(scorer: Any, both: float, a_size: float, b_size: float, total: float) -> float:
    counts, pattern = scratch(4), address_of(COUNT_PATTERN)
    write_counts(counts, both, a_size, b_size, total)
    return call_float(scorer.pair, pattern, pattern + 32, 4, counts, 0, 0.0, 0.0, scorer.traits.similarity)


def _bits(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a = view(s.left.values + i * s.left.stride, np.uint64, s.width)
    b = view(s.right.values + j * s.right.stride, np.uint64, s.width)
    both = 0
    for word in range(s.width):
        both += popcount(a[word] & b[word])
    a_size, b_size = view(s.left.sizes + 8 * i, np.float64, 1)[0], view(s.right.sizes + 8 * j, np.float64, 1)[0]
    return from_counts(s, float(both), a_size, b_size, s.total)


@inline
def entries(side: Any, row: int) -> tuple[np.ndarray, np.ndarray]:
    """A sparse row's keys and values. Only maps have values to read."""
    ends = view(side.offsets + 8 * row, np.int64, 2)
    size = ends[1] - ends[0]
    return view(side.keys + 4 * ends[0], np.int32, size), view(side.values + 8 * ends[0], np.float64, size)


def _sets(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a, b = entries(s.left, i)[0], entries(s.right, j)[0]
    both = at_a = at_b = 0
    while at_a < len(a) and at_b < len(b):
        x, y = a[at_a], b[at_b]
        both += x == y
        at_a += x <= y
        at_b += y <= x
    return from_counts(s, float(both), float(len(a)), float(len(b)), float(len(a) + len(b) - both))


def _maps(address: int, i: int, j: int) -> float:
    """Spread both rows over the keys that either has, in key order, and compare them as dense rows."""
    s = view(address, SCORER, 1)[0]
    (a_keys, a_values), (b_keys, b_values) = entries(s.left, i), entries(s.right, j)
    room = len(a_keys) + len(b_keys) + 1
    buffer = np.zeros(2 * room)
    n = at_a = at_b = 0
    while at_a < len(a_keys) and at_b < len(b_keys):
        in_a, in_b = a_keys[at_a] <= b_keys[at_b], b_keys[at_b] <= a_keys[at_a]
        # A value whose key is not this one goes to the spare last place, which spares an unpredictable branch.
        buffer[n if in_a else room - 1], buffer[room + (n if in_b else room - 1)] = a_values[at_a], b_values[at_b]
        n, at_a, at_b = n + 1, at_a + in_a, at_b + in_b
    for rest in range(at_a, len(a_keys)):
        buffer[n] = a_values[rest]
        n += 1
    for rest in range(at_b, len(b_keys)):
        buffer[room + n] = b_values[rest]
        n += 1
    a, b, n = address_of(buffer), address_of(buffer) + 8 * room, max(n, 1)
    dist = call_float(s.pair, a, b, n, 0, 0, s.p, s.floor, s.traits.similarity)
    if dist != dist:
        dist = call_float(s.traits.slow_path, address + _TRAITS, a, b, 0, n, 0, 0, s.p, s.skip)
    buffer[0] = 0.0  # keeps the memory alive until here
    return dist

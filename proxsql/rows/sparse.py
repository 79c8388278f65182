"""Rows of sorted keys: sets, and maps with a value for each key. A left row may have keys that no right row has."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numba import types

from proxsql.compiler.addresses import address_of, call_float, view
from proxsql.compiler.jit import inline
from proxsql.compiler.simd.pairs import Variant, pair_kernel
from proxsql.maths.model import Measure
from proxsql.rows.base import AT_TRAITS, SCORER, Rows, of_two_rows, overlap_of
from proxsql.rows.bits import from_counts


class SetRows(Rows):
    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        return {"distance": of_two_rows(_between_sets), "pair": pair_kernel(measure, Variant(weighted=True))}


class MapRows(Rows):
    """An absent key is 0 or, where missing values are skipped, missing: such rows count as having `gaps`."""

    has_slow_path = True

    def kernels(self, right: Rows, measure: Measure, weighted: bool) -> dict[str, Any]:
        pair = 0 if measure.prepare else pair_kernel(measure, Variant(skipping=self.gaps or right.gaps))
        return {"distance": of_two_rows(_between_maps), "pair": pair}

    def overlap_kernel(self) -> int:
        return of_two_rows(_overlap, types.int64)

    def content(self, row: int) -> Hashable:
        assert self.offsets is not None and self.keys is not None
        part = slice(self.offsets[row], self.offsets[row + 1])
        told = ~np.isnan(self.values[part]) if self.gaps else self.values[part] != 0
        return self.keys[part][told].tobytes(), self.values[part][told].tobytes()


@inline
def entries(side: Any, row: int) -> tuple[np.ndarray, np.ndarray]:
    """A row's keys and values. Only maps have values to read."""
    ends = view(side.offsets + 8 * row, np.int64, 2)
    size = ends[1] - ends[0]
    return view(side.keys + 4 * ends[0], np.int32, size), view(side.values + 8 * ends[0], np.float64, size)


def _between_sets(address: int, i: int, j: int) -> float:
    s = view(address, SCORER, 1)[0]
    a, b = entries(s.left, i)[0], entries(s.right, j)[0]
    both = at_a = at_b = 0
    while at_a < len(a) and at_b < len(b):
        x, y = a[at_a], b[at_b]
        both += x == y
        at_a += x <= y
        at_b += y <= x
    return from_counts(s, float(both), float(len(a)), float(len(b)), float(len(a) + len(b) - both))


def _between_maps(address: int, i: int, j: int) -> float:
    """Spread both rows over the keys that either has, in key order, and compare them as dense rows."""
    s = view(address, SCORER, 1)[0]
    (a_keys, a_values), (b_keys, b_values) = entries(s.left, i), entries(s.right, j)
    room = len(a_keys) + len(b_keys) + 1
    spread = np.full(2 * room, np.nan if s.skip else 0.0)
    n = at_a = at_b = 0
    while at_a < len(a_keys) and at_b < len(b_keys):
        in_a, in_b = a_keys[at_a] <= b_keys[at_b], b_keys[at_b] <= a_keys[at_a]
        # A value whose key is not this one goes to the spare last place, which spares an unpredictable branch.
        spread[n if in_a else room - 1], spread[room + (n if in_b else room - 1)] = a_values[at_a], b_values[at_b]
        n, at_a, at_b = n + 1, at_a + in_a, at_b + in_b
    for rest in range(at_a, len(a_keys)):
        spread[n] = a_values[rest]
        n += 1
    for rest in range(at_b, len(b_keys)):
        spread[room + n] = b_values[rest]
        n += 1
    a, b, n = address_of(spread), address_of(spread) + 8 * room, max(n, 1)
    dist = call_float(s.pair, a, b, n, 0, 0, s.p, s.floor, s.traits.similarity) if s.pair else np.nan
    if dist != dist:
        dist = call_float(s.traits.slow_path, address + AT_TRAITS, a, b, 0, n, 0, 0, s.p, s.skip)
    spread[0] = 0.0  # keeps the memory alive until here
    return dist


def _overlap(address: int, i: int, j: int) -> int:
    s = view(address, SCORER, 1)[0]
    (a_keys, a_values), (b_keys, b_values) = entries(s.left, i), entries(s.right, j)
    shared = left_known = right_known = at_a = at_b = 0
    for value in a_values:
        left_known += value == value
    for value in b_values:
        right_known += value == value
    while at_a < len(a_keys) and at_b < len(b_keys):
        x, y = a_keys[at_a], b_keys[at_b]
        shared += (x == y) & (a_values[at_a] == a_values[at_a]) & (b_values[at_b] == b_values[at_b])
        at_a += x <= y
        at_b += y <= x
    return overlap_of(float(shared), float(left_known), float(right_known), shared)

"""The walk through a tree of boxes by which clusterings find a point's best partner outside its own cluster."""

from typing import Any

import numpy as np

from proxsql.compiler.addresses import lowest_bit
from proxsql.compiler.jit import helper
from proxsql.compiler.simd.boxes import SIDE
from proxsql.search.box_tree import NONE, next_leaf, point_at, start_walk
from proxsql.search.collect import item


@helper
def best_other(probe: Any, cell: int, bound: float) -> tuple[int, float]:
    """The slot of another side with the least value, and that value; or `NONE` and the bound if none is below it."""
    probe.point, best = point_at(probe, cell), NONE
    probe.mass, probe.own_keys[SIDE] = item(probe.masses, np.float64, cell), item(probe.keys[SIDE], np.int64, cell)
    start_walk(probe, 0, bound)
    while next_leaf(probe):
        hits = probe.hits
        while hits:
            lane, hits = lowest_bit(hits), hits & hits - 1
            if item(probe.values, np.float64, lane) < probe.bound:
                best, probe.bound = probe.first + lane, item(probe.values, np.float64, lane)
    return best, probe.bound

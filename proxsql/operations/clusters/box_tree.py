"""A tree of boxes over points that move, vanish or change sides between queries, which a search's tree cannot follow.

A node is a panel with a lane for each child, so that one SIMD call values them all; a leaf's lanes are points. A lane
also has the least `mass` below it, and the `side` that all below it share. A query finds the best of another side.
A box is NaN along an axis where no point has a value, and has no ends where only some do.
"""

import math
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import address_of, call_int, lowest_bit, scratch, view
from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.flow import Flow, Integer, Variable, traced
from proxsql.compiler.simd.lanes import Lanes, maximum, minimum, multiply_add, where
from proxsql.compiler.simd.tiles import PANEL
from proxsql.operations.clusters.coordinates import Coordinates

NO_SLOT = -1
_MIXED = -1.0
_LEVELS_IN_A_NODE = PANEL.bit_length() - 1
_STACK = 10 * PANEL


class BoxTree(NamedTuple):
    """Leaves come first and the root last. A point's slot is its leaf × PANEL + its lane."""

    lows: np.ndarray  # [node, axis, lane]; infinite where the lane is empty
    highs: np.ndarray  # only for nodes above the leaves
    masses: np.ndarray  # [node × PANEL + lane]
    sides: np.ndarray
    first_children: np.ndarray  # for nodes above the leaves
    places: np.ndarray  # each node's parent × PANEL + lane
    leaves: int
    kernel: int
    shares: np.ndarray  # of the weight, by axis
    least_share: float


def plant(space: Coordinates, masses: np.ndarray, sides: np.ndarray, kernel: int) -> BoxTree:
    """The points must be in their `spatial_order`, which halves each range of leaves."""
    points, (count, width) = space.points, space.points.shape
    leaves = -(-count // PANEL)
    levels = [np.array([0, leaves])]
    while len(levels[-1]) <= leaves:
        levels.append(np.union1d(levels[-1], (levels[-1][:-1] + levels[-1][1:]) // 2))
    first_children, places, first, below = [levels[0][:0]], [levels[0][:0]], 0, levels[-1]
    for depth in range(len(levels) - 1, 0, -_LEVELS_IN_A_NODE):
        above = levels[max(depth - _LEVELS_IN_A_NODE, 0)]
        starts, children = np.searchsorted(below, above), len(below) - 1
        parents = np.repeat(np.arange(len(above) - 1), np.diff(starts))
        first_children.append(first + starts[:-1])
        places.append((first + children + parents) * PANEL + np.arange(children) - starts[parents])
        first, below = first + children, above
    nodes = first + 1
    tree = BoxTree(
        lows=np.full((nodes, width, PANEL), np.inf),
        highs=np.full((nodes - leaves, width, PANEL), -np.inf),
        masses=np.ones(nodes * PANEL),
        sides=np.full(nodes * PANEL, _MIXED),
        first_children=np.concatenate(first_children),
        places=np.concatenate(places),
        leaves=leaves,
        kernel=kernel,
        shares=space.shares,
        least_share=space.least_share,
    )
    full = count // PANEL
    tree.lows[:full] = points[: full * PANEL].reshape(full, PANEL, width).transpose(0, 2, 1)
    tree.lows[full:leaves, :, : count % PANEL] = points[full * PANEL :].T
    tree.masses[:count], tree.sides[:count] = masses, sides
    refit_all(tree, True)
    return tree


def panel_kernel(p: float, *, ward: bool = False, skipping: bool = False) -> int:
    """Values are Ward's cost, with sizes as masses, or else the larger of the mass and Σ|x−y|^p, for p of 1, 2 or ∞.

    When `skipping`, the sum is scaled up for gaps, and a lane must share `least_share` of what either side knows.
    """

    def trace(
        flow: Flow,
        point: Integer,
        lows: Integer,
        highs: Integer,
        width: Integer,
        shares: Integer,
        masses: Integer,
        sides: Integer,
        values: Integer,
        least_share: Lanes,
        mass: Lanes,
        side: Lanes,
        bound: Lanes,
    ) -> Integer:
        total, shared, own_known, their_known = (Variable(flow.constant(0.0, PANEL)) for _ in range(4))
        with flow.range(0, width) as axis:
            x, low = point.load(axis * PANEL).spread(PANEL), lows.load(axis * PANEL, PANEL)
            gap, before = abs(x - minimum(maximum(x, low), highs.load(axis * PANEL, PANEL))), total.get()
            if skipping:
                share, gap = shares.load(axis), where(x.unordered(low), 0.0, gap)
                shared.set(shared.get() + where(x.unordered(low), 0.0, share))
                own_known.set(own_known.get() + where(x.unordered(x), 0.0, share))
                their_known.set(their_known.get() + where(low > -math.inf, share, 0.0))
            total.set(maximum(before, gap) if p == math.inf else multiply_add(gap, gap if p == 2 else 1.0, before))
        power = total.get() / shared.get() if skipping and p < math.inf else total.get()
        theirs = masses.load(0, PANEL)
        value = power * (theirs * mass / (theirs + mass)) if ward else maximum(maximum(power, theirs), mass)
        values.store(0, value)
        hits = (value < bound) & (sides.load(0, PANEL) != side)
        if skipping:
            needed = maximum(own_known.get(), their_known.get()) * least_share
            hits = hits & (shared.get() > needed)
        return Integer(flow.builder, hits.bits())

    return traced(("panel", float(p), ward, skipping), trace)


@helper
def refit(tree: BoxTree, node: int, moved: bool) -> None:
    """Sum a node up in its lane of its parent."""
    place, own = tree.places[node], tree.lows[node]
    mass, side, is_empty = np.inf, _MIXED, True
    for lane in range(PANEL):
        if own[0, lane] != np.inf:
            mass = min(mass, tree.masses[node * PANEL + lane])
            side = tree.sides[node * PANEL + lane] if is_empty or side == tree.sides[node * PANEL + lane] else _MIXED
            is_empty = False
    tree.masses[place], tree.sides[place] = mass, side
    highs = own if node < tree.leaves else tree.highs[node - tree.leaves]
    for axis in range(len(own) if moved else 0):
        low, high, has_gaps = np.inf, -np.inf, False
        for lane in range(PANEL):
            has_gaps |= own[axis, lane] != own[axis, lane]
            if own[axis, lane] < np.inf:
                low, high = min(low, own[axis, lane]), max(high, highs[axis, lane])
        if has_gaps:
            low, high = (-np.inf, np.inf) if low < np.inf else (np.nan, np.nan)
        tree.lows[place // PANEL, axis, place % PANEL] = low
        tree.highs[place // PANEL - tree.leaves, axis, place % PANEL] = high


@helper
def refit_above(tree: BoxTree, slot: int) -> None:
    node = slot // PANEL
    while node < len(tree.places):
        refit(tree, node, True)
        node = tree.places[node] // PANEL


@loop
def refit_all(tree: BoxTree, moved: bool) -> None:
    for node in range(len(tree.places)):
        refit(tree, node, moved)


@helper
def best_other(tree: BoxTree, slot: int, bound: float) -> tuple[int, float]:
    """The slot of another side with the least value, and that value; or `NO_SLOT` and the bound if none is below it."""
    width, lows, best = tree.lows.shape[1], address_of(tree.lows), NO_SLOT
    node_bytes = 8 * width * PANEL
    point, values = lows + slot // PANEL * node_bytes + slot % PANEL * 8, view(scratch(PANEL), np.float64, PANEL)
    nodes, floors = view(scratch(_STACK), np.int64, _STACK), view(scratch(_STACK), np.float64, _STACK)
    nodes[0], floors[0], depth = len(tree.places), 0.0, 1
    while depth:
        depth -= 1
        node, base = nodes[depth], depth
        if not floors[depth] < bound:
            continue
        low, is_leaf = lows + node * node_bytes, node < tree.leaves
        high = low if is_leaf else address_of(tree.highs) + (node - tree.leaves) * node_bytes
        lanes = address_of(tree.masses) + 8 * PANEL * node, address_of(tree.sides) + 8 * PANEL * node
        own = tree.least_share, tree.masses[slot], tree.sides[slot], bound
        hits = call_int(tree.kernel, point, low, high, width, address_of(tree.shares), *lanes, address_of(values), *own)
        while hits:
            lane = lowest_bit(hits)
            hits &= hits - 1
            if not is_leaf:
                at = depth  # the most promising child stays on top
                if depth > base and floors[depth - 1] <= values[lane]:
                    nodes[depth], floors[depth], at = nodes[depth - 1], floors[depth - 1], depth - 1
                nodes[at], floors[at] = tree.first_children[node - tree.leaves] + lane, values[lane]
                depth += 1
            elif values[lane] < bound:
                best, bound = node * PANEL + lane, values[lane]
    return best, bound

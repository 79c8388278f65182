"""Ward's linkage from centroids and sizes alone, by following a chain of nearest neighbours through a tree."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, loop
from proxsql.compiler.simd.boxes import SIDE, Valuing
from proxsql.compiler.simd.tiles import PANEL
from proxsql.operations.clusters.coordinates import Coordinates
from proxsql.operations.clusters.edges import Edges
from proxsql.operations.clusters.other_side import best_other
from proxsql.runtime.workers import Workers
from proxsql.search.box_tree import NONE, mark, own_probe, parent_cell, point_at, refit_above
from proxsql.search.collect import item, put

_STEPS = 64
_KEPT_BY_A_TREE = 0.6  # a tree is planted again at this share of its clusters, since its boxes grow stale


class _Chain(NamedTuple):
    slots: np.ndarray
    costs: np.ndarray  # of merging each with the one before
    holds: np.ndarray  # for each slot
    starts: np.ndarray  # the slots by size, since merging the small first keeps sizes level and so the bounds tight
    sizes: np.ndarray  # as they were when the tree was planted
    masses: np.ndarray  # by cell, which for a point is its slot: the least size below it, or infinity once it is gone
    state: np.ndarray  # its length, the starts taken, the merges made, and those made before it started


def ward_edges(coordinates: Coordinates, rows: np.ndarray, workers: Workers) -> Edges:
    """The merges of the rows, in no set order."""
    centroids, sizes, found = coordinates.points[rows], np.ones(len(rows)), []
    centroids -= np.median(centroids[:: len(rows) // 256 + 1], axis=0)  # an offset would cost the means their digits
    total, ticks = len(rows), workers.steps(range(_STEPS))
    while len(rows) > 1:
        tree = coordinates._replace(points=centroids).plant(workers)
        order, masses, sides = tree.rows, tree.lowest(sizes[tree.rows]), np.arange(tree.cell_count)
        count, merges = len(rows), len(rows) - max(int(len(rows) * _KEPT_BY_A_TREE) * (len(rows) > 4 * PANEL), 1)
        probe = own_probe(tree.probe(Valuing(2, masses="ward"), masses=masses), {SIDE: sides})
        starts = np.argsort(sizes[order], kind="stable")
        chain = _Chain(
            np.empty(count, np.int64),
            np.empty(count),
            np.zeros(count, bool),
            starts,
            sizes[order],
            masses,
            np.zeros(4, np.int64),
        )
        edges = Edges(np.empty(merges, np.int64), np.empty(merges, np.int64), np.empty(merges))
        for first in range(0, merges, total // _STEPS + 1):
            next(ticks, None)
            until = min(first + total // _STEPS + 1, merges)
            workers.aside(partial(_merge, probe.value, chain, edges, until, workers.stop))
        found.append(edges.among(rows[order]))
        live = np.delete(np.arange(count), edges.left)
        rows, sizes, centroids = rows[order[live]], masses[live], tree.lows[live // PANEL, :, live % PANEL]
    edges = Edges.joined(*found)
    return edges._replace(heights=np.ldexp(np.sqrt(2 * edges.heights), -coordinates.exponent))


@helper
def _absorb(tree: Any, masses: np.ndarray, gone: int, kept: int) -> None:
    masses[kept] += masses[gone]
    old, new, share = point_at(tree, gone), point_at(tree, kept), masses[gone] / masses[kept]
    for at in range(0, tree.width * PANEL, PANEL):
        before = item(new, np.float64, at)
        put(new, np.float64, at, before + (item(old, np.float64, at) - before) * share)
    masses[gone] = np.inf
    mark(tree, gone, False)
    refit_above(tree, kept)
    for cell in (gone, kept):
        while parent_cell(tree, cell // PANEL) != NONE:
            parent, least = parent_cell(tree, cell // PANEL), np.inf
            for other in range(cell - cell % PANEL, cell - cell % PANEL + PANEL):
                least = masses[other] if masses[other] < least else least  # lanes that were never in use are NaN
            if least == masses[parent]:
                break
            masses[parent], cell = least, parent


@loop
def _merge(probe: Any, chain: _Chain, edges: Edges, until: int, stop: np.ndarray) -> None:
    """Each edge runs from the slot that is emptied to the one that is kept."""
    length, start, made, made_before = chain.state[0], chain.state[1], chain.state[2], chain.state[3]
    while made < until and not stop[0]:
        # Followed to its end, a chain would merge whole regions early. Its merges have paid for dropping it by now.
        while length and made - made_before > length:
            chain.holds[chain.slots[length - 1]], length = False, length - 1
        while length == 0:
            slot, start = chain.starts[start % len(chain.starts)], start + 1
            chain.slots[0], chain.costs[0] = slot, np.inf
            is_due = chain.masses[slot] == chain.sizes[slot] or start > len(chain.starts)
            length, made_before = int(is_due and chain.masses[slot] < np.inf), made
        tip = chain.slots[length - 1]
        chain.holds[tip] = True
        other, cost = best_other(probe, tip, chain.costs[length - 1])
        if other != NONE and not chain.holds[other]:  # only rounding could lead it back on itself
            chain.slots[length], chain.costs[length] = other, cost
            length += 1
        else:
            other = chain.slots[length - 2]
            gone, kept = (tip, other) if chain.masses[tip] < chain.masses[other] else (other, tip)
            edges.left[made], edges.right[made], edges.heights[made] = gone, kept, chain.costs[length - 1]
            _absorb(probe, chain.masses, gone, kept)
            chain.holds[kept], length, made = False, length - 2, made + 1
    chain.state[0], chain.state[1], chain.state[2], chain.state[3] = length, start, made, made_before

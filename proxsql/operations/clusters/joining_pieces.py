"""The shortest edges that join up a partition's pieces: through a tree for few columns, or else block by block.

An edge is as long as the larger of its distance and its rows' floors. `pieces` names each piece by its lowest row.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import scratch, view
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.boxes import SIDE, Valuing
from proxsql.operations.clusters.coordinates import Coordinates, power_of
from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.edges import Edges, join_all
from proxsql.operations.clusters.other_side import best_other
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers
from proxsql.search.box_tree import NONE, own_probe

_WIDEST_TREE = 16
_SLOTS_IN_A_TASK = 4096  # fixed, since it decides between tied edges
_REMEMBERED = 512
_BLOCK_ROWS, _BLOCK_VALUES = 256, 1 << 18


def suits_a_tree(comparison: Comparison) -> bool:
    return comparison.width <= _WIDEST_TREE and power_of(comparison) is not None


class _Offers(NamedTuple):
    """Each slot's shortest edge out of its piece or, with no partner, a length that none is below."""

    partners: np.ndarray
    lengths: np.ndarray


def edges_by_tree(
    coordinates: Coordinates, rows: np.ndarray, pieces: np.ndarray, floors: np.ndarray, limit: float, workers: Workers
) -> Edges:
    """Borůvka's rounds, in which every piece takes its shortest edge under `limit`. Lengths are the points' powers."""
    tree = coordinates.take(rows).plant(workers)
    rows, slots, cells = rows[tree.rows], np.arange(len(rows)), tree.cells()
    _, firsts, sides = np.unique(pieces[rows], return_index=True, return_inverse=True)
    sides = firsts[sides]
    probe = coordinates.probe(tree, Valuing(coordinates.p, masses="floors"), masses=tree.lowest(floors[rows]))

    def search(side_keys: np.ndarray, bounds: np.ndarray, first: int) -> None:
        own = own_probe(probe, {SIDE: side_keys})
        _search(own.value, cells, sides, offers, bounds, workers.stop, first)

    offers, found = _Offers(np.full(len(rows), NONE), floors[rows]), []
    for _ in workers.steps(range(math.ceil(math.log2(len(firsts))))):
        offers.partners[sides[offers.partners] == sides] = NONE
        bounds, offering = np.full(len(rows), limit), np.flatnonzero(offers.partners != NONE)
        np.minimum.at(bounds, sides[offering], offers.lengths[offering])
        bounds[np.bincount(sides).argmax()] = 0.0  # the largest piece is spared, since the others find it
        task = partial(search, tree.common(sides), bounds)
        workers.run([partial(task, first) for first in range(0, len(rows), _SLOTS_IN_A_TASK)])
        offering = np.flatnonzero(offers.partners != NONE)
        np.minimum.at(bounds, sides[offering], offers.lengths[offering])
        best = offering[offers.lengths[offering] == bounds[sides[offering]]]
        # One for each piece: two tied edges may lead to pieces that a shorter edge would join.
        best = best[np.unique(sides[best], return_index=True)[1]]
        edges = Edges(best, offers.partners[best], offers.lengths[best])
        found.append(edges.take(join_all(sides, edges.left, edges.right)))
        if not len(best) or (sides == slots).sum() == 1:
            break
    return Edges.joined(*found).among(rows)


@loop
def _search(
    probe: Any, cells: np.ndarray, sides: np.ndarray, offers: _Offers, bounds: np.ndarray, stop: np.ndarray, first: int
) -> None:
    """Search for the slots that might better their piece's best edge, remembering that for the latest pieces."""
    latest = view(scratch(_REMEMBERED), np.int64, _REMEMBERED)
    bests = view(scratch(_REMEMBERED), np.float64, _REMEMBERED)
    for at in range(_REMEMBERED):
        latest[at] = NONE
    for slot in range(first, min(first + _SLOTS_IN_A_TASK, len(bounds))):
        side, at = sides[slot], sides[slot] % _REMEMBERED
        if latest[at] != side:
            latest[at], bests[at] = side, bounds[side]
        if offers.partners[slot] == NONE and offers.lengths[slot] < bests[at] and not stop[0]:
            offers.partners[slot], bests[at] = best_other(probe, cells[slot], bests[at])
            offers.lengths[slot] = bests[at]


def edges_by_blocks(blocks: Blocks, rows: np.ndarray, pieces: np.ndarray, floors: np.ndarray) -> Edges:
    """Prim's method, a whole piece at a time, which compares each pair from two pieces once."""
    outside, (names, sizes) = rows, np.unique(pieces[rows], return_counts=True)
    partners, lengths, piece = np.full(len(rows), NONE), np.full(len(rows), np.inf), names[sizes.argmax()]
    edges = Edges(np.empty(len(names) - 1, np.int64), np.empty(len(names) - 1, np.int64), np.empty(len(names) - 1))

    def compare(joining: np.ndarray, part: slice) -> None:
        offers = _Offers(partners[part], lengths[part])
        _shorten(blocks.links(joining, outside[part]), joining, floors[joining], floors[outside[part]], offers)

    # A step is a block of rows, so that the bar moves and stops come through while a large piece is compared.
    ticks, joined = blocks.workers.steps(range(0, len(rows), _BLOCK_ROWS)), 0
    for at in range(len(names) - 1):
        stays = pieces[outside] != piece
        joining, outside, partners, lengths = outside[~stays], outside[stays], partners[stays], lengths[stays]
        for some in np.split(joining, range(_BLOCK_ROWS, len(joining), _BLOCK_ROWS)):
            step = _BLOCK_VALUES // max(len(some), 16)
            blocks.workers.run([partial(compare, some, slice(i, i + step)) for i in range(0, len(outside), step)])
            if (joined + len(some)) // _BLOCK_ROWS > joined // _BLOCK_ROWS:
                next(ticks, None)
            joined += len(some)
        best = lengths.argmin()
        edges.left[at], edges.right[at], edges.heights[at] = outside[best], partners[best], lengths[best]
        piece = pieces[outside[best]]
    return edges.take(edges.right != NONE)


@loop
def _shorten(
    block: np.ndarray, rows: np.ndarray, row_floors: np.ndarray, column_floors: np.ndarray, offers: _Offers
) -> None:
    for at in range(len(rows)):
        distances, row, floor = block[at], rows[at], row_floors[at]
        for column in range(len(distances)):
            length = max(max(floor, column_floors[column]), distances[column])
            if (length < offers.lengths[column]) & (distances[column] == distances[column]):
                offers.partners[column], offers.lengths[column] = row, length

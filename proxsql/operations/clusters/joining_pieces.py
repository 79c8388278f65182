"""The shortest edges that join up a partition's pieces: through a tree for few columns, or else block by block.

An edge is as long as the larger of its distance and its rows' floors. `pieces` names each piece by its lowest row.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import scratch, view
from proxsql.compiler.jit import loop
from proxsql.operations.clusters.box_tree import NO_SLOT, BoxTree, best_other, panel_kernel, plant, refit_all
from proxsql.operations.clusters.coordinates import Coordinates, power_of
from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.edges import Edges, join_all
from proxsql.rows.comparison import Comparison
from proxsql.runtime.workers import Workers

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
    order = coordinates.take(rows).spatial_order(workers)
    rows, slots = rows[order], np.arange(len(rows))
    _, firsts, sides = np.unique(pieces[rows], return_index=True, return_inverse=True)
    sides = firsts[sides]
    tree = plant(coordinates.take(rows), floors[rows], sides, panel_kernel(coordinates.p, skipping=coordinates.gaps))
    offers, found = _Offers(np.full(len(rows), NO_SLOT), floors[rows]), []
    for _ in workers.steps(range(math.ceil(math.log2(len(firsts))))):
        offers.partners[sides[offers.partners] == sides] = NO_SLOT
        bounds, offering = np.full(len(rows), limit), np.flatnonzero(offers.partners != NO_SLOT)
        np.minimum.at(bounds, sides[offering], offers.lengths[offering])
        bounds[np.bincount(sides).argmax()] = 0.0  # the largest piece is spared, since the others find it
        search = partial(_search, tree, offers, bounds, workers.stop)
        workers.run([partial(search, first) for first in range(0, len(rows), _SLOTS_IN_A_TASK)])
        offering = np.flatnonzero(offers.partners != NO_SLOT)
        np.minimum.at(bounds, sides[offering], offers.lengths[offering])
        best = offering[offers.lengths[offering] == bounds[sides[offering]]]
        edges = Edges(best, offers.partners[best], offers.lengths[best])
        found.append(edges.take(join_all(sides, edges.left, edges.right)))
        if not len(best) or (sides == slots).sum() == 1:
            break
        tree.sides[: len(rows)] = sides
        refit_all(tree, False)
    return Edges.joined(*found).among(rows)


@loop
def _search(tree: BoxTree, offers: _Offers, bounds: np.ndarray, stop: np.ndarray, first: int) -> None:
    """Search for the slots that might better their piece's best edge, remembering that for the latest pieces."""
    sides, bests = (
        view(scratch(_REMEMBERED), np.int64, _REMEMBERED),
        view(scratch(_REMEMBERED), np.float64, _REMEMBERED),
    )
    for cell in range(_REMEMBERED):
        sides[cell] = NO_SLOT
    for slot in range(first, min(first + _SLOTS_IN_A_TASK, len(bounds))):
        side = int(tree.sides[slot])
        cell = side % _REMEMBERED
        if sides[cell] != side:
            sides[cell], bests[cell] = side, bounds[side]
        if offers.partners[slot] == NO_SLOT and offers.lengths[slot] < bests[cell] and not stop[0]:
            offers.partners[slot], bests[cell] = best_other(tree, slot, bests[cell])
            offers.lengths[slot] = bests[cell]


def edges_by_blocks(blocks: Blocks, rows: np.ndarray, pieces: np.ndarray, floors: np.ndarray) -> Edges:
    """Prim's method, a whole piece at a time, which compares each pair from two pieces once."""
    outside, (names, sizes) = rows, np.unique(pieces[rows], return_counts=True)
    partners, lengths, piece = np.full(len(rows), NO_SLOT), np.full(len(rows), np.inf), names[sizes.argmax()]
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
    return edges.take(edges.right != NO_SLOT)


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

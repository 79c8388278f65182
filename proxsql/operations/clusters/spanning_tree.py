"""The minimum spanning forest under mutual reachability, for any measure, with no matrix.

Lists of nearest neighbours prove most of its edges. The pieces that they leave are then joined up.
"""

import math
from collections.abc import Iterator

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.operations.clusters.coordinates import coordinates_of
from proxsql.operations.clusters.core_distances import Neighbours, neighbours_of
from proxsql.operations.clusters.distance_blocks import Blocks, link_lengths
from proxsql.operations.clusters.edges import Edges, join_all, merges_of
from proxsql.operations.clusters.joining_pieces import edges_by_blocks, edges_by_tree, suits_a_tree
from proxsql.operations.clusters.rows_to_cluster import originals_of, partitions
from proxsql.operations.problem import Problem
from proxsql.rows.comparison import BOTH_COVER
from proxsql.search.collect import NO_NEIGHBOUR

_LISTED_FOR_A_TREE, _LISTED_FOR_BLOCKS = 4, 16
_TREE_FROM_ROWS = 500


def spanning_forest(problem: Problem, members: np.ndarray, min_samples: int) -> tuple[Edges, np.ndarray]:
    """Its edges, the shorter distance first so that it can break ties, and each member's core distance."""
    comparison, originals = problem.comparison, originals_of(problem, members)
    copies = np.bincount(originals[members], minlength=len(members))
    has_tree = suits_a_tree(comparison) and np.count_nonzero(copies) >= _TREE_FROM_ROWS
    lists = neighbours_of(problem, copies, min_samples, _LISTED_FOR_A_TREE if has_tree else _LISTED_FOR_BLOCKS)
    pieces = np.arange(len(members))
    found = list(_proven_edges(problem, lists, pieces))

    parts = [rows for rows in partitions(problem, lists.cores < np.inf) if pieces[rows].max() > rows[0]]
    small = [rows for rows in parts if not has_tree or len(rows) < _TREE_FROM_ROWS]
    if small:
        blocks = Blocks(comparison, problem.workers)
        found += [edges_by_blocks(blocks, rows, pieces, lists.cores) for rows in problem.workers.steps(small)]
    if len(small) < len(parts):
        coordinates = coordinates_of(comparison, problem.workers)
        floors = coordinates.power_between(lists.anchors)
        for rows in problem.workers.steps([rows for rows in parts if len(rows) >= _TREE_FROM_ROWS]):
            found.append(edges_by_tree(coordinates, rows, pieces, floors, math.inf, problem.workers))

    spare, cores = np.flatnonzero(members & (copies == 0)), lists.cores[originals]
    left, right, _ = Edges.joined(Edges(spare, originals[spare], cores[spare]), *found)
    lengths = link_lengths(comparison, left, right)
    heights = np.maximum(np.maximum(cores[left], cores[right]), lengths)
    return Edges(left, right, heights).take(np.argsort(lengths, kind="stable")), cores


def _proven_edges(problem: Problem, lists: Neighbours, pieces: np.ndarray) -> Iterator[Edges]:
    """Borůvka's rounds, for the pieces whose best listed edge no unlisted one can beat. It updates `pieces`."""
    comparison, lengths = problem.comparison, lists.distances
    unlisted = np.maximum(lists.cores, lengths[:, -1] if comparison.measure.symmetric else 0.0)
    if comparison.needs_cover or not comparison.measure.symmetric:
        rows, ranks = np.nonzero(lists.rows != NO_NEIGHBOUR)
        if comparison.measure.symmetric:
            is_link = comparison.covers(rows, lists.rows[rows, ranks]) == BOTH_COVER
            lengths[rows[~is_link], ranks[~is_link]] = np.inf
        else:
            lengths[rows, ranks] = np.fmin(link_lengths(comparison, rows, lists.rows[rows, ranks]), np.inf)
    left_over = np.count_nonzero(lists.cores < np.inf)
    while True:
        problem.workers.checkpoint()
        best, bounds = Edges(pieces.copy(), pieces.copy(), np.full(len(pieces), np.inf)), unlisted.copy()
        _best_listed(lists, pieces, best, bounds)
        edges = best.take((best.heights <= bounds) & (best.heights < np.inf))
        yield (edges := edges.take(join_all(pieces, edges.left, edges.right)))
        left_over -= len(edges.left)
        if 8 * len(edges.left) <= left_over:
            return


@loop
def _best_listed(lists: Neighbours, pieces: np.ndarray, best: Edges, bounds: np.ndarray) -> None:
    """At each piece's lowest row, gather its shortest listed edge and the least of its rows' bounds."""
    for row in range(len(pieces)):
        piece = pieces[row]
        bounds[piece] = min(bounds[piece], bounds[row])
        for rank in range(lists.rows.shape[1]):
            other, length = lists.rows[row, rank], max(lists.distances[row, rank], lists.cores[row])
            if length < best.heights[piece] and pieces[other] != piece and lists.cores[other] < best.heights[piece]:
                best.left[piece], best.right[piece], best.heights[piece] = row, other, max(length, lists.cores[other])


def hierarchies(problem: Problem, members: np.ndarray, edges: Edges) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each partition's members and their merges, in SciPy's linkage format. Tied edges keep their order."""
    edges = edges.take(np.argsort(edges.heights, kind="stable"))
    edges = edges.take(np.argsort(problem.groups.left[edges.left], kind="stable"))
    groups, places = problem.groups.left[edges.left], np.empty(len(members), np.int64)
    for rows in partitions(problem, members):
        places[rows], group = np.arange(len(rows)), problem.groups.left[rows[0]]
        yield rows, merges_of(edges.take(slice(*np.searchsorted(groups, [group, group + 1]))).among(places), len(rows))

"""DBSCAN's cores where rows have too many others within the radius to list every pair.

Each row's nearest few tell whether it is a core, and join most cores up. Only pairs between pieces are then sought.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from proxsql.operations.clusters.coordinates import coordinates_of
from proxsql.operations.clusters.core_distances import Neighbours, neighbours_of
from proxsql.operations.clusters.distance_blocks import Blocks, link_lengths
from proxsql.operations.clusters.edges import Edges, join_all
from proxsql.operations.clusters.joining_pieces import edges_by_tree, suits_a_tree
from proxsql.operations.clusters.rows_to_cluster import partitions
from proxsql.operations.operation import NULL
from proxsql.operations.problem import Problem
from proxsql.rows.comparison import BOTH_COVER
from proxsql.rows.conditions import Conditions, Differing
from proxsql.rows.groups import Slots
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.radius import widened
from proxsql.search.search import within

_LISTED = 4
_DENSE_FROM = 32  # neighbours for each row, beyond twice `min_samples`
_FROM_ROWS = 1000
_COUNTED_AT_ONCE = 512


def is_dense(problem: Problem, searched: np.ndarray, radius: float, min_samples: int) -> bool:
    """Judged by a sample of pairs."""
    slots = Slots.of(problem.groups.only(searched, searched).left, problem.groups.count)
    if slots.sizes.max(initial=0) < _FROM_ROWS or not problem.comparison.measure.symmetric:
        return False
    random = np.random.default_rng(0)
    left = random.integers(len(slots.rows), size=len(slots.rows) // 4)
    groups = slots.groups[left]
    right = slots.starts[groups] + random.integers(slots.sizes[groups])
    is_near = (link_lengths(problem.comparison, slots.rows[left], slots.rows[right]) <= radius) & (left != right)
    return bool(np.mean(is_near * slots.sizes[groups]) > _DENSE_FROM + 2 * min_samples)


def cores_by_neighbours(
    problem: Problem, copies: np.ndarray, radius: float, min_samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The forest of cores; and each row if it is a core, or else `NULL`."""
    comparison, every_row = problem.comparison, np.arange(len(copies))
    lists = neighbours_of(problem, copies, min_samples, _LISTED + min_samples * comparison.needs_cover, radius)
    is_link, is_core = lists.rows != NO_NEIGHBOUR, lists.cores < np.inf
    if comparison.needs_cover:
        is_link[is_link] = comparison.covers(np.nonzero(is_link)[0], lists.rows[is_link]) == BOTH_COVER
        is_core = _sizes_by_links(problem, copies, radius, min_samples, lists, is_link) >= min_samples
    is_link &= is_core[:, None] & is_core[lists.rows]
    pieces = every_row.copy()
    join_all(pieces, np.nonzero(is_link)[0].copy(), lists.rows[is_link])
    (_join_by_tree if suits_a_tree(comparison) else _join_by_search)(problem, is_core, pieces, radius)
    return pieces, np.where(is_core, every_row, NULL)


def _sizes_by_links(
    problem: Problem, copies: np.ndarray, radius: float, min_samples: int, lists: Neighbours, is_link: np.ndarray
) -> np.ndarray:
    """A list may be full of rows that its own cannot stand for. Such a row counts on until it has enough."""
    sizes = copies + (copies[lists.rows] * is_link).sum(axis=1)
    is_doubtful = (sizes < min_samples) & (lists.rows[:, -1] != NO_NEIGHBOUR)
    blocks = Blocks(problem.comparison, problem.workers)

    def count(rows: np.ndarray, columns: np.ndarray, part: slice) -> None:
        is_near = (blocks.links(rows[part], columns) <= widened(radius)) & (rows[part, None] != columns)
        sizes[rows[part]] += np.einsum("ij,j->i", is_near, copies[columns])

    sizes[is_doubtful] = copies[is_doubtful]
    for members in partitions(problem, copies > 0):
        rows, shuffled = members[is_doubtful[members]], np.random.default_rng(0).permutation(members)
        for first in range(0, len(members), _COUNTED_AT_ONCE):
            rows, columns = rows[sizes[rows] < min_samples], shuffled[first : first + _COUNTED_AT_ONCE]
            blocks.by_rows(len(rows), len(columns), partial(count, rows, columns))
    return sizes


def _join_by_tree(problem: Problem, is_core: np.ndarray, pieces: np.ndarray, radius: float) -> None:
    comparison = problem.comparison
    space, floors = coordinates_of(comparison, problem.workers), np.zeros(len(pieces))
    assert comparison.measure.norm is not None
    # The limit need only be generous, since each edge is checked by its true distance.
    reach = comparison.measure.norm.reach(radius * 1.001 + 1e-12 * (comparison.measure.high < np.inf))
    limit = space.power_at(reach) + 1e-300
    parts = [rows for rows in partitions(problem, is_core) if pieces[rows].max() > rows[0]]
    edges = Edges.joined(*(edges_by_tree(space, rows, pieces, floors, limit, problem.workers) for rows in parts))
    edges = edges.take(link_lengths(comparison, edges.left, edges.right) <= widened(radius))
    join_all(pieces, edges.left, edges.right)


def _join_by_search(problem: Problem, is_core: np.ndarray, pieces: np.ndarray, radius: float) -> None:
    """Search between pieces, and start again with the larger ones whenever the pairs pour in."""
    allowance, groups = 4 * len(pieces), problem.groups.left
    while True:
        sizes, largest = np.bincount(pieces[is_core], minlength=len(pieces)), np.zeros(problem.groups.count, np.int64)
        ascending = np.flatnonzero(sizes)[np.argsort(sizes[sizes > 0], kind="stable")]
        largest[groups[ascending]] = ascending
        comparison, asking, seen = problem.comparison, is_core & (pieces != largest[groups]), 0
        if 2 * asking.sum() > is_core.sum():
            asking = is_core  # a self-join compares each pair once
        else:
            comparison = replace(comparison, left=replace(comparison.left))  # the few ask as a second table
        conditions = Conditions(differing=(Differing(pieces.copy(), pieces.copy()),))
        apart = problem.groups.only(asking, is_core)._replace(conditions=conditions)
        for pairs in within(comparison, apart, radius, problem.workers):
            pairs = pairs[comparison.covers(pairs["left"], pairs["right"]) == BOTH_COVER]
            join_all(pieces, pairs["left"].copy(), pairs["right"].copy())
            if (seen := seen + len(pairs)) > allowance:
                break
        else:
            return
        allowance *= 2

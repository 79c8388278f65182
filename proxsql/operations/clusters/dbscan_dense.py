"""DBSCAN's cores where rows have too many others within the radius to list every pair.

A few neighbours tell whether a row is a core, and join most cores up. Only pairs between pieces are then sought.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from proxsql.operations.clusters.coordinates import Coordinates, coordinates_of
from proxsql.operations.clusters.core_distances import Neighbours, neighbours_of
from proxsql.operations.clusters.distance_blocks import Blocks, link_lengths
from proxsql.operations.clusters.edges import Edges, join_all
from proxsql.operations.clusters.joining_pieces import edges_by_tree, suits_a_tree
from proxsql.operations.clusters.near_enough import count_near
from proxsql.operations.clusters.rows_to_cluster import partitions
from proxsql.operations.operation import NULL
from proxsql.operations.problem import Problem
from proxsql.rows.comparison import BOTH_COVER
from proxsql.rows.conditions import Conditions, Differing
from proxsql.rows.groups import Slots
from proxsql.search.box_tree import WORTH_A_TREE
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.radius import widened
from proxsql.search.search import within

_LISTED = 4
_DENSE_FROM = 32  # neighbours for each row, beyond twice `min_samples`
_FROM_ROWS = 1000
_COUNTED_AT_ONCE = 512
_SAMPLE_TO_SPARE, _LARGEST_SAMPLE = 6, 0.15


def crowding(problem: Problem, searched: np.ndarray, radius: float, min_samples: int) -> float:
    """A row's mean count of others within the radius, judged by a sample; 0 if listing every pair is the better way."""
    slots = Slots.of(problem.groups.only(searched, searched).left, problem.groups.count)
    if slots.sizes.max(initial=0) < _FROM_ROWS or not problem.comparison.measure.symmetric:
        return 0.0
    random = np.random.default_rng(0)
    left = random.integers(len(slots.rows), size=len(slots.rows) // 4)
    groups = slots.groups[left]
    right = slots.starts[groups] + random.integers(slots.sizes[groups])
    is_near = (link_lengths(problem.comparison, slots.rows[left], slots.rows[right]) <= radius) & (left != right)
    mean = float(np.mean(is_near * slots.sizes[groups]))
    return mean if mean > _DENSE_FROM + 2 * min_samples else 0.0


def cores_by_neighbours(
    problem: Problem, copies: np.ndarray, radius: float, min_samples: int, crowd: float
) -> tuple[np.ndarray, np.ndarray]:
    """The forest of cores; and each row if it is a core, or else `NULL`."""
    coordinates = coordinates_of(problem.comparison, problem.workers) if suits_a_tree(problem.comparison) else None
    if coordinates and len(copies) >= WORTH_A_TREE * problem.groups.count:
        is_core, links = count_near(problem, coordinates, copies, radius, min_samples)
    else:
        is_core, links = _count_by_search(problem, copies, radius, min_samples, crowd)
    is_link, pieces = (links != NO_NEIGHBOUR) & is_core[:, None] & is_core[links], np.arange(len(copies))
    join_all(pieces, np.nonzero(is_link)[0].copy(), links[is_link])
    if coordinates:
        _join_by_tree(problem, coordinates, is_core, pieces, radius)
    else:
        _join_by_search(problem, is_core, pieces, radius)
    return pieces, np.where(is_core, np.arange(len(copies)), NULL)


def _count_by_search(
    problem: Problem, copies: np.ndarray, radius: float, min_samples: int, crowd: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `count_near`. Where the rows are very crowded, most find enough others in a sample."""
    comparison = problem.comparison
    listed = _LISTED + min_samples * comparison.needs_cover
    share = _SAMPLE_TO_SPARE * max(listed, min_samples) / crowd
    sample = np.random.default_rng(0).random(len(copies)) < share if share < _LARGEST_SAMPLE else None
    lists = neighbours_of(problem, copies, min_samples, listed, radius, sample)
    if not comparison.needs_cover:
        return lists.cores < np.inf, lists.rows
    is_link = lists.rows != NO_NEIGHBOUR
    is_link[is_link] = comparison.covers(np.nonzero(is_link)[0], lists.rows[is_link]) == BOTH_COVER
    sizes = _sizes_by_links(problem, copies, radius, min_samples, lists, is_link)
    return sizes >= min_samples, np.where(is_link, lists.rows, NO_NEIGHBOUR)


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


def _join_by_tree(
    problem: Problem, coordinates: Coordinates, is_core: np.ndarray, pieces: np.ndarray, radius: float
) -> None:
    comparison, floors = problem.comparison, np.zeros(len(pieces))
    limit = coordinates.bound_at(comparison.measure, radius)
    parts = [rows for rows in partitions(problem, is_core) if pieces[rows].max() > rows[0]]
    edges = Edges.joined(*(edges_by_tree(coordinates, rows, pieces, floors, limit, problem.workers) for rows in parts))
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

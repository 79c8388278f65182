"""Which rows a clustering works on: those with distances, less the copies and thin rows that follow another."""

import numpy as np

from proxsql.operations.checks import require_non_negative, require_rows
from proxsql.operations.clusters.edges import Edges
from proxsql.operations.problem import Problem
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.groups import NO_GROUP, Slots
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.duplicates import find_copies

_PROBES = 64


def with_distances(problem: Problem) -> np.ndarray:
    return problem.comparison.left.usable & (problem.groups.left != NO_GROUP)


def rows_to_cluster(problem: Problem, k: int | None = None) -> np.ndarray:
    """The rows with distances, after the checks that make them fit for k clusters."""
    require_non_negative(problem, "clustering")
    members = with_distances(problem)
    if k is not None and len(members):
        require_rows(k, int(members.sum()), "rows to cluster")
    return members


def partitions(problem: Problem, members: np.ndarray) -> list[np.ndarray]:
    """The members of each partition that has any."""
    slots = Slots.of(problem.groups.only(members, members).left, problem.groups.count)
    return [rows for rows in np.split(slots.rows, slots.starts[1:-1]) if len(rows)]


def originals_of(problem: Problem, members: np.ndarray) -> np.ndarray:
    """The first of each member's copies, whose pairs would otherwise grow as the square of their number."""
    comparison, rows, originals = problem.comparison, np.flatnonzero(members), np.arange(len(members))
    if comparison.measure.symmetric:
        originals[rows] = find_copies(comparison, rows, problem.groups.left[rows])[1]
        copies = rows[originals[rows] != rows]
        apart = copies[comparison.distances(copies, originals[copies]) != 0]  # not every measure puts copies at 0
        originals[apart] = apart
    return originals


def nearest_hosts(problem: Problem, guests: np.ndarray, hosts: np.ndarray, radius: float | None = None) -> Edges:
    """From each guest to the nearest host that can stand for it, where there is one."""
    if not guests.any() or not hosts.any():
        return Edges.joined()
    found = problem.nearest(1, radius, problem.groups.only(guests, hosts))
    return Edges(found.left, found.right, found.dist).take(found.right != NO_NEIGHBOUR)


def without_followers(problem: Problem, members: np.ndarray) -> tuple[np.ndarray, Edges]:
    """The members that shape a hierarchy, and an edge to one of them from each of the others.

    A row is too thin to shape it if it cannot stand for a quarter of the rows that can stand for it. Left in, it would
    have few links or none, and pass for a cluster of its own.
    """
    if not problem.comparison.needs_cover:
        return members, Edges.joined()
    slots = Slots.of(problem.groups.only(members, members).left, problem.groups.count)
    starts, sizes = slots.starts[slots.groups], slots.sizes[slots.groups]

    def are_thin(part: slice) -> np.ndarray:
        rows, (standing, one_way) = slots.rows[part], np.zeros((2, len(slots.rows[part])), np.int64)
        for share in (np.arange(_PROBES) + np.random.default_rng(0).random(_PROBES)) / _PROBES:
            probes = slots.rows[starts[part] + (share * sizes[part]).astype(np.int64)]
            covers = problem.comparison.covers(rows, probes)
            standing += (covers & RIGHT_COVERS != 0) & (probes != rows)
            one_way += covers == RIGHT_COVERS
        return 4 * one_way >= standing

    thin = np.zeros(len(members), bool)
    thin[slots.rows] = np.concatenate([thin[:0], *problem.workers.by_rows(len(slots.rows), _PROBES, are_thin)])
    followers, leading = nearest_hosts(problem, thin, members & ~thin), members.copy()
    leading[followers.left] = False
    return leading, followers

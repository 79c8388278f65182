"""Greedy matching without the matrix.

Greedy order takes a pair exactly when each of its rows is the other's nearest free row. Following nearest rows from
any start must reach such a pair, so each row needs only a few look-ups. They come from kNN lists, which are
made again for the rows still free. While that settles few rows, scans get as much time as the lists took.
"""

import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from proxsql.compiler.jit import helper, loop
from proxsql.operations.joins import NEIGHBOUR_COLUMNS, count, distance
from proxsql.operations.operation import NULL, Argument, Batch, Operation
from proxsql.operations.problem import Problem
from proxsql.rows.comparison import distance as distance_between
from proxsql.rows.groups import NO_GROUP, Slots
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import nearest

_LISTED = 8
_SCANNED_IN_A_SECOND = 2e8


@helper
def _scan(scorer: int, row: int, lefts: int, others: np.ndarray, room: np.ndarray, radius: float) -> int:
    best, best_dist = NO_NEIGHBOUR, np.inf
    for other in others:
        if room[other]:
            dist = distance_between(scorer, min(row, other), max(row, other) - lefts)
            if dist <= radius and (best == NO_NEIGHBOUR or dist < best_dist):
                best, best_dist = other, dist
    return best


@loop
def _follow_chains(
    scorer: int,
    lefts: int,
    lists: np.ndarray,
    starts: np.ndarray,
    listed: int,
    members: np.ndarray,
    rivals: np.ndarray,
    radius: float,
    budget: int,
    room: np.ndarray,
    partners: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Rows are numbered left, then right. Each has `room` for partners among its `rivals`, a range of `members`."""
    cursors, chain, depth = starts[:-1].copy(), np.empty(len(room) + 1, np.int64), 0
    stuck = np.zeros(len(room), np.bool_)  # its chain needs a scan that the budget does not allow
    for start in range(lefts):
        while depth or (room[start] and not stuck[start]):
            if depth == 0:
                chain[0], depth = start, 1
            row = chain[depth - 1]
            while (
                cursors[row] < starts[row + 1] and lists[cursors[row]] != NO_NEIGHBOUR and not room[lists[cursors[row]]]
            ):
                cursors[row] += 1
            best = lists[cursors[row]] if cursors[row] < starts[row + 1] else NO_NEIGHBOUR
            used_up = best == NO_NEIGHBOUR and starts[row + 1] - starts[row] >= listed
            if stuck[row] or (used_up and (budget <= 0 or stop[0])):
                stuck[chain[:depth]], depth = True, 0
                continue
            if used_up:
                budget -= rivals[row, 1] - rivals[row, 0]
                best = _scan(scorer, row, lefts, members[rivals[row, 0] : rivals[row, 1]], room, radius)
            if best == NO_NEIGHBOUR:
                room[row], depth = 0, depth - 1
            elif depth > 1 and best == chain[depth - 2]:
                partners[max(row, best) - lefts] = min(row, best)
                room[row] -= 1
                room[best] -= 1
                depth -= 2
            else:
                chain[depth], depth = best, depth + 1


def _partners(problem: Problem, k: int, radius: float) -> np.ndarray:
    """The left row that each right row is matched with."""
    comparison, workers, lefts, listed = problem.comparison, problem.workers, len(problem.left), _LISTED + min(k, 64)
    room = np.concatenate([np.full(lefts, k), np.ones(len(problem.right), np.int64)])
    partners = np.full(len(problem.right), NULL)
    while True:
        groups = problem.groups.only(
            comparison.left.usable & (room[:lefts] > 0), comparison.right.usable & (room[lefts:] > 0)
        )
        room[np.concatenate(groups[:2]) == NO_GROUP] = 0
        if not (room[:lefts].any() and room[lefts:].any()):
            return partners
        started = time.perf_counter()
        forward = nearest(comparison, groups, listed, radius, workers)
        backward = nearest(
            comparison.reversed(), groups._replace(left=groups.right, right=groups.left), listed, radius, workers
        )
        lists = np.concatenate(
            [np.where(forward.right == NO_NEIGHBOUR, NO_NEIGHBOUR, forward.right + lefts), backward.right]
        )
        starts = np.concatenate([forward.starts[:-1], backward.starts + len(forward.right)])
        left, right = (Slots.of(side, groups.count) for side in groups[:2])
        members = np.concatenate([left.rows, right.rows + lefts])
        rivals = np.concatenate(
            [right.starts[groups.left[:, None] + [0, 1]] + len(left.rows), left.starts[groups.right[:, None] + [0, 1]]]
        )
        # The clock decides only when to make new lists, never which rows are matched.
        budget, free = int((time.perf_counter() - started) * _SCANNED_IN_A_SECOND), np.count_nonzero(room)
        follow = partial(
            _follow_chains, comparison.scorer.address, lefts, lists, starts, listed, members, rivals, radius
        )
        workers.aside(partial(follow, 0, room, partners, workers.stop))
        if np.count_nonzero(room) > 0.8 * free:
            workers.aside(partial(follow, budget, room, partners, workers.stop))


def _match(problem: Problem, k: int, radius: float | None) -> Iterator[Batch]:
    partners = _partners(problem, k, math.inf if radius is None else radius)
    right = np.flatnonzero(partners != NULL)
    left, alone = partners[right], np.setdiff1d(np.arange(len(problem.left)), partners)
    dist = np.concatenate([problem.comparison.distances(left, right), np.full(len(alone), np.nan)])
    left, right = np.concatenate([left, alone]), np.concatenate([right, np.full(len(alone), NULL)])
    order = np.lexsort((right, dist, left))
    left, right = left[order], right[order]
    rank = np.arange(len(left)) - np.searchsorted(left, left) + 1
    yield left, right, dist[order], np.where(right == NULL, NULL, rank)


MATCH = Operation(
    "match",
    _match,
    NEIGHBOUR_COLUMNS,
    {"k": Argument(count, 1), "radius": Argument(distance)},
    other="required",
    sql_name="match_pairs",
)

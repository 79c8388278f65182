"""One round of greedy matching, without sorting the pairs.

Greedy order takes a pair exactly when each of its rows is the other's nearest free row. Following nearest rows from
any start must reach such a pair, so each row needs only a few look-ups. Copies wait in one queue, lowest row first.
"""

from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.jit import helper, loop
from proxsql.errors import ProxsqlError
from proxsql.operations.matching.free_rows import is_planted, mark_item, nearest_remaining
from proxsql.search.box_tree import NONE
from proxsql.search.collect import item


class Queues(NamedTuple):
    """The left table's queues, then the right one's, then one that is always empty."""

    lefts: int
    rows: np.ndarray
    place: np.ndarray  # of each queue's head among `rows`
    stop: np.ndarray
    head: np.ndarray  # the row at that place, or NONE
    partner: np.ndarray  # of each right row
    round: np.ndarray  # in which each right row was taken


class Shortlists(NamedTuple):
    """For each queue, the other table's nearest queues at the time of a search."""

    cursor: np.ndarray
    stop: np.ndarray
    queue: np.ndarray
    row: np.ndarray  # the listed queue's head at that time
    dist: np.ndarray
    last_dist: np.ndarray  # every queue that is not listed comes after this distance and `last_row`
    last_row: np.ndarray


@helper
def _listed_nearest(queues: Queues, lists: Shortlists, own: int) -> tuple[int, float, bool]:
    """The best queue on a list, its distance, and whether no other can be better."""
    at, stop, head = lists.cursor[own], lists.stop[own], queues.head
    while at < stop and head[lists.queue[at]] == NONE:
        at += 1
    if own < queues.lefts:  # right rows never come back, while left ones do for the next round
        lists.cursor[own] = at
    if at == stop:
        return NONE, np.inf, lists.last_row[own] == NONE
    best, dist = lists.queue[at], lists.dist[at]
    for tied in range(at + 1, stop):
        if lists.dist[tied] > dist or lists.row[tied] > head[best]:
            break
        if NONE != head[lists.queue[tied]] < head[best]:
            best = lists.queue[tied]
    return best, dist, lists.last_row[own] == NONE or dist < lists.last_dist[own] or head[best] <= lists.last_row[own]


@helper
def _move_head(queues: Queues, forest: Any, queue: int, steps: int) -> None:
    queues.place[queue] += steps
    is_empty = queues.place[queue] == queues.stop[queue]
    queues.head[queue] = NONE if is_empty else queues.rows[queues.place[queue]]
    if forest is not None and is_empty:
        mark_item(forest, queue, False)


@loop
def follow_chains(queues: Queues, lists: Shortlists, forest: Any, budget: int, round: int) -> None:
    """Match all that the lists can settle. With a `forest`, search it too, until `budget` units of work are done."""
    chain, links, depth = np.empty(2 * queues.lefts + 2, np.int64), np.empty(2 * queues.lefts + 2), 0
    stuck = np.zeros(queues.lefts + 1, np.bool_)
    for start in range(queues.lefts):
        while depth or (queues.head[start] != NONE and not stuck[start]):
            if depth == 0:
                chain[0], depth = start, 1
            own = chain[depth - 1]
            best, dist, is_sure = _listed_nearest(queues, lists, own)
            if forest is not None and not is_sure and budget > 0 and is_planted(forest, own):
                if best == NONE and depth > 1:
                    best, dist = chain[depth - 2], links[depth - 1]
                best, dist, work = nearest_remaining(forest, queues.head, own, best, dist)
                budget, is_sure = budget - work, True
            if forest is not None and item(forest.stop, np.int64, 0):
                return
            if not is_sure or (own < queues.lefts and stuck[own]):
                for link in range(0, depth, 2):
                    stuck[chain[link]] = True
                depth = 0
            elif best == NONE:  # nor will it find a partner in a later round
                queues.stop[own], depth = queues.place[own], depth - 1
                _move_head(queues, forest, own, 0)
            elif depth > 1 and best == chain[depth - 2]:
                right = queues.head[max(own, best)]
                queues.partner[right], queues.round[right] = queues.head[min(own, best)], round
                _move_head(queues, forest, own, 1)
                _move_head(queues, forest, best, 1)
                depth -= 2
            elif depth == len(chain):
                raise ProxsqlError("the measure gave two different distances for one pair of rows")
            else:
                chain[depth], links[depth], depth = best, dist, depth + 1

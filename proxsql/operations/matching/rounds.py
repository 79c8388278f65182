"""Greedy matching in rounds, without the matrix.

A row's nearest free row is looked up in lists of neighbours, which are made again for the rows still free. Where that
settles few rows, as when the tables lie apart and all want the same partners, trees of the free rows take over.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.operations.equal_rows import equal_rows
from proxsql.operations.joins import NEIGHBOUR_COLUMNS, count, distance
from proxsql.operations.matching.chains import Queues, Shortlists, follow_chains
from proxsql.operations.matching.free_rows import mark_all, plant, trees_suffice
from proxsql.operations.operation import NULL, Argument, Batch, Operation
from proxsql.operations.problem import Problem
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.groups import NO_GROUP, Slots
from proxsql.search.box_tree import NONE
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.radius import widened
from proxsql.search.search import Nearest, nearest

_SHORTEST_LIST = 8
_FEW_ENTRIES, _MOST_ENTRIES = 1 << 16, 1 << 21
_TREES_FROM_QUEUES = 8192  # fewer are matched sooner than trees are compiled or loaded
_WORK_IN_A_SECOND = 2.5e8
_FIRST_TRY = 0.1  # of the time that the lists took
_NO_LIMIT = 2**62


class _Matching:
    def __init__(self, problem: Problem, radius: float) -> None:
        self.comparison, self.groups, self.workers = problem.comparison, problem.groups, problem.workers
        self.radius = radius
        # The rule on gaps points from left to right, so backward lists are made without it and sifted afterwards.
        self.backward = replace(self.comparison.reversed(), min_compared=self.comparison.min_compared or 1)
        equal = equal_rows(self.backward, self.groups.reversed()), equal_rows(self.comparison, self.groups)
        self.firsts = [np.flatnonzero(each.sizes) for each in equal]
        self.lefts, total = len(self.firsts[0]), sum(map(len, self.firsts))
        self.queue_of = []  # for each table's rows, and for NO_NEIGHBOUR
        for each, firsts, offset in zip(equal, self.firsts, (0, self.lefts), strict=True):
            numbers = np.full(len(each.first), NO_GROUP)
            numbers[firsts] = offset + np.arange(len(firsts))
            self.queue_of.append(np.append(numbers[each.first], total))
        sides = [Slots.of(each[:-1], total + 1) for each in self.queue_of]
        rows, starts = np.concatenate([side.rows for side in sides]), sides[0].starts + sides[1].starts
        self.opening = starts[: self.lefts].copy()
        heads, partners = np.concatenate([*self.firsts, [NONE]]), np.full((2, len(problem.right)), NULL)
        self.queues = Queues(self.lefts, rows, starts[:-1].copy(), starts[1:].copy(), heads, *partners)

    def run(self, k: int) -> None:
        queues, lefts, total = self.queues, self.lefts, len(self.queues.head) - 1
        if not 0 < lefts < total:
            return
        only_trees = total >= _TREES_FROM_QUEUES and trees_suffice(self.comparison, self.groups, total)
        opening_lists = self._no_lists()
        for round in range(1, k + 1):
            self.workers.checkpoint()
            if only_trees:
                self._follow_trees(self._forest, opening_lists, _NO_LIMIT, round)
            else:
                opening_lists = self._finish_round(opening_lists, round, k - round)
            again = queues.stop[:lefts] > self.opening
            if not again.any():
                return
            queues.place[:lefts] = self.opening
            queues.head[:lefts] = np.where(again, self.firsts[0], NONE)

    def _finish_round(self, opening_lists: Shortlists, round: int, later_rounds: int) -> Shortlists:
        """Finish a round, and give lists for the next: they must know every left row that still takes part."""
        waiting, patience = self._waiting(), 1
        if round > 1:
            follow_chains(self.queues, opening_lists, None, 0, round)
        renew = round == 1 or 2 * self._waiting() > waiting
        while waiting := self._waiting():
            started = time.perf_counter()
            lists = self._shortlists(patience, later_rounds if renew else 0, every_left=renew)
            opening_lists, renew = lists if renew else opening_lists, False
            follow_chains(self.queues, lists, None, 0, round)
            if self._waiting() > 0.8 * waiting:
                if patience > 1 or len(self.queues.head) >= _TREES_FROM_QUEUES:
                    self._try_trees(lists, round, waiting - self._waiting(), time.perf_counter() - started)
                patience = min(4 * patience, 1 << 20)
        return opening_lists

    def _waiting(self) -> int:
        return int((self.queues.stop[: self.lefts] - self.queues.place[: self.lefts]).sum())

    def _try_trees(self, lists: Shortlists, round: int, settled: int, seconds: float) -> None:
        """Follow them for as long as they outpace the lists, which took so many seconds to settle so many rows.

        The clock decides only how rows are looked up, never which are matched.
        """
        forest, budget = self._forest, int(seconds * _WORK_IN_A_SECOND * _FIRST_TRY)
        while waiting := self._waiting():
            started = time.perf_counter()
            self._follow_trees(forest, lists, budget, round)
            if (waiting - self._waiting()) * seconds <= settled * (time.perf_counter() - started):
                return
            budget *= 2

    @cached_property
    def _forest(self) -> Record:
        return plant(self.comparison, self.groups, self.firsts, widened(self.radius), self.workers)

    def _follow_trees(self, forest: Record, lists: Shortlists, budget: int, round: int) -> None:
        mark_all(forest.value, self.queues.head[:-1] != NONE)
        self.workers.aside(lambda: follow_chains(self.queues, lists, forest.value, budget, round))

    def _no_lists(self) -> Shortlists:
        total, nothing = len(self.queues.head), np.empty(0, np.int64)
        cursor, stop, last_row = np.zeros((3, total), np.int64)
        return Shortlists(cursor, stop, nothing, nothing, np.empty(0), np.full(total, -np.inf), last_row)

    def _shortlists(self, patience: int, later_rounds: int, *, every_left: bool) -> Shortlists:
        head, lefts = self.queues.head, self.lefts
        rows = [heads[heads != NONE] for heads in (head[:lefts], head[lefts:])]
        if every_left:
            rows[0] = self.firsts[0][self.queues.stop[:lefts] > self.opening]
        left, right = (_mask(each, len(table) - 1) for each, table in zip(rows, self.queue_of, strict=True))
        free = sum(map(len, rows))
        length = max(_SHORTEST_LIST, min(max(_SHORTEST_LIST, _FEW_ENTRIES // free) * patience, _MOST_ENTRIES // free))
        forward_length = length + min(2 * later_rounds, max(64, _MOST_ENTRIES // len(rows[0])))
        forward = nearest(self.comparison, self.groups.only(left, right), forward_length, self.radius, self.workers)
        listed = _mask(forward.right[forward.right != NO_NEIGHBOUR], len(right))  # chains reach no others
        backward = nearest(self.backward, self.groups.only(left, listed).reversed(), length, self.radius, self.workers)
        sides = [self.queue_of[1][forward.right], self.queue_of[0][backward.right]]
        if self.comparison.needs_cover:
            real = np.flatnonzero(backward.right != NO_NEIGHBOUR)
            covered = self.comparison.covers(backward.right[real], backward.left[real]) & RIGHT_COVERS
            sides[1][real[covered == 0]] = len(head) - 1
        row, dist = np.concatenate([forward.right, backward.right]), np.concatenate([forward.dist, backward.dist])
        lists = self._no_lists()._replace(queue=np.concatenate(sides), row=row, dist=dist)
        _enter(lists, self.queue_of[0][rows[0]], rows[0], forward, forward_length, 0)
        _enter(lists, self.queue_of[1][:-1][listed], np.flatnonzero(listed), backward, length, len(forward.right))
        return lists


def _mask(rows: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask


def _enter(lists: Shortlists, queues: np.ndarray, rows: np.ndarray, found: Nearest, length: int, offset: int) -> None:
    first, stop = found.starts[rows], found.starts[rows + 1]
    lists.cursor[queues], lists.stop[queues] = first + offset, stop + offset
    lists.last_dist[queues] = found.dist[stop - 1]
    lists.last_row[queues] = np.where(stop - first < length, NONE, found.right[stop - 1])


def _match(problem: Problem, k: int, radius: float | None) -> Iterator[Batch]:
    matching = _Matching(problem, math.inf if radius is None else radius)
    matching.run(k)
    taken = np.flatnonzero(matching.queues.partner != NULL)
    partners, rounds = matching.queues.partner[taken], matching.queues.round[taken]
    sizes = np.maximum(np.bincount(partners, minlength=len(problem.left)), 1)
    left, places = np.repeat(np.arange(len(sizes)), sizes), (sizes.cumsum() - sizes)[partners] + rounds - 1
    (right, rank), dist = np.full((2, len(left)), NULL), np.full(len(left), np.nan)
    right[places], rank[places], dist[places] = taken, rounds, problem.comparison.distances(partners, taken)
    yield left, right, dist, rank


MATCH = Operation(
    "match",
    _match,
    NEIGHBOUR_COLUMNS,
    {"k": Argument(count, 1), "radius": Argument(distance)},
    other="required",
    sql_name="match_pairs",
    takes_conditions=True,
)

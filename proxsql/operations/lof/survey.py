"""Finding every neighbour that is tied with the kth, in memory that does not grow with the ties."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from proxsql.operations.equal_rows import EqualRows
from proxsql.operations.lof.everyone import reaches_everyone, values_with_the_rest, with_the_rest
from proxsql.operations.lof.steps import Neighbourhoods, Step, own_reach, rounding_of
from proxsql.operations.problem import Problem
from proxsql.operations.votes import Lists, lists_of
from proxsql.rows.base import RIGHT_COVERS
from proxsql.rows.groups import NO_GROUP, Slots
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.radius import widened

_GROWTH = 4  # of a list that ended inside a tie
_SEARCHED_SHARE = 1 / 32  # of the table; for a longer list, computing all of a row's distances is quicker
_ENTRIES_AT_ONCE = 1 << 21
_SCANNED_AT_ONCE = 1 << 17
_ENTRIES_KEPT = 1 << 22  # of long lists; the rest are found again for each step

Part = tuple[np.ndarray, Neighbourhoods]  # rows and theirs


def is_whole(near: Neighbourhoods, searched: Lists, length: int) -> np.ndarray:
    """Whether a search for `length` rows went past each row's horizon, or ran out of rows."""
    return (np.diff(searched.starts) < length) | (searched.dist[searched.starts[1:] - 1] > near.horizon)


class Survey:
    """The neighbourhoods of the left rows that were added. Only the first of equal right rows appears in them."""

    def __init__(self, problem: Problem, equal: EqualRows, k: int) -> None:
        self._problem, self._equal, self._k = problem, equal, k
        self._kept: list[Part] = []
        self._with_everyone: list[Part] = []
        self._dropped: dict[int, list[np.ndarray]] = {}  # rows, by the length of list that they need
        self._room = _ENTRIES_KEPT + len(problem.left) * _GROWTH * k
        self.reach = np.full(len(problem.left), np.nan)
        self.has_piles = False

    def add(self, wanted: np.ndarray) -> np.ndarray:
        """Survey the rows in a mask, and give the mask of their neighbours."""
        reached = np.zeros(len(self._problem.right) + 1, bool)
        for length, (rows, near) in self._find(np.flatnonzero(wanted), self._k + 1):
            self.reach[rows] = own_reach(near)
            self.has_piles |= bool(near.is_pile.any())
            reached[near.lists.right] = True
            self._room -= len(near.copies)
            if self._room >= 0:
                self._kept.append((rows, near))
            else:
                self._dropped.setdefault(length, []).append(rows)
        for rows, near in self._with_everyone:
            self.reach[rows], reached[:] = own_reach(near), True
        return reached[:-1]

    def apply(self, step: Step, own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """A step's value for each left row, from the last one's for the left and for the right rows."""
        values, theirs = np.full(len(own), np.nan), np.append(theirs, np.nan)
        again = (part for length, rows in self._dropped.items() for _, part in self._find(np.concatenate(rows), length))
        for rows, near in chain(self._kept, again):
            values[rows] = step(near, own[rows], theirs[near.lists.right])
        for rows, near in self._with_everyone:
            reciprocals = self._over_rivals(rows, 1 / np.where(theirs > 0, theirs, np.inf)[:-1])
            values[rows] = step(near, own[rows], values_with_the_rest(near, theirs, reciprocals))
        return values

    def _add_with_everyone(self, rows: np.ndarray, lists: Lists) -> None:
        if len(rows):
            rivals = self._over_rivals(rows, np.ones(len(self._problem.right))).astype(np.int64)
            self._with_everyone.append((rows, with_the_rest(self._counted(rows, lists), rivals)))

    def _over_rivals(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of a value over every other row of its partition."""
        groups = self._problem.groups
        totals = np.bincount(groups.right + 1, values * self._equal.sizes, groups.count + 1)[groups.left[rows] + 1]
        return totals - values[rows] if self._problem.other is None else totals

    def _find(self, rows: np.ndarray, length: int) -> Iterator[tuple[int, Part]]:
        """Starting with lists of this length. Each part comes with the length that served it."""
        while len(rows) and length <= max(self._k + 1, _SEARCHED_SHARE * len(self._problem.right)):
            step = len(rows) if length == self._k + 1 else max(_ENTRIES_AT_ONCE // length, 1)
            unfinished = [rows[:0]]
            for first in range(0, len(rows), step):
                part = np.sort(rows[first : first + step])
                lists = self._search(part, length)
                near = self._counted(part, lists)
                whole = is_whole(near, lists, length)
                if whole.all() and length == self._k + 1:
                    yield length, (part, near)
                    continue
                everyone = ~whole & ~near.is_pile & reaches_everyone(self._problem, near)
                self._add_with_everyone(part[everyone], lists.take(np.flatnonzero(everyone)))
                unfinished.append(part[~whole & ~everyone])
                if whole.any():
                    needed = lists.only(lists.dist <= near.horizon[lists.rows]).take(np.flatnonzero(whole))
                    yield length, (part[whole], self._counted(part[whole], needed))
            rows, length = np.concatenate(unfinished), length * _GROWTH
        if len(rows):
            workers, work = self._problem.workers, self._rivals.sizes[self._problem.groups.left[rows]].cumsum()
            parts = np.split(rows, np.flatnonzero(np.diff(work // _SCANNED_AT_ONCE)) + 1)
            for scanned in workers.stream([partial(self._scan, part) for part in parts], 4 * workers.threads):
                yield length, scanned

    def _search(self, rows: np.ndarray, length: int) -> Lists:
        problem, firsts = self._problem, self._equal.sizes > 0
        wanted = np.zeros(len(problem.left), bool)
        wanted[rows] = True
        if problem.other is None and np.array_equal(wanted, firsts):
            wanted = firsts  # the search then computes each pair once
        lists = lists_of(problem.nearest(length, groups=problem.groups.only(wanted, firsts)))
        return lists if len(rows) == len(wanted) else lists.take(rows)

    @cached_property
    def _rivals(self) -> Slots:
        groups = self._problem.groups
        return Slots.of(np.where(self._equal.sizes > 0, groups.right, NO_GROUP), groups.count)

    def _distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """NaN where the right row may not be the left one's neighbour."""
        comparison, conditions = self._problem.comparison, self._problem.groups.conditions
        dist = comparison.distances(left, right)
        if comparison.needs_cover:
            dist[comparison.covers(left, right) & RIGHT_COVERS == 0] = np.nan
        if conditions is not None:
            dist[~conditions.met(left, right)] = np.nan
        return dist

    def _scan(self, rows: np.ndarray) -> Part:
        rounding, rights, dists = rounding_of(self._problem.options.measure), [], []
        for row in rows.tolist():
            right = self._rivals.in_group(self._problem.groups.left[row])
            if self._problem.other is None:
                right = right[right != row]
            dist = self._distances(np.full(len(right), row), right)
            apart = dist[dist > rounding]
            furthest = np.partition(apart, self._k)[self._k] if len(apart) > self._k else np.inf
            kept = np.flatnonzero(dist <= widened(furthest))
            kept = kept[np.argsort(dist[kept], kind="stable")]
            rights.append(right[kept])
            dists.append(dist[kept])
        starts = np.append(0, np.cumsum([len(each) for each in rights]))
        return rows, self._counted(rows, Lists(starts, np.concatenate(rights), np.concatenate(dists)))

    def _counted(self, rows: np.ndarray, lists: Lists) -> Neighbourhoods:
        """In a self-join, a row's own copies join its list."""
        sizes = self._equal.sizes
        copies = np.where(lists.right == NO_NEIGHBOUR, 0, sizes[lists.right])
        near = Neighbourhoods(lists, copies, self._k, rounding_of(self._problem.options.measure))
        if self._problem.other is not None or not len(copied := np.flatnonzero(sizes[rows] > 1)):
            return near
        own = np.full(len(rows), np.nan)
        own[copied] = self._distances(rows[copied], rows[copied])
        has_own = ~np.isnan(own)
        places = (lists.starts[:-1] + near.per_row(lists.dist < near.per_entry(own)))[has_own]
        lists = Lists(
            lists.starts + np.append(0, has_own.cumsum()),
            np.insert(lists.right, places, rows[has_own]),
            np.insert(lists.dist, places, own[has_own]),
        )
        return replace(near, lists=lists, copies=np.insert(copies, places, sizes[rows[has_own]] - 1))

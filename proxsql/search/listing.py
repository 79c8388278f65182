"""Every distance, as a stream of pairs."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.rows.comparison import Comparison
from proxsql.rows.groups import NO_GROUP, Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.windows import Reach, Spans

_PAIRS_IN_A_TASK = 1 << 17
_SAMPLE = 1 << 14


class AllPairs:
    """The pairs within each group that meet the conditions, by left row and then right row.

    A self-join has each once: in the direction that meets the conditions or, if both do, lower row first.
    """

    def __init__(self, comparison: Comparison, groups: Groups) -> None:
        self._comparison, self._conditions = comparison, groups.conditions
        right = Slots.of(groups.right, groups.count)
        # Each left row's candidates are a stretch of `_right_rows`; `NO_GROUP` picks the empty one at the end.
        self._right_rows = right.rows
        first, stop = np.append(right.starts[:-1], 0)[groups.left], np.append(right.starts[1:], 0)[groups.left]
        self._by_window = groups.conditions is not None and bool(groups.conditions.windows)
        if self._by_window:
            left = Slots.of(np.where(first < stop, groups.left, NO_GROUP), groups.count)
            if spans := Spans.narrowest(groups.conditions, left, right):
                self._right_rows, first[left.rows], stop[left.rows] = Reach.of(spans, left, right)
        elif comparison.is_self:
            first[right.rows] = np.arange(len(right.rows)) + 1
        self._first, self._starts = first, np.append(0, np.cumsum(stop - first))

    @cached_property
    def count(self) -> int:
        """How many there are; under conditions, an estimate."""
        candidates = int(self._starts[-1])
        if self._conditions is None or candidates <= _SAMPLE:
            return candidates
        places = np.random.default_rng(0).integers(candidates, size=_SAMPLE)
        left = self._starts.searchsorted(places, "right") - 1
        right = self._right_rows[self._first[left] + places - self._starts[left]]
        return int(candidates * self._are_listed(left, right).mean())

    def _are_listed(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        assert self._conditions is not None
        met = self._conditions.met(left, right)
        return met & ((left < right) | ~self._conditions.met(right, left)) if self._comparison.is_self else met

    def _batch(self, first: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        left, right = np.empty(stop - first, np.int64), np.empty(stop - first, np.int64)
        row = int(self._starts.searchsorted(first, "right")) - 1
        _list_pairs(self._starts, self._first, self._right_rows, row, first, left, right)
        if self._conditions is not None:
            listed, count = self._are_listed(left, right), len(self._comparison.right)
            left, right = left[listed], right[listed]
            right = np.sort(left * count + right) - left * count if self._by_window else right
        return left, right, self._comparison.distances(left, right)

    def batches(self, workers: Workers) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        cuts = np.arange(0, self._starts[-1], _PAIRS_IN_A_TASK)
        if self._by_window:  # a row's pairs are sorted, so they stay in one batch
            cuts = np.unique(self._starts[self._starts.searchsorted(cuts, "right") - 1])
        edges = pairwise([*cuts.tolist(), int(self._starts[-1])])
        return workers.stream([partial(self._batch, *each) for each in edges], 4 * workers.threads)


@loop
def _list_pairs(
    starts: np.ndarray,
    first_slots: np.ndarray,
    right_rows: np.ndarray,
    row: int,
    first: int,
    left: np.ndarray,
    right: np.ndarray,
) -> None:
    for at in range(len(left)):
        while starts[row + 1] <= first + at:
            row += 1
        left[at], right[at] = row, right_rows[first_slots[row] + first + at - starts[row]]

"""Right rows, with whatever has been built to search them."""

import math
import threading
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from proxsql.rows.base import Rows
from proxsql.rows.comparison import Comparison
from proxsql.rows.dense import DenseRows
from proxsql.rows.groups import NO_GROUP, Groups, Slots
from proxsql.runtime.workers import Workers
from proxsql.search.duplicates import Copies
from proxsql.search.lookup import Lookup, with_one_left_row
from proxsql.search.radius import widened
from proxsql.search.results import Nearest, keep_nearest, stream_pairs
from proxsql.search.search_record import Filters, ReadySearch, Side
from proxsql.search.strategies import registry
from proxsql.search.strategy import Job, Strategy, Unsuitable
from proxsql.search.windows import Spans, in_bands

_LARGE_FROM_ROWS = 256
_BANDS_BELOW_SHARE = 0.15
_NARROWS_BELOW_SHARE = 1 / 16


class _Built(NamedTuple):
    strategy: Strategy
    side: Side


class _Right:
    """Some slots of the right rows, and the strategies that were built on them."""

    def __init__(self, rows: Rows, slots: Slots) -> None:
        self._rows, self.slots = rows, slots
        self._made: dict[Hashable, Any] = {}
        self._making = threading.Lock()

    @cached_property
    def has_rows(self) -> np.ndarray:
        """By group, and False at the end for `NO_GROUP` and for groups that only left rows have."""
        return np.append(self.slots.sizes > 0, False)

    def _once(self, key: Hashable, make: Any) -> Any:
        if key not in self._made:
            with self._making:
                if key not in self._made:
                    self._made[key] = make()
        return self._made[key]

    def copies(self) -> Copies | None:
        return self._once("copies", lambda: Copies.of(self._rows, self.slots))

    def built_for(self, job: Job, copies: Copies | None) -> _Built:
        def build() -> _Built | None:
            try:
                strategy = kind(job)
            except Unsuitable:
                return None
            return _Built(strategy, Side.of(strategy.right, copies))

        for kind in registry.candidates(job):
            if built := self._once((kind, copies is None), build):
                return built
        raise AssertionError("the last strategy suits every job")

    def hint(self) -> np.ndarray | None:
        hints = (each.strategy.hint() for each in list(self._made.values()) if isinstance(each, _Built))
        return next((hint for hint in hints if hint is not None), None)


class Searcher:
    """Chooses a strategy for each search, builds it when first needed and keeps it. Any threads may search at once.

    A search's comparison has these rows on its right. Of its groups, only the left ones and the conditions are read.
    `allowed` is a mask of the right rows that may be found. Without `kept` it expects one search, and builds no more
    than that one repays.
    """

    def __init__(self, rows: Rows, groups: np.ndarray, hint: np.ndarray | None = None, *, kept: bool = True) -> None:
        self._rows, self._given_groups, self._hint, self._kept = rows, groups, hint, kept
        self._groups = np.where(rows.usable, groups, NO_GROUP)
        self._count = int(self._groups.max(initial=NO_GROUP)) + 1
        self._right = _Right(rows, Slots.of(self._groups, self._count))
        self._largest = int(self._right.slots.sizes.max(initial=0))
        self._shelf: dict[Hashable, Any] = {}
        self._other_layout: Searcher | None = None

    def build(self, comparison: Comparison, workers: Workers) -> None:
        """Build now what a kNN search for many rows like the right ones needs."""
        self._built(comparison, self._right.slots, workers)

    def lookup(self, comparison: Comparison, workers: Workers) -> Lookup | None:
        """A quick way to search for one row at a time, if the rows are dense. The comparison's left ones are unused."""
        if type(self._rows) is not DenseRows or not self._largest:
            return None
        left = Slots.of(self._right.slots.sizes.argmax(axis=0, keepdims=True), self._count)
        job, built = self._built(with_one_left_row(comparison), left, workers)
        registry.note(built.strategy)
        return Lookup(job, *built)

    def _built(self, comparison: Comparison, left: Slots, workers: Workers) -> tuple[Job, _Built]:
        copies = self._right.copies() if self._largest > _LARGE_FROM_ROWS else None
        right = copies.distinct if copies else self._right.slots
        job = Job(comparison, left, right, 1, math.inf, workers, True, hint=self._hint, shelf=self._shelf)
        return job, self._right.built_for(job, copies)

    def hint(self) -> np.ndarray | None:
        """What makes building quicker for a later Searcher of the same rows. A wrong hint changes no answer."""
        return self._right.hint()

    def nearest(
        self,
        comparison: Comparison,
        groups: Groups,
        k: int,
        radius: float,
        workers: Workers,
        allowed: np.ndarray | None = None,
    ) -> Nearest:
        """Each left row's k nearest right rows within the radius; ties go to the lower row."""
        searcher = self._of(comparison.right)
        k = max(min(k, searcher._largest), 1)
        search = searcher._ready(comparison, groups, k, radius, workers, allowed)
        return keep_nearest(search)

    def within(
        self,
        comparison: Comparison,
        groups: Groups,
        radius: float,
        workers: Workers,
        allowed: np.ndarray | None = None,
        either_way: bool = False,
    ) -> Iterator[np.ndarray]:
        """Batches of the pairs within the radius, in no set order and in bounded memory.

        A self-join gives each pair once: in the direction that meets the conditions or, if both do, lower row first.
        Its rows must cover each other or, with `either_way`, one the other.
        """
        search = self._of(comparison.right)._ready(comparison, groups, None, radius, workers, allowed, either_way)
        return stream_pairs(search.job, search.record, [task for stage in search.stages for task in stage], search.most)

    def _of(self, rows: Rows) -> "Searcher":
        """Some queries need the same rows in another layout, such as bits unpacked to meet gaps."""
        if rows is self._rows:
            return self
        other = self._other_layout
        if other is None or other._rows is not rows:
            other = self._other_layout = Searcher(rows, self._given_groups, kept=self._kept)
        return other

    def _ready(
        self,
        comparison: Comparison,
        groups: Groups,
        k: int | None,
        radius: float,
        workers: Workers,
        allowed: np.ndarray | None,
        either_way: bool = False,
    ) -> ReadySearch:
        left, right, filters = self._narrowed(comparison, groups, allowed)
        kept, is_large = self._kept and right is self._right, self._is_large(left)
        copies = right.copies() if is_large or (kept and self._largest > _LARGE_FROM_ROWS) else None
        left_copies = None
        if groups.conditions is None and is_large:  # conditions tell left copies apart
            left_copies = copies if left is right.slots else Copies.of(comparison.left, left)
        elif copies and not copies.piled and not kept:
            copies = None  # a self-join gains more by mirroring
        job = Job(
            comparison,
            left_copies.distinct if left_copies else left,
            copies.distinct if copies else right.slots,
            k,
            widened(radius),
            workers,
            kept=kept,
            either_way=either_way and comparison.is_self,
            has_windows=filters.spans is not None,
            hint=self._hint,
            shelf=self._shelf,
        )
        strategy, side = right.built_for(job, copies)
        registry.note(strategy)
        plan = strategy.search(job)
        is_shared = plan.left is strategy.right and left_copies is copies
        return ReadySearch(job, strategy, plan, side if is_shared else Side.of(plan.left, left_copies), side, filters)

    def _narrowed(
        self, comparison: Comparison, groups: Groups, allowed: np.ndarray | None
    ) -> tuple[Slots, _Right, Filters]:
        """The slots to search. A mask or a window that leaves few pairs gets right slots of its own."""
        right = self._right
        if allowed is not None and _is_selective(allowed, len(comparison.left)):
            rows = np.flatnonzero(allowed)
            chosen = Slots.of(self._groups[rows], self._count)
            right, allowed = _Right(self._rows, Slots(rows[chosen.rows], chosen.starts)), None
        if right is self._right and comparison.is_self and groups.left is self._given_groups:
            left = right.slots
        else:
            has_partners = comparison.left.usable & right.has_rows[np.minimum(groups.left, self._count)]
            left = Slots.of(np.where(has_partners, groups.left, NO_GROUP), self._count)
        spans = Spans.narrowest(groups.conditions, left, right.slots)
        if spans and spans.share < _BANDS_BELOW_SHARE and self._is_large(left):
            left, banded = in_bands(spans, left, right.slots)
            right = _Right(self._rows, banded)
        return left, right, Filters(allowed, groups.conditions, spans)

    def _is_large(self, left: Slots) -> bool:
        """Whether it is worth looking for copies and bands."""
        return min(len(left.rows), self._largest) > _LARGE_FROM_ROWS


def _is_selective(allowed: np.ndarray, queries: int) -> bool:
    """Whether building anew on the allowed rows is quicker than passing over the others."""
    count = int(np.count_nonzero(allowed))
    return count < _NARROWS_BELOW_SHARE * len(allowed) and count * count < 8 * queries * len(allowed)

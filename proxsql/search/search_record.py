"""Putting a job, its plan and its filters into the record that compiled code reads."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record
from proxsql.compiler.jit import loop
from proxsql.compiler.simd.tiles import PANEL
from proxsql.maths.model import Measure
from proxsql.rows.conditions import Conditions
from proxsql.rows.groups import Slots
from proxsql.search.collect import COPIES, SEARCH, SPANS, UNKNOWN, confirm, stopped
from proxsql.search.confirming import confirm_kernel
from proxsql.search.duplicates import Copies
from proxsql.search.strategy import Job, Plan, Strategy, Task, task_on
from proxsql.search.windows import Spans

_SLOTS_IN_A_TASK = 1 << 14


class Side(NamedTuple):
    """Slots in a strategy's order, with the rows that each stands for."""

    slots: Slots
    copies: Copies | None
    places: np.ndarray | None  # of each slot among the copies' distinct ones
    record: Record

    @staticmethod
    def of(slots: Slots, copies: Copies | None) -> "Side":
        if copies is None:
            return Side(slots, None, None, Record(COPIES, rows=slots.rows))
        places = copies.places(slots)
        ranges = np.column_stack([copies.starts[places], copies.starts[places + 1]])
        return Side(slots, copies, places, Record(COPIES, rows=copies.rows, ranges=ranges))

    @property
    def group_sizes(self) -> np.ndarray:
        """In rows, copies included."""
        return self.slots.sizes if self.copies is None else np.diff(self.copies.starts[self.slots.starts])

    def spans(self, of_rows: np.ndarray) -> Record:
        if self.copies is None:
            return Record(SPANS, lows=of_rows[self.slots.rows, 0], highs=of_rows[self.slots.rows, 1])
        rows, firsts = self.copies.rows, self.copies.starts[:-1]
        lows, highs = np.minimum.reduceat(of_rows[rows, 0], firsts), np.maximum.reduceat(of_rows[rows, 1], firsts)
        return Record(SPANS, lows=lows[self.places], highs=highs[self.places])


class Filters(NamedTuple):
    allowed: np.ndarray | None = None
    conditions: Conditions | None = None
    spans: Spans | None = None


class ReadySearch:
    """A search's record, and its tasks in stages."""

    def __init__(self, job: Job, strategy: Strategy, plan: Plan, left: Side, right: Side, filters: Filters) -> None:
        self.job, self._left, self._right = job, left, right
        comparison, (allowed, conditions, spans) = job.comparison, filters
        has_copies = bool(left.copies or right.copies)
        # Where both sides have the same slots, a strategy may skip a slot's own, so its copies get tasks of their own.
        own_copies = comparison.is_self and left.copies is not None and left.copies is right.copies
        plain = not (has_copies or comparison.needs_cover or conditions) and allowed is None
        count = len(left.slots.rows)
        limits = np.empty(count + PANEL)
        limits[count:] = -np.inf  # tiles read whole panels
        self.record = Record(
            SEARCH,
            confirm=confirm_kernel(job.k is not None, plain),
            plain=plain,
            scorer=comparison.scorer.address,
            stop=job.workers.stop,
            left_rows=left.slots.rows,
            right_rows=right.slots.rows,
            limits=limits,
            ceilings=np.empty(count, np.int64),
            limit_kernel=plan.limit.kernel,
            exponent=plan.limit.exponent,
            slack=plan.limit.slack,
            self_join=comparison.is_self,
            skips_own_slot=own_copies,
            k=job.k,
            either_way=job.either_way,
            conditions=conditions and conditions.record.address,
            allowed=None if allowed is None else np.ascontiguousarray(allowed, bool),
            radius=job.radius,
            lowest=_lowest(comparison.measure),
            tolerance=_tolerance(comparison.measure),
            left_copies=left.record,
            right_copies=right.record,
        ).keeping((comparison, conditions, strategy))  # one that was built for a mask or bands has no other owner
        if spans and count:
            self.record.update(left_spans=left.spans(spans.left), right_spans=right.spans(spans.right))
        self.stages = [self._own_copies(), plan.tasks] if own_copies else [plan.tasks]
        self.stages += plan.later
        self.is_brief = plan.is_brief

    @property
    def most(self) -> int:
        """How many pairs there are."""
        return int(self._left.group_sizes @ self._right.group_sizes)

    def heap_sizes(self) -> np.ndarray:
        return np.minimum(self._right.group_sizes, self.job.k or 0).repeat(self._left.group_sizes)

    def _own_copies(self) -> list[Task]:
        left, right = self._left, self._right
        assert left.copies is not None and left.places is not None and right.places is not None
        right_slots = np.empty_like(right.places)
        right_slots[right.places] = np.arange(len(right_slots))
        copied = np.flatnonzero(np.diff(left.copies.starts)[left.places] > 1)
        pairs = np.column_stack([copied, right_slots[left.places[copied]]])
        return [
            task_on(_confirm_each, pairs[at : at + _SLOTS_IN_A_TASK]) for at in range(0, len(pairs), _SLOTS_IN_A_TASK)
        ]


def _lowest(measure: Measure) -> float:
    """A distance that no rounding can go below."""
    return measure.low if measure.built_in and (measure.norm or measure.high < math.inf) else -math.inf


def _tolerance(measure: Measure) -> float:
    """How far a strategy's distance may be from the true one, beyond a relative error."""
    return 1e-12 if measure.high < math.inf or not measure.built_in else 1e-300


@loop
def _confirm_each(search: Any, pairs: np.ndarray) -> None:
    search.skips_own_slot = 0
    for at in range(len(pairs)):
        if not stopped(search):
            confirm(search, pairs[at, 0], pairs[at, 1], UNKNOWN)

"""Skipping the pairs that a narrow window rules out, for every strategy alike.

Left rows with nearly the same window form a band: a group of their own, with the right rows that any of them reaches.
"""

from typing import NamedTuple

import numpy as np

from proxsql.rows.conditions import Conditions
from proxsql.rows.groups import Slots

_SAMPLE = 192
_SHORTEST = 64  # right rows; a smaller band costs as much as one of this size


class Spans(NamedTuple):
    """One window, as each row's lowest and highest integer. A pair meets it if the two spans overlap."""

    left: np.ndarray
    right: np.ndarray
    share: float  # about how many of the pairs do

    @staticmethod
    def narrowest(conditions: Conditions | None, left: Slots, right: Slots) -> "Spans | None":
        if conditions is None or not conditions.windows or not len(left.rows):
            return None
        # Each pair is drawn from one group, since a window is often wide within groups that lie apart.
        random = np.random.default_rng(0)
        slots = random.integers(len(left.rows), size=min(_SAMPLE, len(left.rows)))
        groups = left.starts.searchsorted(slots, "right") - 1
        partners = random.integers(right.starts[groups], right.starts[groups + 1], (32, len(slots)))
        found = []
        for column in range(0, 2 * len(conditions.windows), 2):
            own, other = (terms[:, column : column + 2] for terms in conditions.terms)
            a, b = own[left.rows[slots]], other[right.rows[partners]]
            found.append(Spans(own, other, float(((a[..., 0] <= b[..., 1]) & (b[..., 0] <= a[..., 1])).mean())))
        return min(found, key=lambda spans: spans.share)


class Reach(NamedTuple):
    """The right rows in the order of a window, and the stretch of them that each left slot may meet."""

    rows: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @staticmethod
    def of(spans: Spans, left: Slots, right: Slots) -> "Reach":
        count = len(right.rows)
        order = np.argsort(spans.right[right.rows, 0])
        rows = right.rows[order]
        lows, highs = spans.right[rows, 0], np.maximum.accumulate(spans.right[rows, 1])
        own = spans.left[left.rows]
        in_order = np.argsort(own[:, 0])  # sorted values are found several times faster
        first, stop = highs.searchsorted(own[in_order, 0]), lows.searchsorted(own[in_order, 1], "right")
        if len(right.starts) > 2:
            keys, offsets = np.sort(right.groups[order] * count + np.arange(count)), left.groups[in_order] * count
            rows, first, stop = (
                rows[keys % count],
                keys.searchsorted(offsets + first),
                keys.searchsorted(offsets + stop),
            )
        ends = np.empty((2, len(own)), np.int64)
        ends[0, in_order], ends[1, in_order] = first, np.maximum(first, stop)
        return Reach(rows, ends[0], ends[1])


def ranges(first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """All the integers from each first to its stop, one range after another."""
    sizes = stop - first
    return np.arange(sizes.sum()) + (first - (sizes.cumsum() - sizes)).repeat(sizes)


def in_bands(spans: Spans, left: Slots, right: Slots) -> tuple[Slots, Slots]:
    """New groups, in which a right row may have several slots. Left rows that meet none are left out."""
    reach = Reach.of(spans, left, right)
    meeting = np.flatnonzero(reach.first < reach.stop)
    first, stop, groups = reach.first[meeting], reach.stop[meeting], left.groups[meeting]
    # A band's windows are within twice each other's length, and start within one such length.
    scale = np.frexp(np.maximum(stop - first, _SHORTEST))[1].astype(np.int64) - 1
    offsets = right.starts[groups]
    cells = offsets + ((first - offsets) >> scale << scale)
    order = np.argsort(keys := cells * 64 + scale)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    if not len(order):
        return (Slots(order, np.zeros(1, np.int64)),) * 2
    lowest, highest = np.minimum.reduceat(first[order], starts[:-1]), np.maximum.reduceat(stop[order], starts[:-1])
    banded_right = Slots(reach.rows[ranges(lowest, highest)], np.append(0, (highest - lowest).cumsum()))
    return _ascending(Slots(left.rows[meeting[order]], starts)), _ascending(banded_right)


def _ascending(slots: Slots) -> Slots:
    offsets = slots.groups * (slots.rows.max() + 1)
    return Slots(np.sort(offsets + slots.rows) - offsets, slots.starts)

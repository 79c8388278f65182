"""Dividing the pairs by whether they agree on each label that has many values, such as a postcode.

One tree cannot serve both sorts. Split on the label, its boxes are loose on every other axis; not split on it, they
cannot rule out a match. So pairs that agree are searched in groups of their own, and the others with it as a constant.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxsql.rows.groups import NO_GROUP, Slots

_SAMPLE = 1024
_MANY_VALUES = 48  # in the sample
_DIVIDED_FROM_VALUES = 256  # or mixes of them
_MOST_LABELS = 4  # each may double the trees
_DIVIDED_FROM_ROWS = 1024  # in a typical row's group


class PairClass(NamedTuple):
    equal: tuple[tuple[int, pa.Array], ...] = ()  # axes, each with the keys of the groups that it makes
    unequal: tuple[int, ...] = ()  # axes on which the rows differ, or one has a gap

    def grouped(self, values: np.ndarray, slots: Slots) -> Slots:
        """The numbers of the slots that take part, by this class's groups."""
        if not self.equal:
            return Slots(np.arange(len(slots.rows)), slots.starts)
        groups = slots.groups
        for axis, keys in self.equal:
            groups = _places(_keys(groups, values[slots.rows, axis]), keys)
        return Slots.of(groups, len(keys))

    def flatten(self, points: np.ndarray, *, is_left: bool) -> np.ndarray:
        """Make the unequal labels one value on the left and another on the right, in place."""
        for axis in self.unequal:
            column = points[:, axis]
            points[:, axis] = np.where(np.isnan(column), np.nan, is_left & _are_codes(column))
        return points


def _are_codes(column: np.ndarray) -> np.ndarray:
    """Two of these are equal, or at least 1 apart."""
    return (column == np.rint(column)) & (abs(column) < 2**31)


def _keys(groups: np.ndarray, column: np.ndarray) -> pa.Array:
    has_key = _are_codes(column) & (groups != NO_GROUP)
    return pa.array((groups << 32) + np.where(has_key, column, 0).astype(np.int64), mask=~has_key)


def _places(keys: pa.Array, distinct: pa.Array) -> np.ndarray:
    return pc.index_in(keys, distinct).fill_null(NO_GROUP).to_numpy().astype(np.int64)


def pair_classes(values: np.ndarray, slots: Slots, labels: np.ndarray) -> list[PairClass]:
    """For right rows, given the axes on which a difference of 1 counts in full. The last has every slot."""
    sample = values[slots.rows[np.random.default_rng(0).integers(len(slots.rows), size=_SAMPLE)]]
    counts = {axis: len(np.unique(sample[:, axis])) for axis in labels.tolist()}
    columns = {axis: values[slots.rows, axis] for axis in counts if counts[axis] >= _MANY_VALUES}
    axes = [axis for axis, column in columns.items() if (_are_codes(column) | np.isnan(column)).all()]
    if math.prod(pc.count_distinct(columns[axis]).as_py() for axis in axes) < _DIVIDED_FROM_VALUES:
        return [PairClass()]

    def divide(whole: PairClass, groups: np.ndarray, axes: list[int]) -> Iterator[PairClass]:
        sizes = np.bincount(groups + 1)[1:]
        if not axes or sizes @ sizes < _DIVIDED_FROM_ROWS * len(groups):
            yield whole
            return
        keys = _keys(groups, columns[axes[0]])
        if len(distinct := keys.unique().drop_null()):
            agreeing = whole._replace(equal=(*whole.equal, (axes[0], distinct)))
            yield from divide(agreeing, _places(keys, distinct), axes[1:])
        yield from divide(whole._replace(unequal=(*whole.unequal, axes[0])), groups, axes[1:])

    return list(divide(PairClass(), slots.groups, sorted(axes, key=lambda axis: -counts[axis])[:_MOST_LABELS]))

"""Rows arranged by partition."""

from typing import NamedTuple

import numpy as np

from proxsql.rows.conditions import Conditions

NO_GROUP = -1


class Groups(NamedTuple):
    """Each row's partition number; `NO_GROUP` matches nothing."""

    left: np.ndarray
    right: np.ndarray
    conditions: Conditions | None = None

    def only(self, left: np.ndarray, right: np.ndarray) -> "Groups":
        """The same without the rows that are False in the masks."""
        kept = np.where(left, self.left, NO_GROUP)
        is_shared = left is right and self.left is self.right
        return self._replace(left=kept, right=kept if is_shared else np.where(right, self.right, NO_GROUP))

    def reversed(self) -> "Groups":
        return Groups(self.right, self.left, self.conditions and self.conditions.reversed())

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(max(self.left.max(initial=NO_GROUP), self.right.max(initial=NO_GROUP))) + 1


class Slots(NamedTuple):
    """Rows sorted by group. Group g has the slots from `starts[g]` to `starts[g + 1]`."""

    rows: np.ndarray
    starts: np.ndarray

    @staticmethod
    def of(groups: np.ndarray, count: int) -> "Slots":
        """Rows stay in ascending order within a group."""
        rows = np.flatnonzero(groups != NO_GROUP)
        if count <= 1:
            return Slots(rows, np.array([0, len(rows)][: count + 1]))
        rows = np.sort(groups[rows] * len(groups) + rows) % len(groups)  # far quicker than a stable argsort
        return Slots(rows, np.searchsorted(groups[rows], np.arange(count + 1)))

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def groups(self) -> np.ndarray:
        """Each slot's group."""
        return np.arange(len(self.starts) - 1).repeat(self.sizes)

    def in_group(self, group: int) -> np.ndarray:
        return self.rows[self.starts[group] : self.starts[group + 1]]

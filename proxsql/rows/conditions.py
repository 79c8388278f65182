"""Conditions on pairs, reduced to integers so that one exact test serves numbers, dates and keys."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from proxsql.compiler.addresses import Record, layout, view
from proxsql.compiler.jit import inline
from proxsql.compiler.prefetch import prefetch

NOWHERE = np.iinfo(np.int64).max  # the position of a NULL, which no window holds
_CONDITIONS = layout("left right windows terms")


class Window(NamedTuple):
    """Left row i keeps right row j if low[i] <= position[j] < high[i]."""

    low: np.ndarray
    high: np.ndarray
    position: np.ndarray
    two_sided: bool  # it reaches equally far both ways, so in a self-join a pair meets it in both directions or none


class Differing(NamedTuple):
    """Left row i keeps right row j if their keys differ and neither is negative, which stands for NULL."""

    left: np.ndarray
    right: np.ndarray


@dataclass(frozen=True, eq=False)
class Conditions:
    windows: tuple[Window, ...] = ()
    differing: tuple[Differing, ...] = ()
    flip: bool = False  # the tables have been swapped, so a pair is tested as (right row, left row)

    @property
    def symmetric(self) -> bool:
        return all(window.two_sided for window in self.windows)

    def reversed(self) -> "Conditions":
        return replace(self, flip=not self.flip)

    def met(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Whether each given pair of rows meets them all."""
        i, j = (right, left) if self.flip else (left, right)
        kept = np.ones(np.broadcast(i, j).shape, bool)
        for low, high, position, _ in self.windows:
            kept &= (low[i] <= position[j]) & (position[j] < high[i])
        for own, other in self.differing:
            kept &= (own[i] != other[j]) & (own[i] >= 0) & (other[j] >= 0)
        return kept

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """A line for each left row and each right row: the lowest and highest integer of each window, then the keys.

        A position is a span of one integer, so a pair meets a window if its two spans overlap, whichever is left.
        """
        left = [end for low, high, *_ in self.windows for end in _closed(low, high)]
        right = [window.position for window in self.windows for _ in range(2)]
        left, right = left + [each.left for each in self.differing], right + [each.right for each in self.differing]
        first, second = (np.column_stack(side).astype(np.int64, copy=False) for side in (left, right))
        return (second, first) if self.flip else (first, second)

    @cached_property
    def record(self) -> Record:
        """What `meets` reads."""
        left, right = self.terms
        return Record(_CONDITIONS, left=left, right=right, windows=len(self.windows), terms=left.shape[1])


@inline
def meets(address: int, i: int, j: int) -> bool:
    """`Conditions.met` for one pair, given the address of their record, or 0 if there are none."""
    if not address:
        return True
    conditions = view(address, _CONDITIONS, 1)[0]
    terms, met = conditions.terms, True
    own, other = (
        view(conditions.left + 8 * i * terms, np.int64, terms),
        view(conditions.right + 8 * j * terms, np.int64, terms),
    )
    for low in range(0, 2 * conditions.windows, 2):
        met &= (own[low] <= other[low + 1]) & (other[low] <= own[low + 1])
    for key in range(2 * conditions.windows, terms):
        met &= (own[key] != other[key]) & (own[key] >= 0) & (other[key] >= 0)
    return met


@inline
def prefetch_terms(address: int, j: int) -> None:
    """Ask for what `meets` reads of a right row."""
    if address:
        conditions = view(address, _CONDITIONS, 1)[0]
        prefetch(conditions.right + 8 * j * conditions.terms, 8 * conditions.terms)


@inline
def first_key(address: int, row: int, is_left: bool) -> int:
    """A row's value in the first of the keys that must differ; negative if there is none."""
    conditions = view(address, _CONDITIONS, 1)[0]
    table, terms, column = conditions.left if is_left else conditions.right, conditions.terms, 2 * conditions.windows
    return view(table + 8 * row * terms, np.int64, terms)[column] if column < terms else -1


def _closed(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_empty = low >= high
    return np.where(is_empty, NOWHERE, low), np.where(is_empty, -NOWHERE - 1, high - 1)

"""Conditions on pairs, reduced to integers so that one exact test serves numbers, dates and keys."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

NOWHERE = np.iinfo(np.int64).max  # the position of a NULL, which no window holds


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

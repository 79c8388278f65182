"""The local outlier factor, as steps that each take a row's neighbours to one number, wherever they were found.

Equal rows appear once, with their count. A pile is a row with k or more others at distance 0. By the definition it is
infinitely dense, so it takes its reach from the rows around it instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proxsql.maths.model import Measure
from proxsql.operations.votes import Lists
from proxsql.search.radius import widened

TIED = widened(1.0)  # distances within this factor are equal, as at a radius


def rounding_of(measure: Measure) -> float:
    """The largest distance that counts as 0, such as the cosine distance between multiples of one row."""
    return 1e-12 if measure.high <= 2 else 0.0


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Lists that hold every row out to `horizon`, and perhaps more."""

    lists: Lists
    copies: np.ndarray  # how many rows each entry stands for; 0 for one that only holds a place
    k: int
    rounding: float

    def per_entry(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, np.diff(self.lists.starts))

    def per_row(self, values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        return combine.reduceat(values, self.lists.starts[:-1])

    @cached_property
    def _running(self) -> np.ndarray:
        return self.copies.cumsum()

    @cached_property
    def listed(self) -> np.ndarray:
        return np.diff(self._running[self.lists.starts[1:] - 1], prepend=0)

    def distance_to(self, place: np.ndarray | int) -> np.ndarray:
        """To each row's neighbour at this place, counting from 1, or to its last one."""
        wanted = self.listed.cumsum() - self.listed + np.minimum(place, self.listed)
        return np.where(self.listed > 0, self.lists.dist[np.searchsorted(self._running, wanted)], np.nan)

    @cached_property
    def k_distance(self) -> np.ndarray:
        return self.distance_to(self.k)

    @property
    def is_pile(self) -> np.ndarray:
        return self.k_distance <= self.rounding

    @cached_property
    def piled(self) -> np.ndarray:
        """How many rows are at distance 0."""
        return self.per_row(self.copies * (self.lists.dist <= self.rounding))

    @cached_property
    def horizon(self) -> np.ndarray:
        """The distance of the kth neighbour with its ties; for a pile, of the (k + 1)th row outside it."""
        if not self.is_pile.any():
            return TIED * self.k_distance
        outer = np.where(self.listed > self.piled + self.k, self.distance_to(self.piled + self.k + 1), np.inf)
        return TIED * np.where(self.is_pile, outer, self.k_distance)

    @cached_property
    def members(self) -> np.ndarray:
        """`copies`, for the k nearest rows and those tied with the last of them."""
        return self.copies * (self.lists.dist <= self.per_entry(np.maximum(TIED * self.k_distance, self.rounding)))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over the members whose value is not NaN."""
        weights = np.where(np.isnan(values), 0, self.members)
        with np.errstate(invalid="ignore"):
            return self.per_row(np.where(weights > 0, values, 0) * weights) / self.per_row(weights)


Step = Callable[[Neighbourhoods, np.ndarray, np.ndarray], np.ndarray]
"""From the last step's value for each row, and for each entry, to this step's for each row."""


def own_reach(near: Neighbourhoods) -> np.ndarray:
    """The distance to the kth neighbour. A pile takes the median for the k rows outside it, which no one far row moves.

    With no more than k rows outside, those are all strays and set no scale, so the reach shrinks as the pile grows.
    """
    if not near.is_pile.any():
        return near.k_distance
    outside = near.listed - near.piled
    among_strays = near.distance_to(near.piled + 1) * outside / (near.piled + near.k + 1)
    of_pile = np.where(outside > near.k, near.distance_to(near.piled + (near.k + 1) // 2), among_strays)
    return np.where(near.is_pile, of_pile, near.k_distance)


def tighten_piles(near: Neighbourhoods, reach: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """A pile that lies apart is at least as dense as the further of the rows around it."""
    dist = near.lists.dist
    further = (dist >= near.per_entry(reach)) & (dist <= near.per_entry(near.horizon)) & (theirs > 0)
    least = near.per_row(np.where(further & (near.copies > 0), theirs, np.inf), np.minimum)
    return np.where(near.is_pile, np.minimum(reach, least), reach)


def sparsity(near: Neighbourhoods, reach: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The mean reachability distance."""
    return near.mean(np.fmax(np.where(near.lists.dist <= near.rounding, 0, near.lists.dist), theirs))


def factor(near: Neighbourhoods, own: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    own = near.per_entry(own)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = own / theirs
    if not theirs.all():  # nothing but copies, among which a new row would be the one stray
        ratios = np.where(theirs == 0, np.where(own > 0, near.per_entry(near.listed) + near.k, 1), ratios)
    return near.mean(ratios)

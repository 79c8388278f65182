"""From lists of neighbours to a vote or a mean, wherever the lists were found."""

from functools import partial
from typing import NamedTuple

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.encodings.options import choice
from proxsql.maths.model import Measure
from proxsql.operations.checks import require_distances
from proxsql.operations.operation import NULL, Argument, Operation
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import Nearest

VOTE = Argument(lambda name, value, _: choice(name, value, ("uniform", "distance")), "uniform")
_TIED = 1e-12

prediction = partial(Operation, other="optional", per_row=True, fits_on_other=True, takes_conditions=True)


class Lists(NamedTuple):
    """Rows' neighbours, nearest first. A row with none has one entry, with `NO_NEIGHBOUR` and NaN."""

    starts: np.ndarray  # where each row's entries start, and the total
    right: np.ndarray
    dist: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """Each entry's row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def only(self, kept: np.ndarray) -> "Lists":
        """The same rows with the entries that are True in a mask."""
        firsts = self.starts[:-1]
        counts = np.add.reduceat(kept, firsts, dtype=np.int64)
        staying = kept.copy()
        staying[firsts[counts == 0]] = True
        right, dist, real = self.right[staying], self.dist[staying], kept[staying]
        right[~real], dist[~real] = NO_NEIGHBOUR, np.nan
        return Lists(np.append(0, np.maximum(counts, 1).cumsum()), right, dist)

    def take(self, rows: np.ndarray) -> "Lists":
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.append(0, sizes.cumsum())
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], sizes)
        return Lists(starts, self.right[entries], self.dist[entries])


def require_vote(measure: Measure, vote: str) -> None:
    if vote == "distance":
        require_distances(measure, "vote='distance'")


def lists_of(found: Nearest) -> Lists:
    return Lists(found.starts, found.right, found.dist)


def _weights(lists: Lists, vote: str) -> np.ndarray:
    """Relative to the nearest, 1/distance cannot overflow, and rows at distance 0 take the whole vote."""
    if vote == "uniform":
        return np.ones(len(lists.dist))
    nearest = np.repeat(lists.dist[lists.starts[:-1]], np.diff(lists.starts))
    return np.divide(nearest, lists.dist, out=np.ones(len(nearest)), where=lists.dist > nearest)


def means(lists: Lists, values: np.ndarray, vote: str) -> np.ndarray:
    """The mean of each row's neighbours' values; NaN for a row with none."""
    firsts, sizes, weights = lists.starts[:-1], np.diff(lists.starts), _weights(lists, vote)
    theirs = np.where(lists.right == NO_NEIGHBOUR, np.nan, values[lists.right] if len(values) else np.nan)
    totals = np.add.reduceat(weights, firsts)
    with np.errstate(over="ignore", invalid="ignore"):
        found = np.add.reduceat(theirs * weights, firsts) / totals
        if not np.isfinite(found).all():  # a sum can overflow where the mean does not
            in_shares = np.add.reduceat(theirs * (weights / np.repeat(totals, sizes)), firsts)
            found = np.where(np.isfinite(found), found, in_shares)
    # Rounding must not take a mean outside its values, so that equal ones give just that value.
    return np.clip(found, np.minimum.reduceat(theirs, firsts), np.maximum.reduceat(theirs, firsts))


class Tally(NamedTuple):
    winners: np.ndarray  # each row's winning class, or NULL
    winning_shares: np.ndarray
    shares: np.ndarray  # a class's share of its row's vote, at its nearest entry; NaN at the others


def tally(lists: Lists, classes: np.ndarray, vote: str) -> Tally:
    """Count the votes. `classes` numbers the neighbours' labels from 0, and a tie goes to the nearest."""
    rows = len(lists.starts) - 1
    found = Tally(np.full(rows, NULL), np.full(rows, np.nan), np.full(len(lists.right), np.nan))
    _count(lists, classes, _weights(lists, vote), np.zeros(classes.max(initial=0) + 1), found)
    return found


@loop
def _count(lists: Lists, classes: np.ndarray, weights: np.ndarray, votes: np.ndarray, out: Tally) -> None:
    for row in range(len(out.winners)):
        first, stop = lists.starts[row], lists.starts[row + 1]
        if lists.right[first] == NO_NEIGHBOUR:
            continue
        total = best = 0.0
        for at in range(first, stop):
            votes[classes[lists.right[at]]] += weights[at]
            total += weights[at]
        for at in range(first, stop):
            label = classes[lists.right[at]]
            if votes[label] > 0:
                out.shares[at] = votes[label] / total
            if votes[label] > best * (1 + _TIED):
                best, out.winners[row] = votes[label], label
            votes[label] = 0.0
        out.winning_shares[row] = best / total

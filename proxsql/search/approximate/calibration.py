"""Finding the least effort that meets a recall, by searching a sample whose exact answers are known."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.results import Nearest

_STANDARD_ERRORS = 2.5  # by this many the sample must exceed the figure, so that all rows together meet it
_MOST_TRIALS = 14
_STEP, _CLOSE_ENOUGH = 1.5, 1.06
_LEAST_REACH = 0.01


class Effort(NamedTuple):
    reach: float
    shortlist: int

    @staticmethod
    def first(k: int) -> "Effort":
        return Effort(0.15, k + max(3, k // 4))


def sample_size(queries: int, recall: float) -> int:
    """Large enough to hold a dozen misses, and larger where a narrower margin saves more than it costs."""
    return max(min(max(queries // 64, 256), 2048), math.ceil(12 / (1 - recall)))


def assured_recall(found: np.ndarray, truth: Nearest, rows: np.ndarray) -> float:
    """A lower bound on the mean recall of all queries, from the neighbours found for a sample of `rows`."""
    counts = truth.starts[rows + 1] - truth.starts[rows]
    owners = np.repeat(np.arange(len(rows)), counts)
    true = truth.right[np.arange(len(owners)) + np.repeat(truth.starts[rows] - (np.cumsum(counts) - counts), counts)]
    stride = max(true.max(), found.max()) + 2
    is_found = np.isin(owners * stride + true, np.arange(len(rows))[:, None] * stride + found)
    shares = (np.bincount(owners, is_found) / counts)[truth.right[truth.starts[rows]] != NO_NEIGHBOUR]
    shares = np.append(shares, 0.0)  # a sample may lack the rare rows that fail outright
    return shares.mean() - _STANDARD_ERRORS * shares.std() / math.sqrt(len(shares)) if len(shares) > 1 else 0.0


def calibrate(trial: Callable[[Effort], tuple[float, float]], start: Effort, recall: float) -> Effort | None:
    """`trial` gives an assured recall, and its work as a share of an exact search's. None if exact is quicker."""
    effort, too_little, enough, before = start, 0.0, None, -1.0
    for _ in range(_MOST_TRIALS):
        assured, work = trial(effort)
        if assured >= recall:
            enough, enough_work = effort, work
            if assured < recall + (1 - recall) / 8 or effort.reach <= _LEAST_REACH:
                break
        elif work >= 1:
            return None
        elif enough is None and (
            effort.reach >= 1 or (effort.reach > 0.3 and assured - before < (recall - assured) / 4)
        ):
            # More cells do not help, so the estimates are too coarse to tell the nearest rows apart.
            effort, too_little, before = Effort(start.reach, 3 * effort.shortlist), 0.0, -1.0
            continue
        else:
            too_little, before = effort.reach, assured
        if enough is None:
            effort = effort._replace(reach=effort.reach * _STEP)
        elif enough.reach < too_little * _CLOSE_ENOUGH:
            break
        else:
            effort = effort._replace(reach=math.sqrt(too_little * enough.reach) or enough.reach / _STEP)
    return enough if enough is not None and enough_work < 1 else None

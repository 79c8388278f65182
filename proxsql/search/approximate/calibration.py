"""Finding the least effort that meets a recall, by searching a sample whose exact answers are known."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proxsql.search.collect import NO_NEIGHBOUR

_STANDARD_ERRORS = 2.5  # by this many the sample must exceed the figure, so that all rows together meet it
_MOST_TRIALS = 16
_LEAST_STEP, _MOST_STEP = 1.03, 1.6
_LEAST_REACH = 0.01


class Effort(NamedTuple):
    reach: float
    shortlist: int
    sketches: bool = False

    @staticmethod
    def first(k: int) -> "Effort":
        return Effort(0.15, k + max(3, k // 4))

    def on_sketches(self) -> "Effort":
        return Effort(self.reach, 5 * self.shortlist, True)

    def utmost(self) -> "Effort":
        """Every cell that can hold a neighbour, and room for far more error in the estimates."""
        return Effort(1.0, 3 * self.shortlist)


def sample_size(queries: int, recall: float) -> int:
    """Large enough to hold a dozen misses, and larger where a narrower margin saves more than it costs."""
    return max(min(max(queries // 64, 256), 1024), math.ceil(12 / (1 - recall)))


def assured_recall(found: np.ndarray, truth: np.ndarray) -> float:
    """A lower bound on the mean recall of all queries, from a sample's lines of found and of true neighbours."""
    lines, counts = np.arange(len(truth))[:, None] << 33, (truth != NO_NEIGHBOUR).sum(axis=1)
    is_found = np.isin(lines + truth, lines + found) & (truth != NO_NEIGHBOUR)
    shares = is_found.sum(axis=1)[counts > 0] / counts[counts > 0]
    shares = np.append(shares, 0.0)  # a sample may lack the rare rows that fail outright
    return shares.mean() - _STANDARD_ERRORS * shares.std() / math.sqrt(len(shares)) if len(shares) > 1 else 0.0


def calibrate(
    trial: Callable[[Effort], tuple[float, float]], start: Effort, recall: float, *, may_lower: bool = True
) -> Effort | None:
    """`trial` gives an assured recall, and its work as a share of an exact search's. None if exact is quicker."""
    effort, too_little, before, best = start, 0.0, 0.0, None
    aim = recall + (1 - recall) / 10
    for _ in range(_MOST_TRIALS):
        assured, work = trial(effort)
        if assured >= recall:
            best = effort, work
            if assured < 2 * aim - recall or effort.reach <= _LEAST_REACH or not may_lower:
                break
        elif work >= 1:
            return None
        elif best is None and (effort.reach >= 1 or (effort.reach > 0.3 and assured - before < (recall - assured) / 8)):
            # More cells do not help, so the estimates are too coarse to tell the nearest rows apart.
            effort, too_little, before = start._replace(shortlist=3 * effort.shortlist), 0.0, 0.0
            continue
        else:
            too_little, before = effort.reach, assured
        enough = math.inf if best is None else best[0].reach
        if enough < too_little * _LEAST_STEP**2:
            break
        # The share that is missed falls about exponentially with the reach.
        step = min(max(math.log1p(-aim) / math.log1p(-max(assured, 0.01)), 1 / _MOST_STEP), _MOST_STEP)
        reach = min(max(effort.reach * step, too_little * _LEAST_STEP), enough / _LEAST_STEP)
        effort = effort._replace(reach=reach)
    return best[0] if best is not None and best[1] < 1 else None

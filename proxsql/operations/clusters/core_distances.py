"""Each row's nearest few, and the one that makes it a core, in memory that does not grow with `min_samples`."""

from typing import NamedTuple

import numpy as np

from proxsql.compiler.jit import loop
from proxsql.operations.problem import Problem
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import Nearest

_FOUND_AT_ONCE = 1 << 23


class Neighbours(NamedTuple):
    rows: np.ndarray  # [row, rank]; `NO_NEIGHBOUR` past the last
    distances: np.ndarray  # infinite past the last
    anchors: np.ndarray  # the nearest row with which it counts `min_samples`, which may be itself
    cores: np.ndarray  # the distance to that row; infinite if there is none


def neighbours_of(
    problem: Problem,
    copies: np.ndarray,
    min_samples: int,
    listed: int,
    radius: float | None = None,
    sample: np.ndarray | None = None,
) -> Neighbours:
    """Among the rows with `copies`, each of which counts as that many.

    A row that finds enough of them in the `sample`, a mask, looks no further.
    """
    count, searched, k = len(copies), copies > 0, max(listed, min_samples - 1)
    lists = Neighbours(
        np.full((count, listed), NO_NEIGHBOUR),
        np.full((count, listed), np.inf),
        np.arange(count),
        np.where(copies >= min_samples, 0.0, np.inf),
    )

    def search(rows: np.ndarray, among: np.ndarray) -> None:
        turns = np.cumsum(rows) // (_FOUND_AT_ONCE // min(k, count + 1) + 1)
        for turn in problem.workers.steps(range(turns.max(initial=-1) + 1)):
            asking = rows & (turns == turn) if turns[-1] else rows
            _note(problem.nearest(k, radius, problem.groups.only(asking, among)), copies, min_samples, lists)

    if sample is None:
        search(searched, searched)
    else:
        search(searched, searched & sample)
        search(searched & ((lists.cores == np.inf) | (lists.rows[:, -1] == NO_NEIGHBOUR)), searched)
    return lists


@loop
def _note(found: Nearest, copies: np.ndarray, min_samples: int, lists: Neighbours) -> None:
    for row in range(len(copies)):
        counted = copies[row]
        for at in range(found.starts[row], found.starts[row + 1]):
            other, rank = found.right[at], at - found.starts[row]
            if other != NO_NEIGHBOUR:
                if rank < lists.rows.shape[1]:
                    lists.rows[row, rank], lists.distances[row, rank] = other, found.dist[at]
                if counted < min_samples <= counted + copies[other]:
                    lists.anchors[row], lists.cores[row] = other, found.dist[at]
                counted += copies[other]

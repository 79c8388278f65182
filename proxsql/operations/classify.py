"""Classifying by a vote of the nearest labelled rows."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL
from proxsql.compiler.jit import loop
from proxsql.encodings.options import choice
from proxsql.operations.checks import label_codes, require_non_negative, require_rows
from proxsql.operations.joins import count
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.search.collect import NO_NEIGHBOUR
from proxsql.search.search import nearest


@loop
def _vote(
    starts: np.ndarray, right: np.ndarray, dist: np.ndarray, classes: np.ndarray, by_distance: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its nearest neighbour of the winning class, and that class's share of the vote."""
    winners, shares = np.full(len(starts) - 1, NULL), np.full(len(starts) - 1, np.nan)
    votes = np.zeros(len(classes))
    for row in range(len(winners)):
        first, stop = starts[row], starts[row + 1]
        if right[first] == NO_NEIGHBOUR:
            continue
        total = best = 0.0
        for at in range(first, stop):
            # Relative to the nearest, 1/distance cannot overflow, and rows at distance 0 take the whole vote.
            weight = dist[first] / dist[at] if by_distance and dist[at] > dist[first] else 1.0
            votes[classes[right[at]]] += weight
            total += weight
        for at in range(first, stop):  # nearest first, so it keeps a tie
            if votes[classes[right[at]]] > best * (1 + 1e-12):
                best, winners[row] = votes[classes[right[at]]], right[at]
            votes[classes[right[at]]] = 0.0
        shares[row] = best / total
    return winners, shares


def _classify(problem: Problem, k: int, vote: str) -> Iterator[Batch]:
    classes = label_codes(problem.right.label)
    labelled = classes != NO_LABEL
    if vote == "distance":
        require_non_negative(problem, "vote='distance'")
    if len(problem.left):
        require_rows(k, int(labelled.sum()), "labelled rows")
    groups = problem.groups if labelled.all() else problem.groups.only(np.ones(len(problem.left), bool), labelled)
    found = nearest(problem.comparison, groups, k, math.inf, problem.workers)
    yield np.arange(len(problem.left)), *_vote(found.starts, found.right, found.dist, classes, vote == "distance")


KNN_CLASSIFY = Operation(
    "knn_classify",
    _classify,
    {"id": Taken.LEFT_ID, "label": Taken.LABEL, "share": pa.float64()},
    {
        "k": Argument(count, REQUIRED),
        "vote": Argument(lambda name, value, _: choice(name, value, ("uniform", "distance")), "uniform"),
    },
    other="optional",
    label="label",
    per_row=True,
)

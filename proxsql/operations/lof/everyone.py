"""Neighbourhoods that hold the whole partition, because the kth neighbour is as far away as any row can be.

That is the lot of a set or a document that overlaps fewer than k others. One entry stands for all the rows not listed.
"""

import math
from dataclasses import replace

import numpy as np

from proxsql.operations.lof.steps import TIED, Neighbourhoods
from proxsql.operations.problem import Problem
from proxsql.operations.votes import Lists
from proxsql.search.collect import NO_NEIGHBOUR


def reaches_everyone(problem: Problem, near: Neighbourhoods) -> np.ndarray:
    comparison, dist = problem.comparison, TIED * near.k_distance
    measure, norm = comparison.measure, comparison.measure.norm
    if not measure.built_in or comparison.gaps or comparison.counts_compared or problem.groups.conditions:
        return np.zeros(len(dist), bool)
    if norm and norm.unit and not measure.prepare and all(side.values.min(initial=0) >= 0 for side in comparison.sides):
        return norm.reach(dist) >= math.sqrt(2)  # directions with no negative part are at most at right angles
    return (dist >= measure.high) & (measure.high < math.inf)


def with_the_rest(near: Neighbourhoods, rivals: np.ndarray) -> Neighbourhoods:
    """With a last entry in each list, which brings it to its number of `rivals`."""
    starts, right, dist = near.lists
    lists = Lists(
        starts + np.arange(len(starts)),
        np.insert(right, starts[1:], NO_NEIGHBOUR),
        np.insert(dist, starts[1:], near.k_distance),
    )
    return replace(near, lists=lists, copies=np.insert(near.copies, starts[1:], rivals - near.listed))


def values_with_the_rest(near: Neighbourhoods, theirs: np.ndarray, reciprocals: np.ndarray) -> np.ndarray:
    """Each entry's value, given the sum of 1 / value over each row's rivals. The rest take their harmonic mean.

    That is exact: their reach is no more than their distance, and the factor divides by their sparsity.
    """
    values, last = theirs[near.lists.right], near.lists.starts[1:] - 1
    values[last] = np.inf
    with np.errstate(invalid="ignore", divide="ignore"):
        values[last] = near.copies[last] / np.maximum(reciprocals - near.per_row(near.copies / values), 0)
    values[last] = np.minimum(values[last], near.k_distance)
    return values

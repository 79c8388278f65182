"""Density clusters from a stream of close pairs, in memory that grows with the rows and not with the pairs."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from proxsql.compiler.jit import inline, loop
from proxsql.operations.joins import count, distance
from proxsql.operations.numbering import numbered, roots
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.rows.groups import NO_GROUP
from proxsql.search.duplicates import find_copies
from proxsql.search.search import within


@inline
def _root(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@loop
def _join_cores(
    pairs: np.ndarray, sizes: np.ndarray, needed: int, parents: np.ndarray, copies: np.ndarray
) -> np.ndarray:
    """Add the pairs' `copies` (if given) to their rows' sizes, join the pairs of known cores, and return the others."""
    if len(copies):
        for pair in pairs:
            sizes[pair.left] += copies[pair.right]
            sizes[pair.right] += copies[pair.left]
    open_pairs = 0
    for at in range(len(pairs)):
        left, right = pairs[at].left, pairs[at].right
        if sizes[left] >= needed and sizes[right] >= needed:
            a, b = _root(parents, left), _root(parents, right)
            parents[max(a, b)] = min(a, b)
        else:
            pairs[open_pairs] = pairs[at]
            open_pairs += 1
    return pairs[:open_pairs].copy()


@loop
def _attach_borders(pairs: np.ndarray, is_core: np.ndarray, cores: np.ndarray, gaps: np.ndarray) -> None:
    for pair in pairs:
        if is_core[pair.left] != is_core[pair.right]:
            core, border = (pair.left, pair.right) if is_core[pair.left] else (pair.right, pair.left)
            if cores[border] == NULL or (pair.dist, core) < (gaps[border], cores[border]):
                cores[border], gaps[border] = core, pair.dist


def _clusters(batches: Iterable[np.ndarray], copies: np.ndarray, min_samples: int) -> tuple[np.ndarray, np.ndarray]:
    # A pair stays open only while one of its rows is below min_samples, so a row keeps fewer than that many open.
    parents, sizes = np.arange(len(copies)), copies.copy()
    undecided = [_join_cores(batch, sizes, min_samples, parents, copies) for batch in batches]
    is_core = sizes >= min_samples
    cores, gaps = np.where(is_core, np.arange(len(sizes)), NULL), np.empty(len(sizes))
    for batch in undecided:
        _attach_borders(_join_cores(batch, sizes, min_samples, parents, copies[:0]), is_core, cores, gaps)
    return np.where(cores == NULL, NULL, roots(parents)[cores]), is_core


def _dbscan(problem: Problem, radius: float, min_samples: int) -> Iterator[Batch]:
    """One row stands for all its copies, whose pairs would otherwise grow as the square of their number."""
    comparison, groups, every_row = problem.comparison, problem.groups, np.arange(len(problem.left))
    rows, originals = np.flatnonzero(comparison.left.usable & (groups.left != NO_GROUP)), every_row.copy()
    if comparison.measure.symmetric:
        originals[rows] = find_copies(comparison, rows, groups.left[rows])[1]
        copied = np.flatnonzero(originals != every_row)
        apart = copied[
            ~(comparison.distances(copied, originals[copied]) <= radius)
        ]  # not every measure puts copies at 0
        originals[apart] = apart
    copies = np.bincount(originals[rows], minlength=len(every_row))
    searched = copies > 0
    clusters, is_core = _clusters(
        within(comparison, groups.only(searched, searched), radius, problem.workers), copies, min_samples
    )
    yield every_row, numbered(clusters[originals]), is_core[originals]


DBSCAN = Operation(
    "dbscan",
    _dbscan,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "is_core": pa.bool_()},
    {"radius": Argument(distance, REQUIRED), "min_samples": Argument(count, 5)},
    per_row=True,
)

"""Density clusters from a stream of close pairs, in memory that grows with the rows and not with the pairs."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from proxsql.analysis.numbering import numbered
from proxsql.kernels.groups import NO_GROUP
from proxsql.kernels.jit import inline, loop
from proxsql.kernels.search import within
from proxsql.tables.joins import count, distance
from proxsql.tables.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.tables.problem import Problem


@inline
def _root(parents: np.ndarray, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@loop
def _join_cores(pairs: np.ndarray, sizes: np.ndarray, needed: int, parents: np.ndarray, counts: bool) -> np.ndarray:
    """Join the pairs of known cores, after adding them to the rows' `sizes` if it `counts`; return the other pairs."""
    if counts:
        for pair in pairs:
            sizes[pair.left] += 1
            sizes[pair.right] += 1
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


def _clusters(batches: Iterable[np.ndarray], sizes: np.ndarray, min_samples: int) -> tuple[np.ndarray, np.ndarray]:
    # A pair stays open only while one of its rows is below min_samples, so a row keeps fewer than that many open.
    parents = np.arange(len(sizes))
    undecided = [_join_cores(batch, sizes, min_samples, parents, True) for batch in batches]
    is_core = sizes >= min_samples
    cores, gaps = np.where(is_core, np.arange(len(sizes)), NULL), np.empty(len(sizes))
    for batch in undecided:
        _attach_borders(_join_cores(batch, sizes, min_samples, parents, False), is_core, cores, gaps)
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return numbered(np.where(cores == NULL, NULL, parents[cores])), is_core


def _dbscan(problem: Problem, radius: float, min_samples: int) -> Iterator[Batch]:
    counts_itself = problem.space.left.usable & (problem.groups.left != NO_GROUP)
    batches = within(problem.space, problem.groups, radius, problem.work)
    yield np.arange(len(problem.left)), *_clusters(batches, counts_itself.astype(np.int64), min_samples)


DBSCAN = Operation(
    "dbscan",
    _dbscan,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "is_core": pa.bool_()},
    {"radius": Argument(distance, REQUIRED), "min_samples": Argument(count, 5)},
    per_row=True,
)

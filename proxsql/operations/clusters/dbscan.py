"""Density clusters, in memory that grows with the rows and not with the pairs."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.compiler.jit import loop
from proxsql.operations.clusters.dbscan_dense import cores_by_neighbours, crowding
from proxsql.operations.clusters.edges import join
from proxsql.operations.clusters.rows_to_cluster import nearest_hosts, originals_of, with_distances
from proxsql.operations.joins import count, distance
from proxsql.operations.numbering import numbered, roots
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem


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
            join(parents, left, right)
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


def _by_all_pairs(
    problem: Problem, copies: np.ndarray, radius: float, min_samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The forest of cores, and each row's core."""
    # A pair stays open only while one of its rows is below min_samples, so a row keeps fewer than that many open.
    parents, sizes, searched = np.arange(len(copies)), copies.copy(), copies > 0
    batches = problem.within(radius, problem.groups.only(searched, searched))
    undecided = [_join_cores(batch, sizes, min_samples, parents, copies) for batch in batches]
    is_core = sizes >= min_samples
    cores, gaps = np.where(is_core, np.arange(len(sizes)), NULL), np.empty(len(sizes))
    for batch in undecided:
        _attach_borders(_join_cores(batch, sizes, min_samples, parents, copies[:0]), is_core, cores, gaps)
    return parents, cores


def _dbscan(problem: Problem, radius: float, min_samples: int) -> Iterator[Batch]:
    members, every_row = with_distances(problem), np.arange(len(problem.left))
    originals = originals_of(problem, members) if radius >= 0 else every_row
    copies = np.bincount(originals[members], minlength=len(members))
    if crowd := crowding(problem, copies > 0, radius, min_samples):
        parents, cores = cores_by_neighbours(problem, copies, radius, min_samples, crowd)
    else:
        parents, cores = _by_all_pairs(problem, copies, radius, min_samples)
    is_core = cores == every_row
    if crowd or problem.comparison.needs_cover:  # a border row need not be able to stand for its core
        borders = nearest_hosts(problem, (copies > 0) & ~is_core, is_core, radius)
        cores[borders.left] = borders.right
    clusters = np.where(cores == NULL, NULL, roots(parents)[cores])
    yield every_row, numbered(clusters[originals]), pa.array(is_core[originals], mask=~members)


DBSCAN = Operation(
    "dbscan",
    _dbscan,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "is_core": pa.bool_()},
    {"radius": Argument(distance, REQUIRED), "min_samples": Argument(count, 5)},
    per_row=True,
)

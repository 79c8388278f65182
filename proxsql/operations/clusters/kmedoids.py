"""Clusters around k rows of the table."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.medoid_costs import cost_matrix
from proxsql.operations.clusters.medoid_samples import medoids_by_samples
from proxsql.operations.clusters.medoid_swaps import PairCosts, greedy_start, improve
from proxsql.operations.clusters.rows_to_cluster import nearest_hosts, partitions, rows_to_cluster
from proxsql.operations.joins import count
from proxsql.operations.numbering import numbered
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem

SMALL = 5000  # up to here a partition holds its matrix, of at most 200 MB
_INSTANT = 500  # too few rows to be worth a thread that Ctrl-C can leave behind


def _medoids_by_matrix(blocks: Blocks, rows: np.ndarray, k: int) -> np.ndarray:
    choose = partial(_from_greedy_start, cost_matrix(blocks, rows), k, blocks.workers.stop)
    return choose() if len(rows) < _INSTANT else blocks.workers.aside(choose)


def _from_greedy_start(matrix: np.ndarray, k: int, stop: np.ndarray) -> np.ndarray:
    medoids = greedy_start(matrix, k, stop)
    if len(medoids) > 1:
        improve(PairCosts.of_matrix(matrix, stop), medoids)
    return medoids


def _kmedoids(problem: Problem, k: int) -> Iterator[Batch]:
    members, comparison, workers = rows_to_cluster(problem, k), problem.comparison, problem.workers
    is_medoid, blocks = np.zeros(len(members), bool), None
    for rows in workers.steps(partitions(problem, members)):
        if len(rows) > SMALL:
            chosen = medoids_by_samples(comparison if len(rows) == len(members) else comparison.take(rows), k, workers)
        else:
            blocks = blocks or Blocks(comparison, workers)
            chosen = _medoids_by_matrix(blocks, rows, min(k, len(rows)))
        is_medoid[rows[chosen]] = True
    served, own = nearest_hosts(problem, members & ~is_medoid, is_medoid), np.flatnonzero(is_medoid)
    medoids, distances = np.full(len(members), NULL), np.full(len(members), np.nan)
    medoids[served.left], distances[served.left] = served.right, served.heights
    medoids[own], distances[own] = own, comparison.distances(own, own)
    yield np.arange(len(members)), numbered(medoids), medoids, distances


KMEDOIDS = Operation(
    "kmedoids",
    _kmedoids,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "medoid_id": Taken.LEFT_ID, "dist": pa.float64()},
    {"k": Argument(count, REQUIRED)},
    per_row=True,
)

"""How well each row fits its cluster, from its mean distance to each cluster or to a sample of each."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numba.extending import register_jitable

from proxsql.columns.labels import NO_LABEL
from proxsql.columns.spelling import read_labels
from proxsql.compiler.jit import loop
from proxsql.encodings.base import Options
from proxsql.errors import whole_number
from proxsql.operations.checks import require_non_negative
from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.rows_to_cluster import partitions, with_distances
from proxsql.operations.joins import count
from proxsql.operations.operation import Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem

_LEAST_SAMPLED = 2  # from a cluster, so that each of its rows has another to measure by


def _sample_size(name: str, value: object, options: Options) -> int:
    return count(name, whole_number(name, value, least=_LEAST_SAMPLED), options)


def _sampled(own: np.ndarray, sizes: np.ndarray, sample: int) -> np.ndarray:
    """Which rows to take, of ones sorted by cluster: equally many from each, and all of a cluster that has fewer."""
    ascending = np.sort(sizes)
    shares = (sample - (np.cumsum(ascending) - ascending)) // np.arange(len(sizes), 0, -1)
    order = np.lexsort((np.random.default_rng(0).random(len(own)), own))
    return np.sort(order[np.arange(len(own)) - (np.cumsum(sizes) - sizes)[own] < max(shares.max(), _LEAST_SAMPLED)])


def _scores(blocks: Blocks, rows: np.ndarray, clusters: np.ndarray, sample: int | None) -> np.ndarray:
    """For one partition's rows, sorted by cluster."""
    _, own, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return np.full(len(rows), np.nan)
    columns = np.arange(len(rows)) if sample is None else _sampled(own, sizes, sample)
    starts, column_rows, places = (
        np.searchsorted(own[columns], np.arange(len(sizes) + 1)),
        rows[columns],
        np.full(len(rows), -1),
    )
    places[columns] = np.arange(len(columns))
    near, far = np.empty((2, len(rows)))

    def measure(part: slice) -> None:
        block, sampled = blocks.stand_ins(rows[part], column_rows), np.flatnonzero(places[part] >= 0)
        block[sampled, places[part][sampled]] = np.nan
        _means(block, starts, own[part], near[part], far[part])

    blocks.by_rows(len(rows), len(columns), measure)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where((sizes[own] == 1) | (near == far), 0.0, (far - near) / np.maximum(near, far))


@loop
def _means(block: np.ndarray, starts: np.ndarray, own: np.ndarray, near: np.ndarray, far: np.ndarray) -> None:
    """Each row's mean distance to its own cluster and its least to another, leaving out NaN."""
    for row in range(len(block)):
        far[row] = np.nan
        for cluster in range(len(starts) - 1):
            mean = _mean(block[row, starts[cluster] : starts[cluster + 1]])
            if cluster == own[row]:
                near[row] = mean
            elif mean < far[row] or np.isnan(far[row]):
                far[row] = mean


@register_jitable(fastmath={"reassoc"}, error_model="numpy", _nrt=False)
def _mean(distances: np.ndarray) -> float:
    total = known = 0.0
    for at in range(len(distances)):
        is_known = distances[at] == distances[at]
        total += distances[at] if is_known else 0.0
        known += 1.0 if is_known else 0.0
    return total / known


def _silhouette(problem: Problem, sample: int | None) -> Iterator[Batch]:
    require_non_negative(problem, "a silhouette")
    assert problem.left.label is not None
    clusters, scores = read_labels(problem.left.label, "cluster")[0], np.full(len(problem.left), np.nan)
    blocks = Blocks(problem.comparison, problem.workers)
    for rows in problem.workers.steps(partitions(problem, with_distances(problem) & (clusters != NO_LABEL))):
        rows = rows[np.argsort(clusters[rows], kind="stable")]
        scores[rows] = _scores(blocks, rows, clusters[rows], sample)
    yield np.arange(len(problem.left)), scores


SILHOUETTE = Operation(
    "silhouette",
    _silhouette,
    {"id": Taken.LEFT_ID, "score": pa.float64()},
    {"sample": Argument(_sample_size)},
    label="cluster",
    per_row=True,
)

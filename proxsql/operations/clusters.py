"""Clusterings that need every distance: k-medoids, hierarchies, and the silhouette that judges them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from proxsql.columns.labels import NO_LABEL
from proxsql.encodings.options import Options, choice
from proxsql.errors import ProxsqlError
from proxsql.operations.checks import label_codes, require_non_negative, require_rows
from proxsql.operations.joins import count, distance
from proxsql.operations.numbering import numbered, roots
from proxsql.operations.operation import NULL, REQUIRED, Argument, Batch, Operation, Taken
from proxsql.operations.outliers import SCORE_COLUMNS
from proxsql.operations.problem import Problem
from proxsql.rows.groups import Slots
from proxsql.search.all_pairs import Matrices

MOST_ROWS = 30_000  # in one partition; its square matrix takes 7.2 GB
METHODS = ("average", "single", "complete", "weighted", "ward")
_SMALLER = "cluster a sample, use partition_by, or use dbscan"
_VALUES_IN_A_BLOCK = 1 << 23


def partitions(problem: Problem, wanted: np.ndarray | bool = True) -> list[np.ndarray]:
    """The rows of each partition that have distances."""
    usable = problem.comparison.left.usable & wanted
    slots = Slots.of(problem.groups.only(usable, usable).left, problem.groups.count)
    return [rows for rows in np.split(slots.rows, slots.starts[1:-1]) if len(rows)]


def _whole_matrices(problem: Problem, k: int | None, condensed: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each partition's rows and matrix, after the checks that make them fit to cluster."""
    require_non_negative(problem, "clustering")
    parts = partitions(problem)
    if k is not None and len(problem.left):
        require_rows(k, sum(map(len, parts)), "rows to cluster")
    largest = max(map(len, parts), default=0)
    if largest > MOST_ROWS:
        raise ProxsqlError(f"it holds every distance, so its limit is {MOST_ROWS:,} rows, not {largest:,}; {_SMALLER}")
    Matrices.require_room(largest, largest, condensed, _SMALLER)
    matrices = Matrices(problem.comparison, problem.workers)
    for rows in parts:
        matrix = matrices.block(rows, condensed=condensed)
        if not condensed:
            np.fill_diagonal(matrix, 0.0)
        if not np.isfinite(matrix.max(initial=0)):
            pair = _first_undefined(matrix, len(rows))
            a, b = (problem.left.ids[int(rows[each])].as_py() for each in pair)
            raise ProxsqlError(f"rows {a!r} and {b!r} have no finite distance; fill in their gaps, or leave one out")
        yield rows, matrix


def _first_undefined(matrix: np.ndarray, size: int) -> tuple[int, int]:
    at = int(np.argmin(np.isfinite(matrix)))
    if matrix.ndim == 2:
        return divmod(at, size)
    ends = np.cumsum(np.arange(size - 1, 0, -1))
    row = int(np.searchsorted(ends, at, side="right"))
    return row, int(at - ends[row] + size)


def _kmedoids(problem: Problem, k: int) -> Iterator[Batch]:
    from kmedoids import fasterpam  # imports scikit-learn if it is there, which is slow

    every_row = np.arange(len(problem.left))
    medoids, gaps = np.full(len(every_row), NULL), np.full(len(every_row), np.nan)
    for rows, matrix in _whole_matrices(problem, k, condensed=False):
        # PAM's greedy start and one thread leave nothing to chance.
        cluster = partial(fasterpam, matrix, min(k, len(rows)), init="build", n_cpu=1, random_state=None)
        found = problem.workers.aside(cluster)
        chosen = np.sort(found.medoids).astype(np.int64)
        medoids[rows] = rows[chosen[matrix[:, chosen].argmin(axis=1)]]
        gaps[rows] = problem.comparison.distances(rows, medoids[rows])
    yield every_row, numbered(medoids), medoids, gaps


def read_method(name: str, value: object, options: Options) -> str:
    method = choice(name, value, METHODS)
    norm = options.measure.norm
    is_euclidean = norm is not None and (norm.p or options.p) == 2 and options.measure.degree == 1
    if method == "ward" and not is_euclidean:
        raise ProxsqlError(f"method 'ward' needs Euclidean distances, not {options.measure.name}; use 'average'")
    return method


def linkages(problem: Problem, method: str, k: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each partition's rows and merges, in SciPy's linkage format."""
    from fastcluster import linkage  # SciPy's algorithms, in a third of the time and with no copy

    for rows, matrix in _whole_matrices(problem, k, condensed=True):
        yield (
            rows,
            problem.workers.aside(partial(linkage, matrix, method, preserve_input=False))
            if len(rows) > 1
            else np.empty((0, 4)),
        )


def cut(merges: np.ndarray, k: int | None, height: float | None) -> np.ndarray:
    """Each leaf's top node after the merges up to `height`, or all but the last k − 1; ties still give k clusters."""
    leaves = len(merges) + 1
    made = int((merges[:, 2] <= height).sum()) if k is None and height is not None else max(leaves - (k or 1), 0)
    tops = np.arange(leaves + made)
    tops[merges[:made, :2].astype(np.int64)] = np.arange(leaves, leaves + made)[:, None]
    return roots(tops)[:leaves]


def _hierarchical(problem: Problem, k: int | None, height: float | None, method: str) -> Iterator[Batch]:
    if (k is None) == (height is None):
        raise ProxsqlError("give either k, the number of clusters, or height, the distance at which to cut")
    clusters, nodes = np.full(len(problem.left), NULL), 0
    for rows, merges in linkages(problem, method, k):
        clusters[rows] = nodes + cut(merges, k, height)
        nodes += 2 * len(rows)
    yield np.arange(len(problem.left)), numbered(clusters)


def _silhouette(problem: Problem) -> Iterator[Batch]:
    """Works through the matrix a block of rows at a time, so it has no size limit."""
    require_non_negative(problem, "a silhouette")
    clusters, scores = label_codes(problem.left.label), np.full(len(problem.left), np.nan)
    matrices = Matrices(problem.comparison, problem.workers)
    for rows in partitions(problem, clusters != NO_LABEL):
        rows = rows[np.argsort(clusters[rows], kind="stable")]
        _, starts, own, sizes = np.unique(clusters[rows], return_index=True, return_inverse=True, return_counts=True)
        step = max(_VALUES_IN_A_BLOCK // len(rows), 64)
        for first in range(0, len(rows) if len(starts) > 1 else 0, step):
            part = np.arange(first, min(first + step, len(rows)))
            block, inside = matrices.block(rows[part], rows), (part - first, own[part])
            block[part - first, part] = 0.0
            sums, counts = np.add.reduceat(block, starts, axis=1), np.tile(sizes, (len(part), 1))
            if np.isnan(sums).any():  # pairs with no distance are left out of the means
                counts = np.add.reduceat(~np.isnan(block), starts, axis=1, dtype=np.int64)
                sums = np.add.reduceat(np.nan_to_num(block, copy=False), starts, axis=1)
            counts[inside] -= 1
            with np.errstate(invalid="ignore", divide="ignore"):
                means = sums / counts
                near = means[inside]
                means[inside] = np.nan
                far = np.fmin.reduce(means, axis=1)
                neutral = (sizes[own[part]] == 1) | (near == far)
                scores[rows[part]] = np.where(neutral, 0.0, (far - near) / np.maximum(near, far))
    yield np.arange(len(problem.left)), scores


KMEDOIDS = Operation(
    "kmedoids",
    _kmedoids,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "medoid_id": Taken.LEFT_ID, "dist": pa.float64()},
    {"k": Argument(count, REQUIRED)},
    per_row=True,
)
HIERARCHICAL = Operation(
    "hierarchical",
    _hierarchical,
    {"id": Taken.LEFT_ID, "cluster": pa.int64()},
    {"k": Argument(count), "height": Argument(distance), "method": Argument(read_method, "average")},
    per_row=True,
)
SILHOUETTE = Operation("silhouette", _silhouette, SCORE_COLUMNS, label="cluster", per_row=True)

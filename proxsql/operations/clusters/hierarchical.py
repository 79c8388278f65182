"""Agglomerative clusters: the merges that each method makes, and the cut through them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.encodings.options import choice
from proxsql.errors import ProxsqlError
from proxsql.operations.clusters.coordinates import coordinates_of, power_of
from proxsql.operations.clusters.distance_blocks import Blocks
from proxsql.operations.clusters.edges import Edges
from proxsql.operations.clusters.matrix_linkage import METHODS, agglomerate
from proxsql.operations.clusters.rows_to_cluster import partitions, rows_to_cluster, without_followers
from proxsql.operations.clusters.spanning_tree import hierarchies, spanning_forest
from proxsql.operations.clusters.ward_linkage import ward_edges
from proxsql.operations.joins import count, distance
from proxsql.operations.numbering import numbered, roots
from proxsql.operations.operation import NULL, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem
from proxsql.search.all_pairs import Matrices
from proxsql.search.radius import widened

MOST_ROWS = 30_000  # in a partition that needs its matrix, which then takes 3.6 GB
_SMALL = 1000  # up to here the matrix is the quickest way for every method
_REMEDY = "use partition_by, kmedoids, method 'single', or method 'ward' on numbers without gaps"


def read_method(name: str, value: object, options: Options) -> str:
    method, measure = choice(name, value, METHODS), options.measure
    is_euclidean = measure.norm is not None and (measure.norm.p or options.p) == 2 and measure.degree == 1
    if method == "ward" and not is_euclidean and measure.name != "precomputed":
        raise ProxsqlError(f"method 'ward' needs Euclidean distances, not {measure.name}; use 'average'")
    return method


def _edges(problem: Problem, members: np.ndarray, method: str) -> Iterator[Edges]:
    comparison, workers, parts = problem.comparison, problem.workers, partitions(problem, members)
    large = [rows for rows in parts if len(rows) > _SMALL]
    if large and method == "single":
        yield spanning_forest(problem, members, 1)[0]
        return
    if large and method == "ward" and power_of(comparison) == 2 and not comparison.gaps:
        coordinates, parts = coordinates_of(comparison, workers), [rows for rows in parts if len(rows) <= _SMALL]
        yield from (ward_edges(coordinates, rows, workers) for rows in workers.steps(large))
    largest = max(map(len, parts), default=0)
    if largest > MOST_ROWS:
        raise ProxsqlError(
            f"method {method!r} holds every distance, so its limit is {MOST_ROWS:,} rows, not {largest:,}; {_REMEDY}"
        )
    Matrices.require_room(largest, largest, True, _REMEDY)
    blocks = Blocks(comparison, workers)
    for rows in workers.steps([rows for rows in parts if len(rows) > 1]):
        yield agglomerate(blocks.condensed_links(rows), len(rows), method, workers).among(rows)


def linkages(problem: Problem, method: str, k: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each partition's rows and merges, in SciPy's linkage format. Rows that no links join merge last, at infinity."""
    members = rows_to_cluster(problem, k)
    leading, followers = without_followers(problem, members)
    return hierarchies(problem, members, Edges.joined(followers, *_edges(problem, leading, method)))


def cut(merges: np.ndarray, k: int | None, height: float | None) -> np.ndarray:
    """Each leaf's top node after the merges up to `height`, or all but the last k − 1; ties still give k clusters."""
    leaves = len(merges) + 1
    made = max(leaves - (k or 1), 0) if height is None else int((merges[:, 2] <= widened(height)).sum())
    tops = np.arange(leaves + made)
    tops[merges[:made, :2].astype(np.int64)] = np.arange(leaves, leaves + made)[:, None]
    return roots(tops)[:leaves]


def _require_links(problem: Problem, rows: np.ndarray, merges: np.ndarray, k: int) -> None:
    pieces = 1 + int(np.isinf(merges[:, 2]).sum())
    if pieces > k:
        tops = cut(merges, pieces, None)
        a, b = (problem.left.ids[int(rows[each])].as_py() for each in (0, (tops != tops[0]).argmax()))
        raise ProxsqlError(
            f"the rows fall into {pieces:,} groups with too little in common to compare, such as those of {a!r} and "
            f"{b!r}, and k is {k}; fill in their gaps, set min_compared, or raise k"
        )


def _hierarchical(problem: Problem, k: int | None, height: float | None, method: str) -> Iterator[Batch]:
    if (k is None) == (height is None):
        raise ProxsqlError("give either k, the number of clusters, or height, the distance at which to cut")
    clusters, nodes = np.full(len(problem.left), NULL), 0
    for rows, merges in linkages(problem, method, k):
        if k is not None:
            _require_links(problem, rows, merges, k)
        clusters[rows] = nodes + cut(merges, k, height)
        nodes += 2 * len(rows)
    yield np.arange(len(problem.left)), numbered(clusters)


HIERARCHICAL = Operation(
    "hierarchical",
    _hierarchical,
    {"id": Taken.LEFT_ID, "cluster": pa.int64()},
    {"k": Argument(count), "height": Argument(distance), "method": Argument(read_method, "average")},
    per_row=True,
)

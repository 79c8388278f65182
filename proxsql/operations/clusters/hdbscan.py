"""Density clusters at whatever radius each is most stable."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from proxsql.encodings.base import Options
from proxsql.errors import whole_number
from proxsql.operations.clusters.edges import Edges
from proxsql.operations.clusters.hdbscan_selection import NOISE, stable_clusters
from proxsql.operations.clusters.rows_to_cluster import rows_to_cluster, without_followers
from proxsql.operations.clusters.spanning_tree import hierarchies, spanning_forest
from proxsql.operations.joins import count
from proxsql.operations.numbering import numbered
from proxsql.operations.operation import NULL, Argument, Batch, Operation, Taken
from proxsql.operations.problem import Problem


def _cluster_size(name: str, value: object, options: Options) -> int:
    return count(name, whole_number(name, value, least=2), options)


def _hdbscan(problem: Problem, min_cluster_size: int, min_samples: int | None) -> Iterator[Batch]:
    members = rows_to_cluster(problem)
    leading, followers = without_followers(problem, members)
    edges, cores = spanning_forest(problem, leading, min_samples or min_cluster_size)
    followers = followers._replace(heights=np.maximum(followers.heights, cores[followers.right]))
    clusters, strengths, taken = np.full(len(members), NULL), np.full(len(members), np.nan), 0
    for rows, merges in hierarchies(problem, members, Edges.joined(followers, edges)):
        labels, strengths[rows] = stable_clusters(merges, leading[rows], min_cluster_size)
        clusters[rows] = np.where(labels == NOISE, NULL, taken + labels)
        taken += labels.max() + 1
    yield np.arange(len(members)), numbered(clusters), strengths


HDBSCAN = Operation(
    "hdbscan",
    _hdbscan,
    {"id": Taken.LEFT_ID, "cluster": pa.int64(), "strength": pa.float64()},
    {"min_cluster_size": Argument(_cluster_size, 5), "min_samples": Argument(count)},
    per_row=True,
)

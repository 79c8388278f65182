"""Clustering, as Python programs call it."""

from typing import Any, Unpack

from proxsql.api.running import Frame, run
from proxsql.api.signatures import with_options
from proxsql.operations.registry import OPERATIONS
from proxsql.tables.keywords import Keywords


@with_options
def dbscan(data: Frame, *, radius: float, min_samples: int = 5, **options: Unpack[Keywords]) -> Frame:
    """Density clusters at one radius: id, cluster, is_core.

    A row is a core if at least `min_samples` rows, itself included, are at most `radius` away. Cores within `radius`
    of each other share a cluster, and any other row joins the nearest core within `radius`. The rest are noise, with
    a NULL cluster. `min_samples=1` gives groups of near-duplicates.

    >>> rows = pl.DataFrame({"x": [0, 1, 2, 10, 11, 50]})
    >>> proxsql.dbscan(rows, radius=1, min_samples=2)["cluster"].to_list()
    [1, 1, 1, 2, 2, None]
    """
    return run(OPERATIONS["dbscan"], data, None, options, radius=radius, min_samples=min_samples)


@with_options
def hdbscan(
    data: Frame, *, min_cluster_size: int = 5, min_samples: int | None = None, **options: Unpack[Keywords]
) -> Frame:
    """Density clusters with no radius to choose, as scikit-learn's HDBSCAN defines them: id, cluster, strength.

    No cluster has fewer than `min_cluster_size` rows. A row's density is judged by its `min_samples` nearest, itself
    included; it is `min_cluster_size` by default, and more makes more noise. `strength` runs from 0, for noise, to 1
    at a cluster's heart. Noise has a NULL cluster, and so has every row of a table that does not split at all.

    >>> rows = pl.DataFrame({"x": [0, 1, 2, 20, 23, 26, 90]})
    >>> proxsql.hdbscan(rows, min_cluster_size=3)["cluster"].to_list()
    [1, 1, 1, 2, 2, 2, None]
    """
    return run(OPERATIONS["hdbscan"], data, None, options, min_cluster_size=min_cluster_size, min_samples=min_samples)


@with_options
def kmedoids(data: Frame, *, k: int, **options: Unpack[Keywords]) -> Frame:
    """`k` clusters around rows of the table: id, cluster, medoid_id, dist.

    The medoids are chosen to make the sum of `dist` small, and each row goes to the nearest. It takes any measure and
    any number of rows, and a repeat gives the same answer.

    >>> rows = pl.DataFrame({"id": ["a", "b", "c", "d", "e", "f"], "x": [0, 1, 2, 10, 11, 13]})
    >>> proxsql.kmedoids(rows, k=2)["medoid_id"].to_list()
    ['b', 'b', 'b', 'e', 'e', 'e']
    """
    return run(OPERATIONS["kmedoids"], data, None, options, k=k)


@with_options
def hierarchical(
    data: Frame,
    *,
    k: int | None = None,
    height: float | None = None,
    method: str = "average",
    **options: Unpack[Keywords],
) -> Frame:
    """Agglomerative clusters, cut into `k` or at a `height`: id, cluster.

    `method` is "average", "single", "complete", "weighted" or "ward", as in SciPy. "single", and "ward" on numbers
    without gaps, take any number of rows. The others hold every distance, and take 30,000 rows in a partition.

    >>> rows = pl.DataFrame({"x": [0, 1, 2, 10, 11, 50]})
    >>> proxsql.hierarchical(rows, k=2, method="ward")["cluster"].to_list()
    [1, 1, 1, 1, 1, 2]
    >>> proxsql.hierarchical(rows, height=1, method="single")["cluster"].to_list()
    [1, 1, 1, 2, 2, 3]
    """
    return run(OPERATIONS["hierarchical"], data, None, options, k=k, height=height, method=method)


@with_options
def silhouette(data: Frame, *, cluster: Any, sample: int | None = None, **options: Unpack[Keywords]) -> Frame:
    """How well each row fits its cluster, from −1 to 1: id, score.

    `cluster` is a column's name, or a value for each row. Every pair of rows is compared, unless `sample` is given:
    each row is then scored against that many, drawn with a fixed seed and shared equally among the clusters.

    >>> rows = pl.DataFrame({"x": [0, 2, 9, 11], "segment": ["low", "low", "high", "high"]})
    >>> proxsql.silhouette(rows, cluster="segment")["score"].to_list()
    [0.8, 0.75, 0.75, 0.8]
    """
    return run(OPERATIONS["silhouette"], data, None, options, cluster=cluster, sample=sample)

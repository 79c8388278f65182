"""Clustering, as Python programs call it."""

from typing import Any, Unpack

from proxsql.api.tables import Frame, Keywords, run
from proxsql.operations.registry import OPERATIONS


def dbscan(data: Frame, *, radius: float, min_samples: int = 5, **options: Unpack[Keywords]) -> Frame:
    """Density clusters: id, cluster, is_core. A row counts itself towards `min_samples`, and noise is NULL."""
    return run(OPERATIONS["dbscan"], data, None, options, radius=radius, min_samples=min_samples)


def kmedoids(data: Frame, *, k: int, **options: Unpack[Keywords]) -> Frame:
    """k clusters around rows of the table: id, cluster, medoid_id, dist."""
    return run(OPERATIONS["kmedoids"], data, None, options, k=k)


def hierarchical(
    data: Frame,
    *,
    k: int | None = None,
    height: float | None = None,
    method: str = "average",
    **options: Unpack[Keywords],
) -> Frame:
    """Agglomerative clusters, cut into `k` or at a `height`: id, cluster."""
    return run(OPERATIONS["hierarchical"], data, None, options, k=k, height=height, method=method)


def silhouette(data: Frame, *, cluster: Any, **options: Unpack[Keywords]) -> Frame:
    """How well each row fits its cluster, from −1 to 1: id, score."""
    return run(OPERATIONS["silhouette"], data, None, options, cluster=cluster)

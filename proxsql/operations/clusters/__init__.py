"""Clusterings, and the silhouette that judges them. Each function has a file; the rest hold their algorithms."""

from proxsql.operations.clusters.dbscan import DBSCAN
from proxsql.operations.clusters.hdbscan import HDBSCAN
from proxsql.operations.clusters.hierarchical import HIERARCHICAL, cut, linkages, read_method
from proxsql.operations.clusters.kmedoids import KMEDOIDS
from proxsql.operations.clusters.silhouette import SILHOUETTE

CLUSTERINGS = (DBSCAN, HDBSCAN, KMEDOIDS, HIERARCHICAL, SILHOUETTE)

__all__ = ["CLUSTERINGS", "cut", "linkages", "read_method"]

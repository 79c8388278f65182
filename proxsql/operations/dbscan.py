"""Where the registry still looks for dbscan."""

from proxsql.operations.clusters.dbscan import DBSCAN

__all__ = ["DBSCAN"]

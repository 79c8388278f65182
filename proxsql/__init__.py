"""How alike are your rows? Distances, exact neighbour joins and clustering in DuckDB and Polars."""

import importlib
from typing import TYPE_CHECKING, Any

from proxsql.api.clusters import dbscan, hdbscan, hierarchical, kmedoids, silhouette
from proxsql.api.custom import measure
from proxsql.api.distance import distance
from proxsql.api.gower import Gower
from proxsql.api.index import Index
from proxsql.api.predictions import (
    balance,
    check_metric,
    knn_classify,
    knn_impute,
    knn_outliers,
    knn_regress,
    lof,
    match,
)
from proxsql.api.tables import explain, knn_join, matrix, measures, pairwise, radius_join
from proxsql.engines.duckdb.connection import backend, connect, register
from proxsql.errors import ProxsqlError

if TYPE_CHECKING:
    from proxsql import plot, polars, spark  # noqa: F401

__version__ = "0.2.0"

__all__ = [
    "Gower",
    "Index",
    "ProxsqlError",
    "backend",
    "balance",
    "check_metric",
    "connect",
    "dbscan",
    "distance",
    "explain",
    "hdbscan",
    "hierarchical",
    "kmedoids",
    "knn_classify",
    "knn_impute",
    "knn_join",
    "knn_outliers",
    "knn_regress",
    "lof",
    "match",
    "matrix",
    "measure",
    "measures",
    "pairwise",
    "radius_join",
    "register",
    "silhouette",
]


def __getattr__(name: str) -> Any:
    """Modules whose libraries are slow to import, or optional, load on first use."""
    if name in ("plot", "polars", "sklearn", "spark"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The measures in Spark SQL, and joins and predictions on Spark DataFrames."""

from collections.abc import Sequence
from typing import Any

from proxsql.errors import blame, needs_extra

with needs_extra("spark"):
    import pyspark.sql  # noqa: F401, I001
    import pandas  # noqa: F401  # Spark's Arrow functions ask for it

from proxsql.api.gower import Gower
from proxsql.api.predictions import knn_classify, knn_outliers, knn_regress, lof
from proxsql.api.tables import knn_join, pairwise, radius_join
from proxsql.engines.spark.functions import register
from proxsql.engines.spark.sessions import session

__all__ = [
    "gower_fit",
    "knn_classify",
    "knn_join",
    "knn_outliers",
    "knn_regress",
    "lof",
    "pairwise",
    "radius_join",
    "register",
    "session",
]


def gower_fit(
    data: Any, model: Gower | None = None, *, id: str | None = None, on: str | Sequence[str] | None = None
) -> Gower:
    """`Gower.fit` for a Spark DataFrame."""
    with blame("gower_fit"):
        return (model or Gower()).fit(data, id=id, on=on)

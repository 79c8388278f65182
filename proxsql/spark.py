"""The measures in Spark SQL, and exact joins of Spark DataFrames."""

from collections.abc import Sequence
from typing import Any

from proxsql.errors import blame, needs_extra

with needs_extra("spark"):
    import pyspark.sql  # noqa: F401, I001
    import pandas  # noqa: F401  # Spark's Arrow functions ask for it

from proxsql.api.gower import Gower
from proxsql.api.tables import knn_join, pairwise, radius_join
from proxsql.engines.spark.functions import register
from proxsql.engines.spark.sessions import session

__all__ = ["gower_fit", "knn_join", "pairwise", "radius_join", "register", "session"]


def gower_fit(
    data: Any, model: Gower | None = None, *, id: str | None = None, on: str | Sequence[str] | None = None
) -> Gower:
    """`Gower.fit` for a Spark DataFrame."""
    with blame("gower_fit"):
        return (model or Gower()).fit(data, id=id, on=on)

"""The measures in Spark SQL, and exact joins of Spark DataFrames."""

from proxsql.errors import needs_extra

with needs_extra("spark"):
    import pyspark.sql  # noqa: F401, I001
    import pandas  # noqa: F401  # Spark's Arrow functions ask for it

from proxsql.api import knn_join, pairwise, radius_join
from proxsql.spark.functions import register
from proxsql.spark.gower import gower_fit
from proxsql.spark.sessions import session

__all__ = ["gower_fit", "knn_join", "pairwise", "radius_join", "register", "session"]
